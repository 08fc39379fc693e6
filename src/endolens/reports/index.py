"""The page that lists every study in a folder of results."""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from endolens.core.errors import InputError
from endolens.core.findings import Report
from endolens.reports.pages import write_page
from endolens.reports.review import shortfall
from endolens.scanning.results import FINDINGS, INDEX, REVIEW, read_scan

THUMBNAILS = 3


class _Row(NamedTuple):
    name: str
    url: str  # of the folder
    has_page: bool
    report: Report | None  # None if it cannot be read
    warning: str


def scan_folders(out: Path) -> list[Path]:
    return sorted(path.parent for path in out.glob(f"*/{FINDINGS}"))


def write_index(out: Path) -> Path:
    """Write `index.html` for the scans in `out`. The incomplete ones come first."""
    rows = sorted(map(_row, scan_folders(out)), key=lambda row: not row.warning)
    write_page(out / INDEX, "index.html", rows=rows, review=REVIEW, thumbnails=THUMBNAILS)
    return out / INDEX


def _row(folder: Path) -> _Row:
    name = os.fsencode(folder.name)
    try:
        report = read_scan(folder).report
        warning = shortfall(report)
    except (InputError, OSError):
        report, warning = None, f"Its {FINDINGS} is damaged, or is from a later endolens."
    has_page = (folder / REVIEW).is_file()
    return _Row(name.decode(errors="replace"), quote(name), has_page, report, warning)
