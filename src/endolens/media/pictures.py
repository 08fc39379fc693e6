"""The one resize, and pictures that are held as RGB."""

from dataclasses import dataclass
from typing import TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.frames import Box, Frame, Mask, Pixels, Size
from endolens.media.field import find_field, sample_grid

Sample = TypeVar("Sample", bound=np.generic)


def resize(array: NDArray[Sample], size_hw: Size) -> NDArray[Sample]:
    """A picture, map or mask at another size, as a new array.

    It is halved while it is at least twice too large, and then interpolated. That averages over
    every source pixel, like an area filter, in a fraction of the time.
    """
    if array.dtype == np.bool_:
        return cast(
            "NDArray[Sample]", resize(array.astype(np.uint8) * np.uint8(255), size_hw) > 127
        )
    while True:
        height, width = (
            have // 2 if have >= 2 * want else have
            for have, want in zip(array.shape, size_hw, strict=False)
        )
        if (height, width) == array.shape[:2]:
            return _interpolate(array, size_hw)
        array = _interpolate(array, (height, width))


def _interpolate(array: NDArray[Sample], size_hw: Size) -> NDArray[Sample]:
    return cast("NDArray[Sample]", cv2.resize(cast("Pixels", array), size_hw[::-1]))


@dataclass(frozen=True, slots=True)
class RgbPicture:
    """A picture whose pixels are already decoded."""

    pixels: Pixels

    @property
    def size_hw(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]

    def rgb(self) -> Pixels:
        return self.pixels

    def view(self, box_xyxy: Box, size_hw: Size) -> Pixels:
        left, top, right, bottom = box_xyxy
        return resize(self.pixels[top:bottom, left:right], size_hw)

    def grid(self) -> Pixels:
        return sample_grid(self.pixels, self.size_hw)

    def tissue(self) -> Mask:
        red, _, blue = cv2.split(self.grid())
        return np.asarray(cv2.subtract(red, blue) > 12)


def still(rgb: Pixels, index: int = 0, name: str = "") -> Frame:
    """A frame that stands alone, with its own field of view."""
    return Frame(index, name, None, RgbPicture(rgb), find_field(rgb))
