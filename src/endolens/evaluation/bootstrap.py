"""Intervals that resample patients.

A resample is the number of times that each patient was drawn, so a total over thousands of
resamples is one matrix product. Every metric is written in terms of such totals.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from endolens.core.frames import Mask
from endolens.evaluation.results import Estimate, Estimates, Floats

RESAMPLES = 2000
TAIL = 0.025
_CELLS = 100_000  # rows times resamples that are held at once
_LEAST_STEP = 20  # resamples, since each step also reads every column once

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Draws:
    """Several resamples of some rows of a table. Arguments are whole columns of that table."""

    rows: Indices
    patient: Indices  # of each of those rows
    counts: Floats  # patients by resamples

    def total(self, values: NDArray[Any]) -> Floats:
        """The column's sum in each resample."""
        return np.bincount(self.patient, values[self.rows], len(self.counts)) @ self.counts

    def tally(self, bins: Indices, size: int, values: NDArray[Any]) -> Floats:
        """The column's sum within each bin: bins by resamples."""
        cells = (values[self.rows].astype(float), (bins[self.rows], self.patient))
        sums = sparse.coo_array(cells, shape=(size, len(self.counts))) @ self.counts
        return np.reshape(sums, (size, -1))

    def weights(self) -> Floats:
        """How often each row was drawn: rows by resamples."""
        return self.counts[self.patient]


@dataclass(frozen=True)
class Metric:
    """A statistic, which is NaN where it is undefined, and what it rests on."""

    statistic: Callable[[Draws], Floats]
    # What each row adds to `n`. An AUC has two parts, and needs two patients in each.
    parts: tuple[NDArray[Any], ...]
    terms: Floats | None = None  # each row's own value, if the metric is their mean
    share: bool = False  # a count of successes over `n`
    rate: bool = False  # a count of events over an exposure of `n`


def ratio(part: NDArray[Any], whole: NDArray[Any], *, share: bool = False) -> Metric:
    """One column's sum over another's. Rows where either is NaN do not count."""
    measured = ~np.isnan(part + whole)
    part, whole = np.where(measured, part, 0), np.where(measured, whole, 0)
    terms = part / np.where(whole, whole, np.nan)
    return Metric(lambda draws: draws.total(part) / draws.total(whole), (whole,), terms, share)


def mean(values: NDArray[Any], where: Mask | None = None, *, share: bool = False) -> Metric:
    """The mean over the chosen rows that are not NaN."""
    chosen = np.ones(len(values)) if where is None else where.astype(float)
    return ratio(values * chosen, chosen, share=share)


def difference(after: Metric, before: Metric, scale: float = 1) -> Metric:
    """The paired difference of a metric between two tables of the same rows."""
    terms = None if after.terms is None or before.terms is None else after.terms - before.terms
    return Metric(
        lambda draws: scale * (after.statistic(draws) - before.statistic(draws)),
        tuple(map(np.maximum, after.parts, before.parts)),
        terms,
    )


def codes(names: NDArray[Any]) -> Indices:
    """A number from 0 for each distinct name."""
    return np.unique(names, return_inverse=True)[1]


def _counts(patients: int, step: int) -> Iterator[tuple[slice, Floats]]:
    """Every patient once, and then the resamples, which are the same in every run."""
    yield slice(1), np.ones((patients, 1))
    rng = np.random.default_rng(0)
    for start in range(0, RESAMPLES, step):
        width = min(step, RESAMPLES - start)
        cells = rng.integers(patients, size=(width, patients)) * width + np.arange(width)[:, None]
        counts = np.bincount(cells.ravel(), minlength=patients * width).reshape(patients, width)
        yield slice(1 + start, 1 + start + width), counts.astype(float)


def resample(
    metrics: Mapping[str, Metric], patient: Indices, strata: Sequence[Indices]
) -> dict[str, Floats]:
    """Each metric by stratum: its value, then its value in each resample of all their patients."""
    members = np.concatenate(strata)
    local = np.split(
        codes(patient[members]), np.cumsum([len(rows) for rows in strata[:-1]], dtype=int)
    )
    values = {name: np.empty((len(strata), 1 + RESAMPLES)) for name in metrics}
    size = len(np.unique(patient[members]))
    with np.errstate(divide="ignore", invalid="ignore"):
        for span, counts in _counts(size, step=max(_LEAST_STEP, _CELLS // len(members))):
            for index, rows in enumerate(strata):
                draws = Draws(rows, local[index], counts)
                for name, metric in metrics.items():
                    values[name][index, span] = metric.statistic(draws)
    return values


def estimate(
    metrics: Mapping[str, Metric], patient: Indices, where: Mask | None = None
) -> Estimates:
    """Every metric with its interval, over all rows or the chosen ones."""
    rows = np.arange(len(patient)) if where is None else np.flatnonzero(where)
    values = resample(metrics, patient, [rows])
    return {name: conclude(metrics[name], values[name][0], patient, rows) for name in metrics}


def conclude(metric: Metric, values: Floats, patient: Indices, rows: Indices) -> Estimate:
    """The estimate that a metric's resampled values give."""
    sizes = _sizes(metric, patient, rows)
    amount, patients = float(np.sum(sizes)), int(np.count_nonzero(np.sum(sizes, axis=0)))
    n = math.ceil(amount)
    if not math.isfinite(values[0]):
        return Estimate(value=None, low=None, high=None, n=n, patients=patients)
    value, low, high = float(values[0]), None, None
    if worth := _worth(sizes):
        low, high = _percentiles(values, worth)
        if metric.share:
            least, most = _binomial(values, n, patients, worth)
            low, high = min(low, least), max(high, most)
        if metric.rate:  # at least Poisson's upper bound, which is above 0 even with no event
            high = max(high, float(special.gammaincinv(value * amount + 1, 1 - TAIL) / amount))
    return Estimate(value=value, low=low, high=high, n=n, patients=patients)


def p_value(metric: Metric, values: Floats, patient: Indices, rows: Indices) -> float | None:
    """The two-sided p that a metric is 0: a t test on its resampled standard error."""
    worth = _worth(_sizes(metric, patient, rows))
    if not worth or not math.isfinite(values[0]):
        return None
    error = values[np.isfinite(values)].std() * math.sqrt(worth / (worth - 1))
    if error < 1e-12:
        return 1.0 if abs(values[0]) < 1e-12 else None
    return float(2 * special.stdtr(worth - 1, -abs(values[0]) / error))


def _sizes(metric: Metric, patient: Indices, rows: Indices) -> list[NDArray[Any]]:
    """For each part of the metric, how much of it each patient holds."""
    return [np.bincount(patient[rows], part[rows]) for part in metric.parts]


def _worth(sizes: Sequence[NDArray[Any]]) -> float:
    """How many patients of equal weight the rows are worth: 0 if too few for an interval."""
    if min(map(np.count_nonzero, sizes)) < 2:
        return 0
    return max(2.0, min(float(size.sum() ** 2 / (size @ size)) for size in sizes))  # Kish's


def _percentiles(values: Floats, patients: float) -> tuple[float, float]:
    """Hesterberg's expanded percentiles: the plain ones are too narrow with few patients."""
    spread = special.stdtrit(patients - 1, TAIL) * math.sqrt(patients / (patients - 1))
    tail = special.ndtr(spread)
    low, high = np.quantile(values[np.isfinite(values)], [tail, 1 - tail])
    return float(min(low, values[0])), float(max(high, values[0]))


def _binomial(values: Floats, n: int, patients: int, worth: float) -> tuple[float, float]:
    """The least width for a share, since resampling cannot show errors that it never saw."""
    share = float(values[0])
    if math.isclose(share, round(share)):  # none or all: the exact interval, over patients
        bound = TAIL ** (1 / patients)
        return (bound, 1.0) if share else (0.0, 1 - bound)
    # Wilson's interval, for as many independent trials as would vary like the resamples.
    variance = values[np.isfinite(values)].var() * worth / (worth - 1)
    z, t = special.ndtri(TAIL), special.stdtrit(worth - 1, TAIL)
    trials = share * (1 - share) * (z / t) ** 2 / max(variance, 1e-30)
    spread = z**2 / min(n, max(worth, trials))
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return (share + spread / 2 - half) / (1 + spread), (share + spread / 2 + half) / (1 + spread)


def mean_over(metrics: Mapping[str, Metric], patient: Indices, strata: Sequence[Mask]) -> Estimates:
    """The unweighted mean of each metric over the strata in which it is defined.

    All strata come from one resample, so a patient who is in two of them counts once.
    """
    members = [np.flatnonzero(stratum) for stratum in strata]
    estimates = {}
    for name, values in resample(metrics, patient, members).items():
        metric, defined = metrics[name], np.flatnonzero(np.isfinite(values[:, 0]))
        if not len(defined):
            estimates[name] = Estimate(value=None, low=None, high=None, n=0)
            continue
        each = values[defined]
        worth = np.array([_worth(_sizes(metric, patient, members[i])) for i in defined])
        low = high = None
        if worth.all():
            # Welch and Satterthwaite's degrees of freedom for a sum of means.
            variance = np.var(each, axis=1, where=np.isfinite(each)) + 1e-30
            freedom = variance.sum() ** 2 / (variance**2 / (worth - 1)).sum()
            low, high = _percentiles(each.mean(axis=0), freedom + 1)
        estimates[name] = Estimate(
            value=each[:, 0].mean(),
            low=low,
            high=high,
            n=len(defined),
            patients=len(np.unique(patient[sum(metric.parts) > 0])),
        )
    return estimates
