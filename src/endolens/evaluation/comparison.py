"""Paired comparisons of evaluations that were made on the same images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from endolens.core.errors import InputError
from endolens.core.records import Record
from endolens.evaluation import bootstrap
from endolens.evaluation.catalogue import metrics_of, patients_of
from endolens.evaluation.paired import Test, holm, paired_test, patient_means
from endolens.evaluation.results import (
    Columns,
    Estimate,
    Metrics,
    names_of,
    read_columns,
    read_metrics,
    table_name,
)
from endolens.evaluation.summary import groups_of

_HEADLINES = {
    "segmentation": ("dice", "pranet_dice", "false_positive_rate"),
    "classification": ("accuracy", "sensitivity", "specificity", "auc", "macro_auc"),
    "video": ("lesion_sensitivity", "false_alerts_per_minute"),
}
_TRUTH = ("group", "lesion", "lesions")


class Difference(Record):
    """One candidate against the baseline, in one metric."""

    candidate: str
    metric: str
    source: str | None  # None for all sources together
    baseline_value: float
    candidate_value: float
    difference: Estimate  # the candidate less the baseline
    test: str
    p: float | None
    p_holm: float | None = None


class Comparison(Record):
    """The content of `comparison.json`."""

    format: int = 1
    baseline: str
    differences: tuple[Difference, ...]
    leak_overrides: dict[str, str] = {}  # by evaluation
    notes: tuple[str, ...] = ()


def compare_evaluations(
    folders: Sequence[Path], *, metrics: Sequence[str] = (), test: Test = "t"
) -> Comparison:
    """Compare each evaluation with the first. Holm's correction covers every row of the result."""
    if len(folders) < 2:
        raise InputError("Give at least two evaluations: the baseline first, then the others.")
    if test not in ("t", "wilcoxon"):
        raise InputError(f"The test is 't' or 'wilcoxon', not {test!r}.")
    names = [folder.resolve().name for folder in folders]
    names = names if len(set(names)) == len(names) else list(map(str, folders))
    baseline, *others = sides = [_Side(*named) for named in zip(names, folders, strict=True)]
    rows = [row for other in others for row in _differences(baseline, other, metrics, test)]
    corrected = zip(rows, holm([row.p for row in rows]), strict=True)
    return Comparison(
        baseline=baseline.name,
        differences=tuple(row.model_copy(update={"p_holm": p}) for row, p in corrected),
        leak_overrides={s.name: s.metrics.leak_override for s in sides if s.metrics.leak_override},
        notes=tuple(
            f"Missing from {side.name}, and scored as wrong: {len(side.metrics.missing):,}."
            for side in sides
            if side.metrics.missing
        ),
    )


class _Side:
    """An evaluation's folder, with its rows in the order of their names."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.metrics: Metrics = read_metrics(folder)
        columns = read_columns(folder / table_name(self.metrics.task))
        keys = columns["source"] + ": " + names_of(columns)
        order = keys.argsort(kind="stable")
        self.keys: list[str] = keys[order].tolist()
        self.columns: Columns = {name: values[order] for name, values in columns.items()}

    def paired_with(self, other: "_Side") -> dict[str, bootstrap.Metric]:
        """The metrics over the rows that both sides could measure."""
        columns = self.columns | {
            name: np.where(np.isnan(other.columns[name]), np.nan, values)
            for name, values in self.columns.items()
            if name in other.columns and values.dtype == float
        }
        return metrics_of(self.metrics.task, columns, self.metrics.classes)


def _check_pair(a: _Side, b: _Side) -> None:
    pair = f"{a.name} and {b.name}"
    if a.metrics.task != b.metrics.task:
        raise InputError(f"{pair} are of different tasks: {a.metrics.task} and {b.metrics.task}.")
    remedy = "Evaluate both on the same data, split and sources."
    if a.keys != b.keys:
        odd = sorted(set(a.keys) ^ set(b.keys)) or a.keys
        raise InputError(f"{pair} do not hold the same images, such as {odd[0]}. {remedy}")
    if any(not np.array_equal(a.columns[n], b.columns[n]) for n in _TRUTH if n in a.columns):
        raise InputError(f"{pair} were scored against different labels or groups. {remedy}")


def _differences(a: _Side, b: _Side, wanted: Sequence[str], test: Test) -> list[Difference]:
    _check_pair(a, b)
    before, after = a.paired_with(b), b.paired_with(a)
    shared = [name for name in before if name in after]
    if unknown := [name for name in wanted if name not in shared]:
        raise InputError(f"{unknown[0]!r} cannot be compared. Choose from: {', '.join(shared)}.")
    patient, sources = patients_of(a.columns), groups_of(a.columns["source"])
    scopes = [(None, np.ones(len(patient), bool)), *(sources.items() if len(sources) > 1 else ())]
    results = []
    for name in dict.fromkeys(wanted or [n for n in _HEADLINES[a.metrics.task] if n in shared]):
        gap = bootstrap.difference(after[name], before[name])
        for source, where in scopes:
            rows = np.flatnonzero(where)
            values = bootstrap.resample({"a": before[name], "b": after[name]}, patient, [rows])
            gaps = (values["b"] - values["a"])[0]
            if np.isnan(gaps[0]):
                continue
            if gap.terms is None:  # no image has a value of its own, as with an AUC
                used, p = "bootstrap", bootstrap.p_value(gap, gaps, patient, rows)
            else:
                used, p = test, paired_test(patient_means(gap.terms[rows], patient[rows]), 0, test)
            results.append(
                Difference(
                    candidate=b.name,
                    metric=name,
                    source=source,
                    baseline_value=values["a"][0, 0],
                    candidate_value=values["b"][0, 0],
                    difference=bootstrap.conclude(gap, gaps, patient, rows),
                    test=used,
                    p=p,
                )
            )
    measured = {result.metric for result in results}
    if not results or not measured >= set(wanted):
        names = ", ".join(sorted(set(wanted or _HEADLINES[a.metrics.task]) - measured))
        raise InputError(f"{names}: undefined on these images. Choose another --metric.")
    return results
