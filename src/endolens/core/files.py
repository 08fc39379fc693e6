"""Writing files so that a crash leaves either the old content or the new."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from endolens.core.errors import InputError


def check_folder(out: Path) -> None:
    """Refuse a place that cannot become a folder, before any work is done."""
    if any(path.exists() and not path.is_dir() for path in (out, *out.parents)):
        raise InputError(f"{out} is not a folder. Give a folder for the results.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
