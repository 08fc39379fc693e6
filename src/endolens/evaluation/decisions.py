"""Metrics of decisions and scores, written as totals so that they can be resampled at once."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from endolens.core.frames import Mask
from endolens.evaluation.bootstrap import Draws, Indices, Metric, mean
from endolens.evaluation.results import Floats

CALIBRATION_BINS = 15


def _correlation(hit: Floats, true: Floats, said: Floats) -> Floats:
    """Matthews' coefficient, from counts by class (classes by resamples)."""
    size = true.sum(axis=0)
    spread = (size**2 - (true**2).sum(axis=0)) * (size**2 - (said**2).sum(axis=0))
    return np.asarray((hit.sum(axis=0) * size - (true * said).sum(axis=0)) / np.sqrt(spread))


# One class against the rest, from its hits, its true and predicted counts, and the count of all.
_FORMULAS: dict[str, Callable[[Floats, Floats, Floats, Floats], Floats]] = {
    "sensitivity": lambda hit, true, said, size: hit / true,
    "specificity": lambda hit, true, said, size: 1 - (said - hit) / (size - true),
    "precision": lambda hit, true, said, size: hit / said,
    "f1": lambda hit, true, said, size: 2 * hit / (true + said),
    "mcc": lambda hit, true, said, size: (
        (hit * size - true * said) / np.sqrt(true * said * (size - true) * (size - said))
    ),
    "youden": lambda hit, true, said, size: hit / true - (said - hit) / (size - true),
}


class Decisions:
    """The true and the predicted class of each row, as numbers below `size`."""

    def __init__(self, truth: Indices, said: Indices, size: int) -> None:
        self.truth, self.said, self.size = truth, said, size
        self._every = np.ones(len(truth))
        self._counts = lru_cache(maxsize=1)(self._count)  # all the metrics share one count

    def _count(self, draws: Draws) -> tuple[Floats, Floats, Floats, Floats]:
        hit = draws.tally(self.truth, self.size, self.truth == self.said)
        true, said = (draws.tally(bins, self.size, self._every) for bins in (self.truth, self.said))
        return hit, true, said, true.sum(axis=0)

    def against_rest(self, index: int) -> dict[str, Metric]:
        """The metrics of one class against all others."""
        true, said = self.truth == index, self.said == index

        def metric(name: str, *parts: Mask, right: Mask | None = None) -> Metric:
            def statistic(draws: Draws) -> Floats:
                hits, trues, saids, size = self._counts(draws)
                return _FORMULAS[name](hits[index], trues[index], saids[index], size)

            terms = None if right is None else np.where(parts[0], right, np.nan)
            return Metric(statistic, parts, terms, share=right is not None or name == "precision")

        return {
            "sensitivity": metric("sensitivity", true, right=said),
            "specificity": metric("specificity", ~true, right=~said),
            "precision": metric("precision", said),
            "f1": metric("f1", true | said),
            "mcc": metric("mcc", true, ~true),
            "youden": metric("youden", true, ~true),
        }

    def accuracy(self) -> Metric:
        return mean(self.truth == self.said, share=True)

    def macro(self, name: str) -> Metric:
        """The mean over the classes in the truth. One that is never predicted has precision 0."""

        def statistic(draws: Draws) -> Floats:
            counts = self._counts(draws)
            values, present = _FORMULAS[name](*counts), counts[1] > 0
            values = np.nan_to_num(values) if name == "precision" else values
            return np.asarray(values.sum(axis=0, where=present) / present.sum(axis=0))

        return Metric(statistic, (self._every,))

    def mcc(self) -> Metric:
        return Metric(lambda draws: _correlation(*self._counts(draws)[:3]), (self._every,))

    def kappa(self) -> Metric:
        """Cohen's kappa: agreement beyond chance."""

        def statistic(draws: Draws) -> Floats:
            hit, true, said, size = self._counts(draws)
            chance = (true * said).sum(axis=0) / size**2
            return np.asarray((hit.sum(axis=0) / size - chance) / (1 - chance))

        return Metric(statistic, (self._every,))

    def confusion(self) -> Indices:
        cells = np.bincount(self.truth * self.size + self.said, minlength=self.size**2)
        return cells.reshape(self.size, self.size)


def auc(true: Mask, scores: Floats) -> Metric:
    """The chance that a true row scores above another row, with ties counting a half."""
    steps = np.unique(scores[true])
    # For each row, the first of the true rows' scores that reaches it, and the first that beats it.
    reached, passed = (steps.searchsorted(scores, side) for side in ("left", "right"))
    size, other = len(steps) + 1, ~true

    def statistic(draws: Draws) -> Floats:
        points = draws.tally(reached, size, other)  # a win earns two, and a tie one
        points += draws.tally(passed, size, other)
        points.cumsum(axis=0, out=points)
        ours = draws.tally(reached, size, true)
        return np.asarray(np.einsum("sr,sr->r", ours, points) / ours.sum(axis=0) / points[-1])

    return Metric(lru_cache(maxsize=1)(statistic), (true, other))


def macro_auc(each: Sequence[Metric]) -> Metric:
    """The mean of the classes' AUCs, where they are defined."""

    def statistic(draws: Draws) -> Floats:
        values = np.array([metric.statistic(draws) for metric in each])
        return np.asarray(np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0))

    return Metric(statistic, (each[0].parts[0] | each[0].parts[1],))


def calibration_bins(confidence: Floats) -> Indices:
    return np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1].searchsorted(confidence)


def calibration_error(confidence: Floats, right: Floats) -> Metric:
    """The expected calibration error, over bins of equal width. Rows with NaN do not count."""
    measured = ~np.isnan(confidence)
    bins, gap = calibration_bins(np.nan_to_num(confidence)), np.nan_to_num(right - confidence)

    def statistic(draws: Draws) -> Floats:
        gaps = np.abs(draws.tally(bins, CALIBRATION_BINS, gap))
        return np.asarray(gaps.sum(axis=0) / draws.total(measured))

    return Metric(statistic, (measured,))
