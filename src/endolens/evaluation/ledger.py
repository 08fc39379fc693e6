"""The account of an evaluation: every image ends up scored, scored as wrong, or left out."""

from bisect import insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from endolens.core.errors import DatasetError
from endolens.datasets.samples import Sample, group_key
from endolens.datasets.sheets import column_key
from endolens.evaluation.results import Columns, Estimates, Metrics, Row, Rows, Training
from endolens.evaluation.rows import Scored
from endolens.evaluation.summary import summarise

GALLERY = 12
_SHOWN = 3


@dataclass(frozen=True)
class Case:
    """An image that went badly."""

    sample: Sample
    scored: Scored

    @property
    def fault(self) -> float:
        """Highest for the most confident mistakes and the poorest outlines, and 0 for none."""
        row = self.scored.row
        if "label" in row:
            chance = row.get(f"p_{row['label']}", 0)
            return float(2 - chance) if row["label"] != row["predicted"] else 0
        mistake = abs(float(row["score"]) - row["lesion"]) if row["flagged"] != row["lesion"] else 0
        return float(max(mistake, 1 - row.get("dice", 1)))


@dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    columns: Columns  # a row for each image, or for each video
    worst: Sequence[Case] = ()
    details: Mapping[str, Columns] = field(default_factory=dict)  # further tables, by file name

    @property
    def overall(self) -> Estimates:
        return self.metrics.overall

    @property
    def by_source(self) -> dict[str, Estimates]:
        return self.metrics.by_source


class Ledger:
    """Collects each sample's outcome, in the order of `samples` and under its place there."""

    def __init__(self, samples: Sequence[Sample], by: Sequence[str]) -> None:
        if not samples:
            raise DatasetError("There is no image to evaluate.")
        self.samples = samples
        self.names = _short_names([sample.image for sample in samples])
        # One spelling for each patient, whatever the order of the rows.
        self._groups = {
            group_key(s): s.group or "" for s in sorted(samples, key=lambda s: s.group or "")
        }
        self.rows = Rows(len(samples))
        self._worst: list[Case] = []  # the only shapes that are kept
        self.missing: dict[int, str] = {}
        self.left_out: dict[int, str] = {}
        cells = [
            {"label": s.label, "group": s.group, "source": s.source, "split": s.split, **s.extra}
            for s in samples
        ]
        self._strata = strata(cells, by)

    def enter(self, index: int, scored: Scored) -> None:
        sample, missing = self.samples[index], index in self.missing
        group = self._groups[group_key(sample)]
        row: Row = {"image": self.names[index], "group": group, "source": sample.source}
        row |= self._strata[index] | {"missing": missing} | scored.row
        self.rows.append(row)
        case = Case(sample, replace(scored, row=row))
        if not missing and case.fault > 0:
            insort(self._worst, case, key=lambda case: -case.fault)
            del self._worst[GALLERY:]

    def close(self, training: Mapping[str, Training], notes: list[str], **facts: Any) -> Evaluation:
        """Work out every figure. `facts` are fields of `Metrics`."""
        if not self.rows:
            index, reason = next(iter(self.left_out.items()))
            raise DatasetError(f"No image could be scored. {self.names[index]}: {reason}")
        columns = self.rows.columns()
        if "label" in columns:  # a label that the predictions lack is a class with probability 0
            known = [name.removeprefix("p_") for name in columns if name.startswith("p_")]
            strange = sorted(set(columns["label"]) - set(known))
            columns |= {f"p_{name}": np.zeros(len(self.rows)) for name in strange}
            facts["classes"] = (*known, *strange)
            if strange:
                notes.append(
                    f"The predictions know only {', '.join(known)}, so {', '.join(strange)} always "
                    "counts as the wrong class. If two names mean one class, use --rename."
                )
        outcomes = {
            "Images with no usable prediction, each scored as wrong": self.missing,
            "Images left out": self.left_out,
        }
        notes[:0] = [self._listing(text, which) for text, which in outcomes.items() if which]
        metrics = summarise(
            columns,
            training,
            status="incomplete" if self.missing or self.left_out else "complete",
            missing={self._key(index): why for index, why in sorted(self.missing.items())},
            left_out={self._key(index): why for index, why in sorted(self.left_out.items())},
            notes=notes,
            **facts,
        )
        return Evaluation(metrics, columns, self._worst)

    def _key(self, index: int) -> str:
        return f"{self.samples[index].source}: {self.names[index]}"

    def _listing(self, text: str, reasons: Mapping[int, str]) -> str:
        first: dict[str, int] = {}
        for index in sorted(reasons):
            first.setdefault(reasons[index], index)
        shown = [f"{self.names[index]}: {why}" for why, index in list(first.items())[:_SHOWN]]
        return f"{text}: {len(reasons):,}, all listed in metrics.json. " + " ".join(shown)


def strata(cells: Sequence[Mapping[str, str | None]], by: Sequence[str]) -> list[Row]:
    """For each row, its value in each of the named columns."""
    known = {column_key(name): name for row in cells for name in row}
    if unknown := [name for name in by if column_key(name) not in known]:
        raise DatasetError(
            f"The data has no column {unknown[0]!r}. It has: {', '.join(known.values())}."
        )
    return [
        {f"by_{name}": row.get(known[column_key(name)]) or "(blank)" for name in by}
        for row in cells
    ]


def _short_names(paths: Sequence[Path]) -> list[str]:
    """File names, with as many folders as it takes to tell the files apart."""
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return ["/".join(path.parts[-depth:]) for path in paths]
