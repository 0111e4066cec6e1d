"""The user's cache directory, which holds compiled code and never data."""

import os
import tempfile
from pathlib import Path


def create_cache_directory(name: str) -> Path | None:
    """The subdirectory `name` of the package's cache, or None if it cannot be written."""
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    directory = Path(root, "lab_impute", name)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return None
    return directory
