"""Plots, saved as SVG."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endolens.core.files import replacing
from endolens.core.frames import Mask
from endolens.evaluation.decisions import calibration_bins
from endolens.evaluation.results import Floats

_MOST_LABELS = 12


@contextmanager
def figure(path: Path, size_inches: tuple[float, float] = (4.2, 3.9)) -> Iterator[Axes]:
    """Axes that are saved to `path` when the block ends. Text is never read as mathematics."""
    style = {
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "endolens",
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        # The text stays text in the file, so the reader's fonts draw what ours lack.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = Figure(figsize=size_inches, layout="constrained")
        yield canvas.add_subplot()
        with replacing(path) as partial:
            canvas.savefig(partial, metadata={"Date": None, "Creator": None})


def _unit_square(axes: Axes, title: str, x: str, y: str) -> None:
    axes.plot([0, 1], [0, 1], color="0.75", linestyle=":")
    axes.set(title=title, xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect=1)


def roc_points(true: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """The shares of other rows and of true rows that reach each score, from the highest down."""
    # scikit-learn has this, but importing it takes longer than scoring 100 images.
    cuts = np.append(np.inf, np.unique(scores)[::-1])
    x, y = (1 - np.sort(scores[rows]).searchsorted(cuts) / rows.sum() for rows in (~true, true))
    return x, y


def plot_roc(path: Path, curves: Mapping[str, tuple[Mask, Floats]]) -> None:
    """Each curve is given as the true rows and the scores."""
    with figure(path) as axes:
        _unit_square(axes, "ROC", "1 - specificity", "Sensitivity")
        lines = [axes.plot(*roc_points(*curve))[0] for curve in curves.values()]
        if len(lines) <= _MOST_LABELS:
            axes.legend(lines, list(curves), loc="lower right")


def plot_reliability(path: Path, confidence: Floats, right: Floats) -> None:
    measured = ~np.isnan(confidence)
    bins = calibration_bins(confidence[measured])
    counts = np.bincount(bins)
    x, y = (
        np.bincount(bins, v[measured])[counts > 0] / counts[counts > 0] for v in (confidence, right)
    )
    with figure(path) as axes:
        _unit_square(axes, "Reliability (dots grow with images)", "Confidence", "Share right")
        axes.plot(x, y, linewidth=0.8)
        axes.scatter(x, y, 8 + 160 * counts[counts > 0] / counts.sum(), clip_on=False)


def plot_confusion(path: Path, classes: Sequence[str], confusion: Sequence[Sequence[int]]) -> None:
    counts = np.array(confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with figure(path) as axes:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        axes.set(title="Confusion", xlabel="Predicted", ylabel="True")
        if len(classes) <= _MOST_LABELS:
            axes.set_xticks(range(len(classes)), classes, rotation=30, ha="right")
            axes.set_yticks(range(len(classes)), classes)
            for (row, column), count in np.ndenumerate(counts):
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(column, row, str(count), ha="center", va="center", color=colour)
