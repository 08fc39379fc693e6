"""Frames, and the geometry that every layer shares."""

from dataclasses import dataclass
from typing import Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""An RGB picture of shape (height, width, 3)."""

Mask = NDArray[np.bool_]
Map = NDArray[np.float32]
Size = tuple[int, int]

Box = tuple[int, int, int, int]
"""Left, top, right, bottom, in pixels. The right and bottom edges are outside the box."""

NORMAL = "normal"
"""The label that means no lesion."""

Logits = TypeVar("Logits", float, Map)


def sigmoid(logits: Logits) -> Logits:
    """The logistic function, in a form that cannot overflow."""
    return cast("Logits", 0.5 + 0.5 * np.tanh(0.5 * logits))


def box_iou(a: Box, b: Box) -> float:
    """The area that two boxes share, over the area that they cover."""
    width = max(0, min(a[2], b[2]) - max(a[0], b[0]))
    height = max(0, min(a[3], b[3]) - max(a[1], b[1]))
    union = box_area(a) + box_area(b) - width * height
    return width * height / union if union else 0.0


def box_area(box: Box) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


class Picture(Protocol):
    """An upright picture that converts only the pixels that are asked for."""

    @property
    def size_hw(self) -> Size: ...

    def rgb(self) -> Pixels:
        """The whole picture at full resolution."""

    def view(self, box_xyxy: Box, size_hw: Size) -> Pixels:
        """A part of the picture, resized."""


@dataclass(frozen=True, slots=True)
class Frame:
    """One decoded picture of a study."""

    index: int
    name: str
    time_s: float | None
    picture: Picture
    field_xyxy: Box  # the field of view: the part that shows the body


@dataclass(frozen=True, slots=True)
class Unreadable:
    """The place of a frame that could not be decoded."""

    index: int
    name: str
    time_s: float | None
    reason: str
