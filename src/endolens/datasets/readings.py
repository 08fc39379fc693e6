"""A second reading: drawing the images for it, and pairing its answers with the first."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from endolens.core.errors import DatasetError
from endolens.datasets.samples import Sample

SHARE = 0.2


def draw_second_reading(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """A random fifth of the images, shuffled and stripped of their annotations."""
    images = sorted({sample.image: sample.source for sample in samples}.items())
    drawn = random.Random(seed).sample(images, math.ceil(SHARE * len(images)))
    return [Sample(image, source=source) for image, source in drawn]


def pair_readings(first: Sequence[Sample], second: Sequence[Sample]) -> list[tuple[Sample, Sample]]:
    """The images in both readings: the same file, or else a copy with the same stem."""
    by_image = {sample.image: sample for sample in first}
    by_stem = defaultdict(list)
    for sample in by_image.values():
        by_stem[sample.image.stem].append(sample)
    pairs: dict[Path, tuple[Sample, Sample]] = {}
    for other in second:
        found = [by_image[other.image]] if other.image in by_image else by_stem[other.image.stem]
        if len(found) > 1:  # not by folder, since a class folder would pair only those that agree
            same = [s for s in found if s.image.read_bytes() == other.image.read_bytes()]
            if len(same) != 1:
                raise DatasetError(
                    f"{other.image} could be a reading of {found[0].image} or {found[1].image}. "
                    "List the original files in the second reading."
                )
            found = same
        if found:
            pairs[found[0].image] = found[0], other
    if not pairs:
        raise DatasetError("The two readings have no image in common. Check their file names.")
    return list(pairs.values())
