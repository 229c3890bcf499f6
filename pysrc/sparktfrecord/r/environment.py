"""What R's `tfrecord_sitrep()` needs to know of this Python, or to tell it."""

import importlib.util
import os
from pathlib import Path


def update(name: str, value: str) -> None:
    """Take R's value of an environment variable, which is empty if it is not set."""
    if value:
        os.environ[name] = value
    else:
        os.environ.pop(name, None)


def package_folder(name: str) -> str | None:
    found = importlib.util.find_spec(name)
    return str(Path(found.origin).parent) if found and found.origin else None
