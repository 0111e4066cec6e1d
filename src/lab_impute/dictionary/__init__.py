"""The built-in analytes, their units, and a run's dictionary, which merges them with the settings."""
