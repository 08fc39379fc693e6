"""The tables of an evaluation and of a comparison."""

from collections.abc import Mapping, Sequence

from endolens.evaluation.comparison import Comparison
from endolens.evaluation.results import Estimate, Estimates, Metrics
from endolens.reports.tables import Cell, Table, leak_notes

Rows = list[list[Cell]]

_INTERVALS = "In brackets: 95% intervals, from resampling patients."
_TITLES = {
    "iou": "IoU",
    "miou": "mIoU (with background)",
    "hd95": "HD95 (px)",
    "mae": "MAE",
    "small_polyps_found": "Polyps found, under 2%",
    "other_polyps_found": "Polyps found, 2% or more",
    "false_positive_rate": "False-positive rate",
    "crops_flagged": "Polyp-free crops flagged",
    "auc": "AUC",
    "mcc": "MCC",
    "youden": "Youden index",
    "ece": "Calibration error",
    "box_iou": "Box IoU",
    "box_centre": "Box centre on lesion",
    "macro_f1": "Macro F1",
    "macro_auc": "Macro AUC",
    "multiclass_mcc": "Multiclass MCC",
    "pranet_dice": "PraNet mDice",
    "pranet_iou": "PraNet mIoU",
    "pranet_weighted_f": "PraNet weighted F",
    "pranet_s": "PraNet S",
    "pranet_mean_e": "PraNet mean E",
    "pranet_max_e": "PraNet max E",
    "pranet_mae": "PraNet MAE",
    "pranet_max_dice": "PraNet max Dice",
    "time_to_detection_s": "Median time to detection (s)",
}
# A table with a row for each source or stratum has room for only a few metrics.
_LEADING = {
    "segmentation": ("dice", "iou", "polyps_found", "false_positive_rate", "crops_flagged"),
    "classification": ("accuracy", "sensitivity", "specificity", "auc", "macro_f1"),
    "video": ("lesion_sensitivity", "false_alerts_per_minute", "time_to_detection_s"),
}
_PRANET = ("dice", "iou", "weighted_f", "s", "max_e", "mae")


def metric_title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def leading(metrics: Metrics) -> list[str]:
    """The few metrics that sum up this evaluation."""
    names = [name for name in _LEADING[metrics.task] if name in metrics.overall]
    return [name for name in names if metrics.overall[name].n] or ["sensitivity"]


def evaluation_tables(metrics: Metrics) -> dict[str, Table]:
    """The tables by file name."""
    notes = (_INTERVALS, *leak_notes(metrics.leak_override))
    if metrics.status == "incomplete":
        counts = f"{len(metrics.missing):,} missing, scored as wrong; {len(metrics.left_out):,}"
        notes += (f"Incomplete: {counts} left out.",)

    def grid(title: str, first: str, parts: Mapping[str, Estimates], names: Sequence[str]) -> Table:
        rows: Rows = [
            [key, part[names[0]].n, *(part[n] for n in names)] for key, part in parts.items()
        ]
        return Table(title, [first, "n", *map(metric_title, names)], rows, notes)

    overall: Rows = [
        [metric_title(name), e, e.n, e.patients] for name, e in metrics.overall.items() if e.n
    ]
    tables = {
        "overall": Table("Overall", ["Metric", "Value", "n", "Patients"], overall, notes),
        "by_source": _by_source("By source", metrics, leading(metrics), notes),
    }
    if "pranet_dice" in metrics.overall:
        names = [f"pranet_{name}" for name in _PRANET]
        tables["pranet"] = _by_source("PraNet's protocol", metrics, names, notes)
    if metrics.by_class:
        names = list(next(iter(metrics.by_class.values())))
        tables["by_class"] = grid("Each class against the rest", "Class", metrics.by_class, names)
        counted: Rows = [
            [name, *row] for name, row in zip(metrics.classes, metrics.confusion, strict=True)
        ]
        header = ["True class", *(f"Predicted {name}" for name in metrics.classes)]
        tables["confusion"] = Table("Confusion matrix", header, counted, notes[1:])
    for column, parts in metrics.by.items():
        words = column.replace("_", " ")
        names = [name for name in leading(metrics) if any(part[name].n for part in parts.values())]
        file = "by_" + "".join(char if char.isalnum() else "_" for char in column)
        file += "_column" if file in tables else ""
        tables[file] = grid(f"By {words}", words.capitalize(), parts, names)
    if metrics.robustness:
        tables["robustness"] = _robustness(metrics, notes)
    return tables


def _by_source(title: str, metrics: Metrics, names: Sequence[str], notes: Sequence[str]) -> Table:
    rows: Rows = [
        [name, s.training, s.n, s.patients, *(metrics.by_source[name][n] for n in names)]
        for name, s in metrics.sources.items()
    ]
    if len(rows) > 1:
        rows.append(["Mean of sources", "", "", "", *(metrics.mean_over_sources[n] for n in names)])
    unit = "Videos" if metrics.task == "video" else "Images"
    header = ["Source", "In training", unit, "Patients", *map(metric_title, names)]
    return Table(title, header, rows, notes)


def _robustness(metrics: Metrics, notes: Sequence[str]) -> Table:
    first = next(iter(metrics.robustness.values()))
    names = [name for name, value in first if isinstance(value, Estimate) and value.n]
    rows = [
        [change.replace("_", " "), *(getattr(r, n) for n in names), r.mcnemar_p, r.mcnemar_p_holm]
        for change, r in metrics.robustness.items()
    ]
    titles = (metric_title(name.removesuffix("_points")) for name in names)
    header = ["Change", *titles, "McNemar p", "Holm p"]
    return Table("Robustness: the change in points, and Cohen's kappa", header, rows, notes)


def comparison_table(comparison: Comparison) -> Table:
    rows = [
        [
            row.candidate,
            metric_title(row.metric),
            "all" if row.source is None else row.source,
            row.difference.patients,
            row.baseline_value,
            row.candidate_value,
            row.difference,
            row.test,
            row.p,
            row.p_holm,
        ]
        for row in comparison.differences
    ]
    header = ["Candidate", "Metric", "Source", "Patients", "Baseline", "Value", "Difference"]
    notes = [
        _INTERVALS,
        "The tests count each patient once, and Holm's correction covers every row.",
        *comparison.notes,
        *(
            note
            for name, why in comparison.leak_overrides.items()
            for note in leak_notes(why, name)
        ),
    ]
    return Table(f"Against {comparison.baseline}", [*header, "Test", "p", "Holm p"], rows, notes)
