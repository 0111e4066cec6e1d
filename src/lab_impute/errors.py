class LabImputeError(ValueError):
    """A problem that the user can fix. The message is one line, names the fix, and holds no patient data."""
