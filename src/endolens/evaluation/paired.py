"""Tests of paired measurements, and the correction for making several."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from endolens.evaluation.bootstrap import Indices
from endolens.evaluation.results import Floats

Test = Literal["t", "wilcoxon"]


def paired_test(a: ArrayLike, b: ArrayLike, test: Test = "t") -> float | None:
    """The two-sided p-value that paired values do not differ, or `None` for under two pairs."""
    from scipy import stats  # slow to import, and most evaluations make no test

    gaps = np.round(np.subtract(a, b, dtype=float), 12)  # so that equal gaps tie
    if len(gaps) < 2:
        return None
    if not gaps.any():
        return 1.0
    if test == "wilcoxon":
        return float(stats.wilcoxon(gaps).pvalue)
    # Equal gaps have no spread for a t statistic. Their common sign is all the evidence there is.
    return float(stats.ttest_1samp(gaps, 0).pvalue) if np.ptp(gaps) else 0.5 ** (len(gaps) - 1)


def patient_means(values: Floats, patient: Indices) -> Floats:
    """The mean of each patient's rows that are not NaN."""
    measured = ~np.isnan(values)
    counts = np.bincount(patient[measured])
    return np.bincount(patient[measured], values[measured])[counts > 0] / counts[counts > 0]


def mcnemar(gains: Floats, patient: Indices) -> float | None:
    """McNemar's exact test. `gains` is 1 where a row became right and -1 where it became wrong.

    Frames of one patient are not independent, so each patient counts once, by their net change.
    """
    from scipy import stats

    net = patient_means(gains, patient)
    if len(net) < 2:
        return None
    changed = int(np.count_nonzero(net))
    return float(stats.binomtest(int((net > 0).sum()), changed).pvalue) if changed else 1.0


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction. A test that could not be made stays `None` and does not count."""
    from statsmodels.stats.multitest import multipletests

    made = [p for p in p_values if p is not None]
    corrected = iter(multipletests(made, method="holm")[1] if made else ())
    return [None if p is None else float(next(corrected)) for p in p_values]
