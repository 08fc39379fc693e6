"""The folders that `evaluate` and `compare` write."""

from pathlib import Path

import cv2
import numpy as np

from endolens.core.errors import InputError
from endolens.core.frames import NORMAL
from endolens.core.records import write_record
from endolens.datasets.samples import load_image, load_mask
from endolens.evaluation import results
from endolens.evaluation.catalogue import confidences
from endolens.evaluation.comparison import Comparison
from endolens.evaluation.ledger import Case, Evaluation
from endolens.evaluation.rows import box_shape
from endolens.reports.metric_tables import (
    comparison_table,
    evaluation_tables,
    leading,
    metric_title,
)
from endolens.reports.overlays import BLUE, GREEN, overlay
from endolens.reports.pages import write_page
from endolens.reports.tables import cell_text, leak_notes, write_tables

REPORT = "report.html"
_PLOTS = ("roc.svg", "reliability.svg", "confusion.svg")
_PICTURE_SIDE = 360


def write_evaluation(evaluation: Evaluation, out: Path) -> Path:
    """Write every file of an evaluation, and return the page's path."""
    metrics, tables = evaluation.metrics, evaluation_tables(evaluation.metrics)
    _clear(out)
    results.write_columns(out / results.table_name(metrics.task), evaluation.columns)
    for name, columns in evaluation.details.items():
        results.write_columns(out / name, columns)
    write_tables(out / "tables", tables)
    write_page(
        out / REPORT,
        "evaluation.html",
        metrics=metrics,
        stamps=leak_notes(metrics.leak_override),
        tiles=[(metric_title(name), metrics.overall[name]) for name in leading(metrics)],
        tables=tables,
        plots=_plot(evaluation, out),
        gallery=[(_picture(case), case.scored.row) for case in evaluation.worst],
        text=cell_text,
    )
    write_record(out / results.METRICS, metrics)  # last, so that it vouches for the rest
    return out / REPORT


def _clear(out: Path) -> None:
    """Remove an earlier evaluation's files, so that none of them is taken for this one's."""
    try:
        earlier = results.read_metrics(out)
    except InputError:
        return
    tables = (
        f"tables/{name}.{end}"
        for name in evaluation_tables(earlier)
        for end in ("md", "tex", "csv")
    )
    for name in (results.METRICS, results.table_name(earlier.task), *_PLOTS, *tables):
        (out / name).unlink(missing_ok=True)


def write_comparison(comparison: Comparison, out: Path) -> Path:
    """Write a comparison's table in every form, and return the page's path."""
    table = comparison_table(comparison)
    write_tables(out, {"comparison": table})
    write_page(out / "comparison.html", "comparison.html", table=table)
    write_record(out / "comparison.json", comparison)
    return out / "comparison.html"


def _plot(evaluation: Evaluation, out: Path) -> list[str]:
    """Draw the plots that these results define, and return their file names."""
    metrics, columns = evaluation.metrics, evaluation.columns
    if metrics.task == "video":
        return []
    curves = {"lesion against normal": (columns["lesion"] == 1, columns["score"])}
    if len(metrics.classes) > 2 or NORMAL not in metrics.classes:
        curves |= {
            name: (columns["label"] == name, columns[f"p_{name}"]) for name in metrics.classes
        }
    curves = {name: curve for name, curve in curves.items() if 0 < curve[0].mean() < 1}
    if not curves and not metrics.classes:
        return []
    from endolens.reports import plots  # matplotlib is slow to import

    roc, reliability, confusion = (out / name for name in _PLOTS)
    if curves:
        plots.plot_roc(roc, curves)
    if metrics.classes:
        plots.plot_reliability(reliability, *confidences(columns, metrics.classes))
        plots.plot_confusion(confusion, metrics.classes, metrics.confusion)
    return [roc.name] * bool(curves) + [reliability.name, confusion.name] * bool(metrics.classes)


def _picture(case: Case) -> str | None:
    """The field of view with the truth and the prediction drawn on it, as a data URI."""
    try:
        rgb = load_image(case.sample)
        truth = load_mask(case.sample, size_hw := (rgb.shape[0], rgb.shape[1]))
    except InputError:  # saved predictions can be scored without their images
        return None
    true = [box_shape(box) for box in case.sample.boxes]
    if truth is not None and not true:
        true += cv2.findContours(truth.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    stretch = np.divide(size_hw, case.scored.size_hw or size_hw)[::-1]
    predicted = [shape * stretch for shape in case.scored.shapes]
    return overlay(rgb, [(true, GREEN), (predicted, BLUE)], _PICTURE_SIDE)
