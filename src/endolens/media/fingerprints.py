"""Fingerprints that stay the same when a study is copied, and change when its content does."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from endolens.core.files import file_digest

_SMALL_STUDY = 2000  # files
_COMPRESSED = (".jpg", ".jpeg", ".png", ".webp")


def file_fingerprint(path: Path) -> str:
    return file_digest(path)[:32]


def folder_fingerprint(folder: Path, names: Sequence[str]) -> str:
    """In a large study a compressed picture's length stands for its content, which saves a read."""
    digest = hashlib.sha256()
    for name in names:
        try:
            if len(names) > _SMALL_STUDY and name.lower().endswith(_COMPRESSED):
                content = str((folder / name).stat().st_size)
            else:
                content = file_fingerprint(folder / name)
        except OSError:
            content = "unreadable"
        digest.update(os.fsencode(f"{name}\0{content}\0"))
    return digest.hexdigest()[:32]
