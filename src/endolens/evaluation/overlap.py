"""How well two masks overlap. What is undefined is NaN, never a made-up 0 or 1."""

import math
from typing import NamedTuple

import numpy as np

from endolens.core.frames import Mask


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


class Overlap(NamedTuple):
    """The pixel counts of a predicted mask against the truth."""

    hit: int
    extra: int
    missed: int
    rest: int

    @property
    def dice(self) -> float:
        return _ratio(2 * self.hit, 2 * self.hit + self.extra + self.missed)

    @property
    def iou(self) -> float:
        return _ratio(self.hit, self.hit + self.extra + self.missed)

    @property
    def miou(self) -> float:
        """The papers' mean IoU, over the lesion and the background where each is defined."""
        background = _ratio(self.rest, self.rest + self.extra + self.missed)
        return float(np.nanmean([self.iou, background]))

    @property
    def precision(self) -> float:
        """An empty answer to a lesion scores 0, so that missing it cannot raise an average."""
        return _ratio(self.hit, (self.hit + self.extra) or self.missed)

    @property
    def recall(self) -> float:
        return _ratio(self.hit, self.hit + self.missed)

    @property
    def f2(self) -> float:
        return _ratio(5 * self.hit, 5 * self.hit + 4 * self.missed + self.extra)


def overlap(predicted: Mask, truth: Mask) -> Overlap:
    hit = int(np.count_nonzero(predicted & truth))
    extra = int(np.count_nonzero(predicted)) - hit
    missed = int(np.count_nonzero(truth)) - hit
    return Overlap(hit, extra, missed, truth.size - hit - extra - missed)


def dice(predicted: Mask, truth: Mask) -> float:
    """The lesion's Dice. It is NaN when both masks are empty: score such frames apart."""
    return overlap(predicted, truth).dice
