"""Fitting probabilities and thresholds to validation rows."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from endolens.core.frames import Mask
from endolens.runtime.card import Calibration, OperatingPoint

Floats = NDArray[np.floating]

# A few rows that are all right would drive the temperature to 0, and every score to 0 or 1.
_TEMPERATURES = (0.25, 20.0)


def fit_temperature(logits: Floats, labels: NDArray[np.integer]) -> Calibration:
    """The temperature that makes the true classes most likely."""

    def surprise(temperature: float) -> float:
        likelihoods = log_softmax(logits / temperature, axis=1)
        return -float(likelihoods[np.arange(len(labels)), labels].mean())

    return Calibration(temperature=minimize_scalar(surprise, bounds=_TEMPERATURES).x)


def fit_peaks(peaks: Floats, lesion: Mask) -> Calibration:
    """Platt scaling of a segmenter's peak logits, as if half of all frames held a lesion."""
    fitted = LogisticRegression(class_weight="balanced").fit(peaks[:, None], lesion)
    slope = max(float(fitted.coef_[0, 0]), 1 / _TEMPERATURES[1])
    return Calibration(temperature=1 / slope, bias=float(fitted.intercept_[0]))


def operating_points(scores: Floats, lesion: Mask) -> list[OperatingPoint]:
    """The best specificity at each sensitivity, highest threshold first.

    A threshold lies halfway, in logits, between the last score that it flags and the next one, so
    that rounding decides no validation row.
    """
    false, true, cuts = (each[1:] for each in roc_curve(lesion, scores, drop_intermediate=False))
    edges = logit(cuts.clip(1e-9, 1 - 1e-9))
    thresholds = np.minimum(cuts, expit((edges + np.append(edges[1:], edges[-1] - 1)) / 2))
    gains = np.diff(true, prepend=0) > 0
    return [
        OperatingPoint(threshold=at, sensitivity=round(hits, 6), specificity=round(1 - alarms, 6))
        for at, hits, alarms in zip(thresholds[gains], true[gains], false[gains], strict=True)
    ]


def choose_threshold(points: list[OperatingPoint], sensitivity: float | None) -> float:
    """The highest threshold that reaches `sensitivity`, or without one, Youden's."""
    if sensitivity is not None:
        return next(at.threshold for at in points if at.sensitivity >= sensitivity)
    youden = max(reversed(points), key=lambda at: at.sensitivity + (at.specificity or 0))
    return youden.threshold
