"""How well two readings of the same images agree. It needs no more than a plain install."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from endolens.core.errors import DatasetError
from endolens.core.frames import NORMAL, Box, box_iou
from endolens.datasets.readings import pair_readings
from endolens.datasets.samples import (
    LESION,
    UNLABELLED,
    Sample,
    class_of,
    load_image,
    load_mask,
)
from endolens.evaluation.overlap import dice


@dataclass(frozen=True, slots=True)
class Reread:
    """One image in both readings. An overlap is NaN where it is undefined."""

    first: Sample
    second: Sample
    classes: tuple[str, str]
    dice: float
    box_iou: float

    @property
    def score(self) -> float:
        """1 for full agreement, 0 for none."""
        overlaps = [value for value in (self.dice, self.box_iou) if not math.isnan(value)]
        return min([float(self.classes[0] == self.classes[1]), *overlaps])


@dataclass(frozen=True)
class Agreement:
    images: list[Reread]  # the worst first
    left_out: int  # rows of the second reading that are blank or not in the first

    @property
    def figures(self) -> dict[str, tuple[float | None, int]]:
        """Each figure, `None` where it is undefined, and the number of images behind it."""
        firsts, seconds = zip(*(image.classes for image in self.images), strict=True)
        count, theirs = len(firsts), Counter(seconds)
        same = sum(a == b for a, b in zip(firsts, seconds, strict=True)) / count
        chance = sum(theirs[name] for name in firsts) / count**2
        return {
            "same_class": (same, count),
            "kappa": ((same - chance) / (1 - chance) if chance < 1 else None, count),
            "dice": _mean([image.dice for image in self.images]),
            "box_iou": _mean([image.box_iou for image in self.images]),
        }


def agree(first: Sequence[Sample], second: Sequence[Sample]) -> Agreement:
    images = [_reread(*pair) for pair in pair_readings(first, second)]
    images = [image for image in images if UNLABELLED not in image.classes]
    if not images:
        raise DatasetError("No image is annotated in both readings. Fill in the second one.")
    return Agreement(sorted(images, key=lambda image: image.score), len(second) - len(images))


def _reread(first: Sample, second: Sample) -> Reread:
    size_hw = load_image(first).shape[:2] if first.mask or second.mask else (1, 1)
    one, other = load_mask(first, size_hw), load_mask(second, size_hw)
    a, b = (
        class_of(sample, None if mask is None else bool(mask.any()))
        for sample, mask in ((first, one), (second, other))
    )
    if LESION in (a, b):  # a reader who only outlined did not say which kind of lesion
        a, b = (name if name in (NORMAL, UNLABELLED) else LESION for name in (a, b))
    boxed = all(sample.boxes or sample.label == NORMAL for sample in (first, second))
    return Reread(
        first,
        second,
        (a, b),
        math.nan if one is None or other is None else dice(one, other),
        _box_overlap(first.boxes, second.boxes) if boxed else math.nan,
    )


def _box_overlap(first: Sequence[Box], second: Sequence[Box]) -> float:
    """The mean, over both readers' boxes, of the best overlap with one of the other reader's."""
    best = [
        max((box_iou(box, other) for other in others), default=0.0)
        for own, others in ((first, second), (second, first))
        for box in own
    ]
    return fmean(best) if best else math.nan


def _mean(values: Sequence[float]) -> tuple[float | None, int]:
    defined = [value for value in values if not math.isnan(value)]
    return fmean(defined) if defined else None, len(defined)
