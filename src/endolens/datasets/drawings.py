"""Masks that an annotation tool stored as shapes. They are painted when they are needed."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.frames import Box, Mask, Size

Ring = tuple[tuple[float, float], ...]
"""A closed line of (x, y) points. The first pixel covers 0 to 1, so its centre is (0.5, 0.5)."""


@dataclass(frozen=True, slots=True)
class Polygon:
    """The pixels whose centres lie inside an odd number of rings, so an inner ring is a hole."""

    rings: tuple[Ring, ...]

    @property
    def box_xyxy(self) -> Box:
        xs, ys = zip(*(point for ring in self.rings for point in ring), strict=True)
        return round(min(xs)), round(min(ys)), round(max(xs)), round(max(ys))

    def paint(self, mask: Mask) -> None:
        # OpenCV and Pillow also fill every pixel that the line touches, which fattens small polyps.
        height, width = mask.shape
        crossings = np.zeros((height, width + 1), np.uint8)
        for ring in self.rings:
            for (x0, y0), (x1, y1) in zip(ring, ring[1:] + ring[:1], strict=True):
                top, bottom = (min(max(np.ceil(y - 0.5), 0), height) for y in sorted((y0, y1)))
                if top < bottom:
                    rows = np.arange(int(top), int(bottom))
                    xs = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
                    crossings[rows, np.ceil(xs - 0.5).clip(0, width).astype(int)] ^= 1
        mask |= np.bitwise_xor.accumulate(crossings, axis=1)[:, :width].view(bool)


@dataclass(frozen=True, slots=True)
class Runs:
    """Run lengths that fill a box, starting with background."""

    lengths: tuple[int, ...]
    area_xyxy: Box
    by_column: bool = False

    def _patch(self) -> Mask:
        left, top, right, bottom = self.area_xyxy
        flat: NDArray[np.bool_] = np.repeat(np.arange(len(self.lengths)) % 2 == 1, self.lengths)
        return flat.reshape((bottom - top, right - left), order="F" if self.by_column else "C")

    @property
    def box_xyxy(self) -> Box:
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(self._patch()).view(np.uint8))
        left, top = self.area_xyxy[0] + x, self.area_xyxy[1] + y
        return left, top, left + width, top + height

    def paint(self, mask: Mask) -> None:
        left, top, right, bottom = self.area_xyxy
        part = mask[top:bottom, left:right]
        part |= self._patch()[: part.shape[0], : part.shape[1]]


Shape = Polygon | Runs


@dataclass(frozen=True, slots=True)
class Drawing:
    """The union of some shapes, on a canvas of the size that the annotator saw."""

    size_hw: Size
    shapes: tuple[Shape, ...]

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()

    def render(self) -> Mask:
        mask = np.zeros(self.size_hw, bool)
        for shape in self.shapes:
            shape.paint(mask)
        return mask
