"""What an evaluation stores: `metrics.json` and the table with a row for each image."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from endolens.core.errors import InputError
from endolens.core.records import Record, read_record
from endolens.core.tables import unguard, write_csv

METRICS = "metrics.json"

Floats = NDArray[np.float64]
Row = dict[str, Any]
Columns = dict[str, NDArray[Any]]
"""A table by columns. NaN means that a row was not measured. A column may hold a curve a row."""

Training = Literal["seen", "validation only", "unseen", "unknown"]
_TEXT = ("image", "video", "group", "source", "label", "predicted", "lesion_id", "finding")


class Estimate(Record):
    """A figure with its 95% interval. What is undefined is `None`."""

    value: float | None
    low: float | None
    high: float | None
    n: int  # the images, lesions or sources that it rests on
    patients: int = 0

    def text(self, digits: int = 3) -> str:
        if self.value is None:
            return "undefined"
        if self.low is None or self.high is None:
            return f"{self.value:.{digits}f} (no interval)"
        return f"{self.value:.{digits}f} ({self.low:.{digits}f} to {self.high:.{digits}f})"


Estimates = dict[str, Estimate]


class SourceSummary(Record):
    n: int  # images, or videos
    patients: int
    training: Training = "unknown"


class Robustness(Record):
    """What one change to the pictures did. Each figure is after less before."""

    sensitivity_points: Estimate
    specificity_points: Estimate
    accuracy_points: Estimate
    dice_points: Estimate
    kappa: Estimate
    mcnemar_p: float | None
    mcnemar_p_holm: float | None = None


class Metrics(Record):
    """The content of `metrics.json`."""

    format: int = 1
    task: Literal["segmentation", "classification", "video"]
    name: str  # the model, or the folder of saved predictions
    fingerprint: str = ""
    threshold: float | None = None
    leak_override: str | None = None
    status: Literal["complete", "incomplete"] = "complete"
    notes: tuple[str, ...] = ()
    missing: dict[str, str] = {}  # scored as wrong
    left_out: dict[str, str] = {}  # not scored. Both give each image's reason
    sources: dict[str, SourceSummary]
    overall: Estimates
    by_source: dict[str, Estimates]
    mean_over_sources: Estimates
    by: dict[str, dict[str, Estimates]] = {}  # by column, then by value
    classes: tuple[str, ...] = ()
    by_class: dict[str, Estimates] = {}
    confusion: tuple[tuple[int, ...], ...] = ()  # a row for each true class
    robustness: dict[str, Robustness] = {}


def table_name(task: str) -> str:
    """The file with a row for each image or video."""
    return "per_video.csv" if task == "video" else "per_image.csv"


def names_of(columns: Columns) -> NDArray[Any]:
    return columns["video" if "video" in columns else "image"]


def _is_text(name: str) -> bool:
    return name in _TEXT or name.startswith("by_")


class Rows:
    """Up to `size` rows, put into columns as they come: a number takes 8 bytes there."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._count = 0
        self._columns: Columns = {}

    def __len__(self) -> int:
        return self._count

    def append(self, row: Mapping[str, Any]) -> None:
        self._count += 1
        self.amend(row)

    def amend(self, cells: Mapping[str, Any]) -> None:
        """Add cells to the last row."""
        for name, cell in cells.items():
            if name not in self._columns:
                kind = cell.dtype if np.ndim(cell) else float
                blank, kind = ("", object) if _is_text(name) else (math.nan, kind)
                self._columns[name] = np.full((self._size, *np.shape(cell)), blank, kind)
            self._columns[name][self._count - 1] = cell

    def columns(self) -> Columns:
        return {name: column[: self._count] for name, column in self._columns.items()}


def to_columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    table = Rows(len(rows))
    for row in rows:
        table.append(row)
    return table.columns()


def write_columns(path: Path, columns: Columns) -> None:
    cells = {name: map(_cell, each) for name, each in columns.items() if each.ndim == 1}
    write_csv(path, list(cells), zip(*cells.values(), strict=True))


def _cell(value: str | float) -> str | float | None:
    if isinstance(value, str):
        return value
    return None if math.isnan(value) else int(value) if value.is_integer() else float(value)


def read_columns(path: Path) -> Columns:
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = [
                {
                    name: unguard(x) if _is_text(name) else float(x or "nan")
                    for name, x in row.items()
                }
                for row in csv.DictReader(file)
            ]
        columns = to_columns(rows)
        if not {"group", "source", "missing"} <= columns.keys():
            raise ValueError("a column is missing")
    except (FileNotFoundError, ValueError, TypeError, AttributeError, csv.Error) as error:
        raise InputError(f"{path} is missing or was changed. Evaluate again.") from error
    return columns


def read_metrics(folder: Path) -> Metrics:
    path = folder / METRICS
    if not path.is_file():
        raise InputError(f"{folder} has no {METRICS}. Give a folder that 'evaluate' wrote.")
    return read_record(path, Metrics, "Evaluate again.")
