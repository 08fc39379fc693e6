"""Which metrics a table of per-image results gives, by name."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from endolens.core.frames import NORMAL, Mask
from endolens.evaluation.bootstrap import Draws, Indices, Metric, codes, mean, ratio
from endolens.evaluation.decisions import Decisions, auc, calibration_error, macro_auc
from endolens.evaluation.results import Columns, Floats, names_of

_MASK_MEANS = ("dice", "iou", "miou", "precision", "recall", "f2", "hd95", "mae")
_PRANET_MEANS = ("dice", "iou", "weighted_f", "s", "mean_e", "mae")
_CURVES = 256  # that are copied at once


def patients_of(columns: Columns) -> Indices:
    """Each row's patient, as a number. An image with no group is its own patient."""
    return codes(np.where(columns["group"] == "", "\n" + names_of(columns), columns["group"]))


def metrics_of(task: str, columns: Columns, classes: Sequence[str]) -> dict[str, Metric]:
    if task == "classification":
        return _classification_metrics(columns, classes)
    return _video_metrics(columns) if task == "video" else _segmentation_metrics(columns)


def _segmentation_metrics(columns: Columns) -> dict[str, Metric]:
    def column(name: str) -> Floats:
        return columns.get(name, np.full(len(columns["image"]), np.nan))

    small, small_found = column("small_polyps"), column("small_polyps_found")
    other, other_found = column("other_polyps"), column("other_polyps_found")
    frames = _lesion_against_normal(columns)
    return {
        **{name: mean(column(name)) for name in _MASK_MEANS},
        "polyps_found": ratio(small_found + other_found, small + other, share=True),
        "small_polyps_found": ratio(small_found, small, share=True),
        "other_polyps_found": ratio(other_found, other, share=True),
        "false_positive_rate": mean(columns["flagged"], columns["lesion"] == 0, share=True),
        "crops_flagged": mean(column("crop_flagged"), share=True),
        **{name: frames[name] for name in ("sensitivity", "specificity", "auc")},
        **_boxes(columns),
        **_pranet(columns),
    }


def _classification_metrics(columns: Columns, classes: Sequence[str]) -> dict[str, Metric]:
    decisions = class_decisions(columns, classes)
    metrics = {"accuracy": decisions.accuracy()}
    if NORMAL in classes:
        metrics |= _lesion_against_normal(columns)
    if len(classes) > 2 or NORMAL not in classes:
        for name in ("sensitivity", "specificity", "precision", "f1"):
            metrics[f"macro_{name}"] = decisions.macro(name)
        metrics["macro_auc"] = macro_auc([_class_auc(columns, name) for name in classes])
        metrics["multiclass_mcc"] = decisions.mcc()
    return metrics | {"ece": calibration_error(*confidences(columns, classes))} | _boxes(columns)


def _video_metrics(columns: Columns) -> dict[str, Metric]:
    alerts, flagged = columns["false_alerts"], columns["clear_frames_flagged"]
    metrics = {
        "lesion_sensitivity": ratio(columns["lesions_found"], columns["lesions"], share=True),
        "false_alerts_per_minute": replace(ratio(alerts, columns["minutes"]), rate=True),
        "false_alerts_per_1000_frames": replace(ratio(alerts, columns["frames"] / 1000), rate=True),
        "frame_sensitivity": ratio(columns["lesion_frames_flagged"], columns["lesion_frames"]),
        "frame_specificity": ratio(columns["clear_frames"] - flagged, columns["clear_frames"]),
    }
    if "delays_s" in columns:
        metrics["time_to_detection_s"] = _median(columns["delays_s"])
    return metrics


def class_metrics(columns: Columns, classes: Sequence[str]) -> dict[str, dict[str, Metric]]:
    """The metrics of each class against the rest."""
    decisions = class_decisions(columns, classes)
    return {
        name: decisions.against_rest(index)
        | {"auc": _class_auc(columns, name)}
        | _boxes(columns, columns["label"] == name)
        for index, name in enumerate(classes)
    }


def class_decisions(columns: Columns, classes: Sequence[str]) -> Decisions:
    number = {name: index for index, name in enumerate(classes)}
    truth, said = (np.array([number[x] for x in columns[name]]) for name in ("label", "predicted"))
    return Decisions(truth, said, len(classes))


def confidences(columns: Columns, classes: Sequence[str]) -> tuple[Floats, Floats]:
    """The probability of each row's likeliest class, and whether that class is the true one."""
    scores = np.array([columns[f"p_{name}"] for name in classes])
    right = np.array(classes, dtype=object)[scores.argmax(axis=0)] == columns["label"]
    return np.where(columns["missing"] == 1, np.nan, scores.max(axis=0)), right.astype(float)


def _class_auc(columns: Columns, name: str) -> Metric:
    return auc(columns["label"] == name, columns[f"p_{name}"])


def _lesion_against_normal(columns: Columns) -> dict[str, Metric]:
    lesion, flagged = (columns[name].astype(np.intp) for name in ("lesion", "flagged"))
    metrics = Decisions(lesion, flagged, 2).against_rest(1)
    return metrics | {"auc": auc(lesion == 1, columns["score"])}


def _boxes(columns: Columns, where: Mask | None = None) -> dict[str, Metric]:
    if "box_iou" not in columns:
        return {}
    return {
        "box_iou": mean(columns["box_iou"], where),
        "box_centre": mean(columns["box_centre"], where, share=True),
    }


def _pranet(columns: Columns) -> dict[str, Metric]:
    means, peaks = (f"pranet_{name}" for name in _PRANET_MEANS), ("pranet_max_dice", "pranet_max_e")
    return {name: mean(columns[name]) for name in means if name in columns} | {
        name: _peak(columns[name]) for name in peaks if name in columns
    }


def _peak(curves: Floats) -> Metric:
    """The highest point of the mean curve."""
    measured = ~np.isnan(curves[:, 0])

    def statistic(draws: Draws) -> Floats:
        places = np.flatnonzero(measured[draws.rows])
        sums = np.zeros((curves.shape[1], draws.counts.shape[1]))
        for part in np.array_split(places, 1 + len(places) // _CURVES):
            sums += curves[draws.rows[part]].astype(float).T @ draws.counts[draws.patient[part]]
        return np.asarray(sums.max(axis=0) / draws.total(measured))

    return Metric(statistic, (measured,))


def _median(padded: Floats) -> Metric:
    """The median of all the rows' values. Rows with fewer values are padded with NaN."""

    def statistic(draws: Draws) -> Floats:
        rows, places = np.nonzero(~np.isnan(padded[draws.rows]))
        values = padded[draws.rows][rows, places]
        order = values.argsort()
        passed = draws.weights()[rows[order]].cumsum(axis=0)
        if not len(values):
            return np.full(draws.counts.shape[1], np.nan)
        half = passed[-1] / 2
        middle = values[order][[(passed >= half).argmax(axis=0), (passed > half).argmax(axis=0)]]
        return np.where(half > 0, middle.mean(axis=0), np.nan)

    return Metric(statistic, ((~np.isnan(padded)).sum(axis=1),))
