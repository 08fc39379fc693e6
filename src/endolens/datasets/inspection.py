"""Reading one sample in full, and what can be wrong with it."""

from dataclasses import dataclass

import numpy as np

from endolens.core.errors import DatasetError, MediaError
from endolens.core.frames import NORMAL, Mask, Size
from endolens.datasets.dataset import Problem
from endolens.datasets.drawings import Drawing
from endolens.datasets.likeness import Thumbnail, thumbnail
from endolens.datasets.samples import Sample, class_of, fit_mask, load_image, stored_mask
from endolens.datasets.tree import is_file

_SPECK = 10  # pixels


@dataclass(frozen=True, slots=True)
class Inspection:
    thumbnail: Thumbnail | None  # None if the image cannot be read
    kind: str  # its class
    problems: tuple[Problem, ...]


def inspect(sample: Sample) -> Inspection:
    """Decode the image and the mask once. Missing files are left to whoever listed them."""
    faults: list[tuple[str, str, bool]] = []
    thumb = mask = None
    try:
        thumb = thumbnail(load_image(sample))
    except MediaError as error:
        if is_file(sample.image):
            faults.append(("unreadable image", str(error), True))
    try:
        mask = stored_mask(sample)
    except MediaError as error:
        if sample.mask and (isinstance(sample.mask, Drawing) or is_file(sample.mask)):
            faults.append(("unusable mask", str(error), True))

    area = None if mask is None else int(np.count_nonzero(mask))
    if thumb is not None:
        faults += _image_faults(sample, thumb)
        if mask is not None:
            faults += _size_faults(sample, mask, thumb.size_hw)
    if mask is not None:
        faults += _mask_faults(sample, mask, area or 0)
    problems = tuple(Problem(*fault, images=(sample.image,)) for fault in faults)
    return Inspection(thumb, class_of(sample, None if area is None else area > 0), problems)


def _image_faults(sample: Sample, thumb: Thumbnail) -> list[tuple[str, str, bool]]:
    height, width = thumb.size_hw
    faults = []
    if thumb.blank:
        faults.append(("blank image", f"{sample.image} is one flat colour.", False))
    if sample.boxes and sample.label == NORMAL:
        faults.append(("normal with a lesion", f"{sample.image} is 'normal' but has boxes.", True))
    for box in sample.boxes:
        left, top, right, bottom = box
        if min(left, top) < -1 or right > width + 1 or bottom > height + 1:
            wholly = left >= width or top >= height or min(right, bottom) <= 0
            message = f"{sample.image} is {width} x {height} but has the box {list(box)}."
            faults.append(("box outside image", message, wholly))
    return faults


def _size_faults(sample: Sample, mask: Mask, size_hw: Size) -> list[tuple[str, str, bool]]:
    if mask.shape == size_hw:
        return []
    try:
        fit_mask(sample, mask, size_hw)
    except DatasetError as error:
        return [("mask of another shape", str(error), True)]
    sizes = f"{size_hw[1]} x {size_hw[0]} and its mask {mask.shape[1]} x {mask.shape[0]}"
    return [("mask of another size", f"{sample.image} is {sizes}, which is scaled to fit.", False)]


def _mask_faults(sample: Sample, mask: Mask, area: int) -> list[tuple[str, str, bool]]:
    name = f"The mask of {sample.image}"
    if sample.label == NORMAL:
        message = f"{name} marks {area:,} pixels, but its label is 'normal'. Correct one of them."
        return [("normal with a lesion", message, True)] if area else []
    if not area:
        message = f"{name} is empty, but its label is '{sample.label}'. Correct one of them."
        return [("empty mask", message, True)] if sample.label else []
    if area < _SPECK:
        return [("tiny mask", f"{name} marks only {area} pixels.", False)]
    share = area / mask.size
    if share > 0.95 or (share > 0.5 and mask[[0, 0, -1, -1], [0, -1, 0, -1]].all()):
        return [("inverted mask", f"{name} covers {share:.0%} of it. Is it inverted?", False)]
    return []
