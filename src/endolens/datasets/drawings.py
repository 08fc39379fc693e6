"""Masks that an annotation tool stored as shapes. They are painted when they are needed."""

import hashlib
import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from endolens.core.frames import Box, Mask, Size


@dataclass(frozen=True, slots=True)
class Polygon:
    """The pixels whose centres lie inside a closed line. The first pixel covers 0 to 1."""

    points_xy: tuple[tuple[float, float], ...]

    @property
    def box_xyxy(self) -> Box:
        xs, ys = zip(*self.points_xy, strict=True)
        return round(min(xs)), round(min(ys)), round(max(xs)), round(max(ys))

    def cover(self, size_hw: Size) -> Mask:
        # OpenCV and Pillow also fill every pixel that the line touches, which fattens small polyps.
        height, width = size_hw
        crossings = np.zeros((height, width + 1), np.uint8)
        for (x0, y0), (x1, y1) in pairwise(self.points_xy + self.points_xy[:1]):
            top, bottom = (min(max(math.ceil(y - 0.5), 0), height) for y in sorted((y0, y1)))
            if top < bottom:
                rows = np.arange(top, bottom)
                xs = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
                crossings[rows, np.ceil(xs - 0.5).clip(0, width).astype(int)] ^= 1
        inside: Mask = np.bitwise_xor.accumulate(crossings, axis=1)[:, :width].view(bool)
        return inside


@dataclass(frozen=True, slots=True)
class Runs:
    """Run lengths that fill an area, starting with background."""

    lengths: tuple[int, ...]
    area_xyxy: Box
    by_column: bool = False

    def _patch(self) -> Mask:
        left, top, right, bottom = self.area_xyxy
        flat: Mask = np.repeat(np.arange(len(self.lengths)) % 2 == 1, self.lengths)
        return flat.reshape((bottom - top, right - left), order="F" if self.by_column else "C")

    @property
    def box_xyxy(self) -> Box:
        patch = self._patch()
        xs, ys = np.flatnonzero(patch.any(axis=0)), np.flatnonzero(patch.any(axis=1))
        left, top = self.area_xyxy[:2]
        if not len(xs):
            return left, top, left, top
        return left + int(xs[0]), top + int(ys[0]), left + int(xs[-1]) + 1, top + int(ys[-1]) + 1

    def cover(self, size_hw: Size) -> Mask:
        left, top, right, bottom = self.area_xyxy
        mask = np.zeros(size_hw, bool)
        part = mask[top:bottom, left:right]
        part[:] = self._patch()[: part.shape[0], : part.shape[1]]
        return mask


Shape = Polygon | Runs


@dataclass(frozen=True, slots=True)
class Drawing:
    """Shapes painted in order: lesion where the flag is true, a hole where it is false."""

    size_hw: Size
    strokes: tuple[tuple[Shape, bool], ...]

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()

    def render(self) -> Mask:
        mask = np.zeros(self.size_hw, bool)
        for shape, lesion in self.strokes:
            np.copyto(mask, lesion, where=shape.cover(self.size_hw))
        return mask
