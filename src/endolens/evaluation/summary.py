"""From a table of per-image results to every figure, and to the notes that qualify them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from endolens.core.frames import Mask
from endolens.evaluation import catalogue
from endolens.evaluation.bootstrap import Indices, estimate, mean_over
from endolens.evaluation.masks import LARGE, SMALL
from endolens.evaluation.results import Columns, Estimates, Metrics, SourceSummary, Training

FEW_PATIENTS = 10
_SIZES = (f"under {SMALL:.0%}", f"{SMALL:.0%} to {LARGE:.0%}", f"{LARGE:.0%} or more")


def summarise(columns: Columns, training: Mapping[str, Training], **facts: Any) -> Metrics:
    """All figures of a table of images or videos. `facts` are the other fields of `Metrics`."""
    task, classes = facts["task"], facts.get("classes", ())
    metrics, patient = catalogue.metrics_of(task, columns, classes), catalogue.patients_of(columns)

    def split(members: Mapping[str, Mask]) -> dict[str, Estimates]:
        return {
            name: overall if rows.all() else estimate(metrics, patient, rows)
            for name, rows in members.items()
            if rows.any()
        }

    overall, members = estimate(metrics, patient), groups_of(columns["source"])
    by = {n.removeprefix("by_"): groups_of(columns[n]) for n in columns if n.startswith("by_")}
    if "lesion_share" in columns:
        size = np.digitize(columns["lesion_share"], [SMALL, LARGE, np.inf])  # NaN is past the end
        by["lesion_size"] = {name: size == index for index, name in enumerate(_SIZES)}
    if classes:
        facts["by_class"] = _by_class(columns, classes, patient)
        facts["confusion"] = catalogue.class_decisions(columns, classes).confusion().tolist()
    sources = {
        name: SourceSummary(
            n=int(rows.sum()),
            patients=len(set(patient[rows])),
            training=training.get(name, "unknown"),
        )
        for name, rows in members.items()
    }
    if len(members) > 1:
        means = mean_over(metrics, patient, list(members.values()))
    else:
        means = {
            k: e.model_copy(update={"n": int(e.value is not None)}) for k, e in overall.items()
        }
    notes = [] if task == "video" else _image_notes(columns, classes)
    facts["notes"] = (*facts["notes"], *notes, *_patient_notes(columns, sources, task))
    return Metrics(
        sources=sources,
        overall=overall,
        by_source=split(members),
        mean_over_sources=means,
        by={name: split(values) for name, values in by.items()},
        **facts,
    )


def groups_of(values: NDArray[Any]) -> dict[str, Mask]:
    """The rows that hold each value."""
    return {value: values == value for value in sorted(set(values))}


def _by_class(columns: Columns, classes: Sequence[str], patient: Indices) -> dict[str, Estimates]:
    each = catalogue.class_metrics(columns, classes)
    flat = {f"{key} {name}": metric for name in each for key, metric in each[name].items()}
    estimates = estimate(flat, patient)
    return {name: {key: estimates[f"{key} {name}"] for key in each[name]} for name in each}


def _image_notes(columns: Columns, classes: Sequence[str]) -> list[str]:
    lesion = columns["lesion"] == 1
    if classes:
        absent = ", ".join(name for name in classes if name not in columns["label"])
        undefined = f"No image is labelled {absent}, so the figures that need one are undefined."
        return [undefined] if absent else []
    blank = np.full(len(lesion), np.nan)
    outlined, apart = (~np.isnan(columns.get(name, blank)) for name in ("dice", "hd95"))
    counts = {
        "Images with no lesion, which count in the false-positive rate and not in Dice": ~lesion,
        "Images with a lesion but no mask, which have no Dice": lesion & ~outlined,
        "Empty predictions for a lesion, which score 0 and have no HD95": outlined & ~apart,
    }
    notes = [f"{text}: {rows.sum():,}." for text, rows in counts.items() if rows.any()]
    if lesion.all():
        notes.append("Every image holds a lesion, so the false-positive rate is undefined.")
    return notes


def _patient_notes(columns: Columns, sources: Mapping[str, SourceSummary], task: str) -> list[str]:
    notes, unit = [], "videos" if task == "video" else "images"
    if ungrouped := np.count_nonzero(columns["group"] == ""):
        notes.append(
            f"{ungrouped:,} of {len(columns['group']):,} {unit} have no group, so each counts as "
            "its own patient. If some share a patient, the intervals are too narrow."
        )
    for name, source in sources.items():
        if source.patients == 1:
            notes.append(f"{name} has a single patient, so its figures have no interval.")
        elif source.patients < FEW_PATIENTS:
            notes.append(f"{name} has only {source.patients} patients, so its intervals are rough.")
    return notes
