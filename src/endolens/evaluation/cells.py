"""Reading the numbers in a user's table of scores or of lesions."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from endolens.core.errors import InputError
from endolens.core.frames import Box
from endolens.datasets.sheets import column_key, read_sheet

_FOOTERS = ("total", "sum", "mean", "average", "```")


def read_rows(path: Path, keys: Collection[str]) -> list[tuple[int, dict[str, str]]]:
    """Each line's number, and its cells by their columns' keys. One of `keys` must be a column."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    sheet = read_sheet(path, keys)
    rows = [row for row in sheet[1] if row[1][0].lower() not in _FOOTERS] if sheet else []
    if sheet is None or not rows:
        raise InputError(f"{path} needs the column '{next(iter(keys))}', with rows under it.")
    header = [column_key(name) for name in sheet[0]]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has the column '{repeated[0]}' twice. Keep one.")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: it has more cells than there are columns.")
    return [
        (line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)))
        for line, cells in rows
    ]


@contextmanager
def at_line(path: Path, line: int) -> Iterator[None]:
    """Turn a `ValueError` into a message that names the line."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}, line {line}: {error}") from error


def number(text: str, most: float = math.inf) -> float:
    """A number from 0 to `most`, with a decimal point or comma, or as a percentage."""
    text = unicodedata.normalize("NFKC", text)
    if most >= 1000 and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"{text!r} could hold a decimal comma or thousands. Write it without one.")
    try:
        value = float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        value = math.nan
    if not (0 <= value <= most and math.isfinite(value)):
        wanted = f"from 0 to {most:g}" if math.isfinite(most) else "of 0 or more"
        raise ValueError(f"{text!r} is not a number {wanted}.")
    return value


def box(text: str) -> Box | None:
    """Left, top, right and bottom, as in `[10, 20, 50, 60]`."""
    edges = [round(float(edge)) for edge in re.findall(r"-?\d+\.?\d*", text)]
    if not edges:
        return None
    if len(edges) != 4 or edges[0] > edges[2] or edges[1] > edges[3]:
        raise ValueError(f"{text!r} is not one box. Write [left, top, right, bottom].")
    return edges[0], edges[1], edges[2], edges[3]
