"""PraNet's protocol, for comparing with published tables.

It stretches each map to the range 0-1, so it finds a polyp in every frame and suits nothing else.
A map has 256 levels, so all but the weighted F follow from histograms of its four quarters.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.frames import Map, Mask
from endolens.evaluation.results import Floats, Row

Grey = NDArray[np.uint8]

_LEVELS = np.arange(256)
_EPS = np.finfo(float).eps
_BLUR = 3  # the reach of the 7 x 7 Gaussian
_FAR = 70  # pixels from the lesion, at which an error's weight is within 1e-4 of 2


def to_levels(probabilities: Map | Grey) -> Grey:
    """A map as the protocol saves it: stretched and rounded to 8 bits, unless it has 8 already."""
    if probabilities.dtype == np.uint8:
        return np.asarray(probabilities, np.uint8)
    low, high = cv2.minMaxLoc(probabilities)[:2]
    stretched = (probabilities - np.float32(low)) * np.float32(255 / max(high - low, 1e-30))
    return np.asarray(cv2.convertScaleAbs(stretched), np.uint8)


def pranet_scores(levels: Grey, truth: Mask) -> Row:
    """One image's scores, for a truth that is not empty. Each curve runs over 256 thresholds."""
    lesion = truth.view(np.uint8)
    sums = (cv2.reduce(lesion, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() for axis in (0, 1))
    x, y = (int(each @ np.arange(len(each)) / each.sum() + 0.5) + 1 for each in sums)
    quarters = (np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:])
    counts = np.array([_histograms(levels[q], lesion[q]) for q in quarters if levels[q].size])
    whole, inside = counts.sum(axis=0)

    low, high = np.flatnonzero(whole)[[0, -1]]
    low, span = (low, high - low) if high > low else (0, 255)
    value = np.clip((_LEVELS - low) / span, 0, 1)
    # The first level that reaches each threshold, in integers so that no rounding moves it.
    first = low - (-_LEVELS * span // 255)
    said, hit = (histogram[::-1].cumsum()[::-1][first] for histogram in (whole, inside))
    area, size = inside.sum(), whole.sum()

    dice, alignment = 2 * hit / (said + area), _alignment(hit, said, area, size)
    return {
        "pranet_dice": dice.mean(),
        "pranet_iou": (hit / (said + area - hit)).mean(),
        "pranet_weighted_f": _weighted_f(levels, lesion, value, whole - inside),
        "pranet_s": _structure(counts, value),
        "pranet_mean_e": alignment.mean(),
        "pranet_mae": (inside @ (1 - value) + (whole - inside) @ value) / size,
        # The curves are most of what is kept of an image.
        "pranet_max_dice": dice.astype(np.float32),
        "pranet_max_e": alignment.astype(np.float32),
    }


def _histograms(levels: Grey, lesion: Grey) -> Floats:
    """The count of each level: everywhere, and inside the lesion."""
    found = [cv2.calcHist([levels], [0], mask, [256], [0, 256]).ravel() for mask in (None, lesion)]
    return np.array(found, dtype=float)


def _alignment(hit: Floats, said: Floats, area: float, size: float) -> Floats:
    """The E-measure at each threshold. A pixel's term depends only on which of four kinds it is."""
    if area == size:
        return said / (size - 1)
    pixels = np.array([hit, said - hit, area - hit, size - said - area + hit])
    a = np.array([[1], [1], [0], [0]]) - said / size
    g = np.array([[1], [0], [1], [0]]) - area / size
    enhanced = (1 + 2 * a * g / (a * a + g * g + _EPS)) ** 2 / 4
    return np.asarray((pixels * enhanced).sum(axis=0) / (size - 1))


def _spread(histogram: Floats, value: Floats) -> tuple[float, float]:
    """The mean and the sample variance."""
    mean = histogram @ value / histogram.sum()
    return mean, histogram @ (value - mean) ** 2 / max(histogram.sum() - 1, 1)


def _structure(quarters: Floats, value: Floats) -> float:
    """The S-measure: the mean of its object and its region similarity."""
    whole, inside = quarters.sum(axis=0)
    if (whole == inside).all():
        return _spread(whole, value)[0]
    score = 0.0
    for histogram, agreement in ((inside, value), (whole - inside, 1 - value)):
        mean, variance = _spread(histogram, agreement)
        score += histogram.sum() * 2 * mean / (mean**2 + 1 + variance**0.5)
    for everywhere, within in quarters:
        size, area = everywhere.sum(), within.sum()
        mean, variance = _spread(everywhere, value)
        share, divisor = area / size, max(size - 1, 1)
        covariance = (within @ value - area * mean) / divisor
        a = 4 * mean * share * covariance
        b = (mean**2 + share**2) * (variance + area * (1 - share) / divisor)
        score += size * (a / b if b > _EPS**1.5 else 1)
    return max(0.0, float(score / whole.sum() / 2))


def around(mask: Grey, margin: int) -> tuple[slice, slice]:
    """The rows and columns of the mask's bounding box, grown by a margin."""
    x, y, width, height = cv2.boundingRect(mask)
    return np.s_[max(0, y - margin) : y + height + margin, max(0, x - margin) : x + width + margin]


def _weighted_f(levels: Grey, lesion: Grey, value: Floats, outside: Floats) -> float:
    """Margolin's weighted F. Only the pixels near the lesion need more than the histogram."""
    table = value.astype(np.float32)
    area, missed = cv2.countNonZero(lesion), _missed(levels, lesion, table)
    extra = 2 * outside @ value - _forgiven(levels, lesion, table)
    # With recall hit / area and precision hit / (hit + extra), this is their harmonic mean.
    hit = area - missed
    return float(2 * hit / (area + hit + extra))


def _missed(levels: Grey, lesion: Grey, table: Map) -> float:
    """The error within the lesion, where a pixel's is at most the mean of those around it."""
    near = around(lesion, _BLUR)
    inside = lesion[near].view(bool)
    error = 1 - cv2.LUT(levels[near], table)[inside]
    _, nearest = cv2.distanceTransformWithLabels(
        1 - lesion[near], cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    nearest -= 1  # labels count the lesion's pixels from 1
    spread = error[nearest.clip(0, len(error) - 1, out=nearest)]
    cv2.GaussianBlur(spread, (2 * _BLUR + 1,) * 2, 5, spread, borderType=cv2.BORDER_CONSTANT)
    return float(np.minimum(error, spread[inside], out=error).sum(dtype=float))


def _forgiven(levels: Grey, lesion: Grey, table: Map) -> float:
    """How much less than double the errors outside the lesion count, for being near it."""
    near = around(lesion, _FAR)
    background = 1 - lesion[near]
    distance = cv2.distanceTransform(background, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    discount = cv2.exp(distance * np.float32(np.log(0.5) / 5), distance)
    cv2.multiply(discount, cv2.LUT(levels[near], table), discount)
    return cv2.norm(discount, cv2.NORM_L1, background)
