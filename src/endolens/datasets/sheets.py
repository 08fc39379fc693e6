"""Tables, however a spreadsheet saved them."""

import csv
import io
import locale
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from bs4.dammit import UnicodeDammit

from endolens.core.errors import DatasetError
from endolens.core.tables import unguard

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_BYTES = 512 * 2**20
MAX_ROWS = 2_000_000
_TITLE_ROWS = 30  # how far down the header may be
# Without a byte order mark. Excel saves in the computer's own code page.
_ENCODINGS = ("utf-8", locale.getencoding(), "cp1252")

Row = tuple[int, list[str]]
"""The line's number and its cells."""


def refuse_oversize(path: Path, size: int | None = None) -> None:
    """Refuse a table or annotation file that is past the limit, before it is read."""
    if (size or path.stat().st_size) > MAX_BYTES:
        raise DatasetError(f"{path} holds more than {MAX_BYTES >> 20} MB. Divide it into parts.")


def read_text(path: Path) -> str:
    refuse_oversize(path)
    content = path.read_bytes()
    return (content and UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup) or ""


def column_key(name: str) -> str:
    """A column's name without case or separators, so that `Patient ID` is `patient_id`."""
    return re.sub(r"[\s_-]+", "", name.lower())


def read_sheet(
    path: Path, key_columns: Collection[str], known_columns: Collection[str] = ()
) -> tuple[list[str], list[Row]] | None:
    """The header and the rows under it, or `None` if no row near the top names a key column."""

    def rank(row: Row) -> int:
        names = [column_key(cell) for cell in row[1]]
        keys = sum(name in key_columns for name in names)
        return keys and keys + sum(name in known_columns for name in names)

    try:
        for rows in _readings(path):
            top = list(islice(rows, _TITLE_ROWS))
            if top and rank(best := max(top, key=rank)):
                body = top[top.index(best) + 1 :] + list(islice(rows, MAX_ROWS))
                if len(body) > MAX_ROWS:
                    raise DatasetError(f"{path} has more than {MAX_ROWS:,} rows. Divide it.")
                return best[1], [row for row in body if row[1] != best[1]]
    except (csv.Error, zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise DatasetError(f"{path} is not a readable table ({error}). Save it as CSV.") from error
    return None


def _readings(path: Path) -> Iterator[Iterator[Row]]:
    """Each sheet of a workbook, or the text under each separator, the likeliest first."""
    if path.suffix.lower() == ".xlsx":
        from openpyxl import load_workbook

        with zipfile.ZipFile(path) as archive:
            refuse_oversize(path, sum(part.file_size for part in archive.infolist()))
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in book.worksheets:
            yield _filled(sheet.iter_rows(values_only=True))
    else:
        text = read_text(path)
        for separator in sorted(",;\t|", key=text[:10_000].count, reverse=True):
            lines = io.StringIO(text, newline=None)
            yield _filled(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _filled(rows: Iterable[Iterable[object]]) -> Iterator[Row]:
    for line, row in enumerate(rows, 1):
        cells = ["" if cell is None else _tidy(str(cell)) for cell in row]
        if any(cells):
            yield line, cells


@lru_cache(1024)  # so that rows share the text that they repeat
def _tidy(cell: str) -> str:
    return unguard(cell.strip("\0\u200b").strip())
