"""Keeping two runs out of one folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from endolens.core.errors import InputError


def claim(lock: Path, work: str, folder: Path) -> AbstractContextManager[object]:
    """Take the lock or refuse at once. The system lets go of it if the process dies."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another {work} is writing to {folder}. Wait for it, or give another folder."
        ) from None
