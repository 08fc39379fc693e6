"""Writing CSV in which users' text stays text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from endolens.core.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _looks_like_formula(text: str) -> bool:
    return text.lstrip("'").startswith(_FORMULA_STARTS)


def guard(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _looks_like_formula(cell) else cell


def unguard(cell: str) -> str:
    """Undo `guard`."""
    return cell.removeprefix("'") if _looks_like_formula(cell) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a table atomically. `None` becomes an empty cell."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(guard, header))
        writer.writerows(map(guard, row) for row in rows)
