"""One annotated image, and reading its pixels."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal
from unicodedata import normalize

import cv2
import numpy as np

from endolens.core.errors import DatasetError
from endolens.core.files import file_digest
from endolens.core.frames import NORMAL, Box, Mask, Pixels, Size
from endolens.datasets.drawings import Drawing
from endolens.media.images import read_image
from endolens.media.masks import read_mask

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
LESION, UNLABELLED = "(lesion)", "(no label)"


@dataclass(frozen=True, slots=True)
class Sample:
    """One row of a manifest."""

    image: Path
    mask: Path | Drawing | None = None
    label: str | None = None
    boxes: tuple[Box, ...] = ()
    group: str | None = None  # the patient or video
    source: str = ""
    split: Split | None = None
    extra: Mapping[str, str] = field(default_factory=dict, hash=False)


def clean_label(text: str) -> str | None:
    """A class name in lower case with single spaces, so that `Polyp ` is `polyp`."""
    return " ".join(normalize("NFKC", text).replace("\0", "").lower().split()) or None


def class_of(sample: Sample, outlined: bool | None) -> str:
    """The label, or else what the boxes or the mask show. `outlined` is `None` without a mask."""
    if sample.label:
        return sample.label
    if outlined or sample.boxes:
        return LESION
    return UNLABELLED if outlined is None else NORMAL


def group_key(sample: Sample) -> str | None:
    """The patient's identity: the same name is the same patient, in any source or manifest.

    Case and a number's spare zeros do not count, since spreadsheets change them.
    """
    return None if sample.group is None else _identity(sample.group)


@lru_cache(4096)
def _identity(group: str) -> str:
    name = clean_label(group) or ""
    number = re.fullmatch(r"0*(\d+?)(?:[.,]0+)?", name)
    return number[1] if number else name


def at_most(count: int, samples: Sequence[Sample]) -> Sequence[Sample]:
    """Up to `count` of the samples, evenly spaced."""
    return samples[:: -(-len(samples) // count)]


def load_image(sample: Sample) -> Pixels:
    return read_image(sample.image)


def stored_mask(sample: Sample) -> Mask | None:
    """The mask as it was saved or drawn, whatever the label and the image's size."""
    if isinstance(sample.mask, Drawing):
        return sample.mask.render()
    return None if sample.mask is None else read_mask(sample.mask)


def load_mask(sample: Sample, size_hw: Size) -> Mask | None:
    """The lesion's pixels in an image of this size: none for `normal`, `None` if not outlined."""
    if sample.label == NORMAL:
        return np.zeros(size_hw, bool)
    mask = stored_mask(sample)
    return None if mask is None else fit_mask(sample, mask, size_hw)


def fit_mask(sample: Sample, mask: Mask, size_hw: Size) -> Mask:
    """Scale a mask to its image. One of other proportions is refused: it may be a crop."""
    height, width = size_hw
    if mask.shape == (height, width):
        return mask
    if abs(mask.shape[1] * height / (mask.shape[0] * width) - 1) > 0.02:
        raise DatasetError(
            f"{sample.image} is {width} x {height} but its mask is "
            f"{mask.shape[1]} x {mask.shape[0]}. Export the mask at the image's size."
        )
    scaled = cv2.resize(mask.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return scaled.astype(bool)


def fingerprint(samples: Iterable[Sample]) -> str:
    """A digest of the files' content and the annotations, whatever their order or place on disk."""
    return hashlib.sha256(b"".join(sorted(map(_digest, samples)))).hexdigest()


def _digest(sample: Sample) -> bytes:
    mask = file_digest(sample.mask) if isinstance(sample.mask, Path) else sample.mask
    facts = (file_digest(sample.image), mask, sample.label, sample.boxes, sample.split)
    return hashlib.sha256(repr(facts).encode()).digest()
