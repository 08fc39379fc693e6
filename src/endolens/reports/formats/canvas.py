"""A frame of the overlay video, drawn in the planes that the encoder takes: BT.709, 4:2:0.

Going through RGB would add more than half to the cost of decoding and encoding.
"""

from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np

from endolens.core.frames import Frame, Pixels, Size
from endolens.core.predictions import Outline
from endolens.media.colour import rgb_matrix
from endolens.media.pictures import resize
from endolens.media.yuv import YuvPicture
from endolens.reports.formats import drawing
from endolens.scanning.pictures import cells, shown_cells, spread

BT709 = 1  # its code in ITU-T H.273

_AFFINE = (0, 0, 0, 1)  # the row that makes an affine map square
_TO_RGB = rgb_matrix(BT709, is_full=False)
_FROM_RGB = np.linalg.inv(np.vstack([_TO_RGB, _AFFINE]))[:3]
_GREEN = np.rint(_FROM_RGB @ (*drawing.GREEN, 1)).astype(int).tolist()


class Canvas:
    """Black at first. An odd side is one pixel longer."""

    def __init__(self, size_hw: Size) -> None:
        rows, columns = _half(size_hw)
        self.size_hw = (2 * rows, 2 * columns)
        self.samples = np.empty((3 * rows, 2 * columns), np.uint8)
        luma, chroma = self.samples[: 2 * rows], self.samples[2 * rows :]
        luma[:], chroma[:] = 16, 128
        self._planes = [luma, *chroma.reshape(2, rows, columns)]

    @classmethod
    def of(cls, frame: Frame) -> Self:
        """The frame, black outside its field of view, where names are often printed."""
        picture, (left, top, right, bottom) = frame.picture, frame.field_xyxy
        if isinstance(picture, YuvPicture):
            planes = _from_yuv(picture, frame)
        else:
            planes = _from_rgb(picture.rgb()[top:bottom, left:right])
        shown = shown_cells(np.asarray(cv2.transform(cv2.merge([*map(cells, planes)]), _TO_RGB)))
        whole, half = (spread(shown, plane.shape[:2]) for plane in planes[:2])
        canvas = cls(picture.size_hw)
        canvas._paste(planes, left, top, (whole, half, half))
        return canvas

    def outline(self, points: Outline) -> None:
        for at, plane in enumerate(self._planes):
            drawing.draw_outline(plane, points, [_GREEN[at]], halved=at > 0)

    def write(self, lines: list[str], colour: tuple[int, int, int], *, top: bool) -> None:
        """Write on black in the top or bottom left corner."""
        plate = drawing.caption(lines, colour, self.size_hw)
        plate = np.pad(plate, ((0, plate.shape[0] % 2), (0, plate.shape[1] % 2), (0, 0)))
        self._paste(_from_rgb(plate), 0, 0 if top else self.size_hw[0] - len(plate))

    def letterboxed(self, size_hw: Size) -> "Canvas":
        """In the top left of a canvas of this size, shrunk only if it does not fit."""
        if size_hw == self.size_hw:
            return self
        scale = min(1, size_hw[0] / self.size_hw[0], size_hw[1] / self.size_hw[1])
        height, width = (max(1, int(side * scale)) for side in self.size_hw)
        canvas = Canvas(size_hw)
        canvas._paste(_sized(self._planes, (height, width)), 0, 0)
        return canvas

    def _paste(
        self,
        planes: list[Pixels],
        left: int,
        top: int,
        masks: Sequence[Pixels | None] = (None,) * 3,
    ) -> None:
        for own, part, mask, step in zip(self._planes, planes, masks, (1, 2, 2), strict=True):
            place = own[top // step :, left // step :][: part.shape[0], : part.shape[1]]
            cv2.copyTo(part, mask, place)  # type: ignore[arg-type]


def _from_rgb(rgb: Pixels) -> list[Pixels]:
    planes = cv2.split(cv2.transform(rgb, _FROM_RGB))
    return _sized([np.asarray(plane) for plane in planes], rgb.shape[:2])


def _from_yuv(picture: YuvPicture, frame: Frame) -> list[Pixels]:
    left, top, right, bottom = frame.field_xyxy
    luma, blue, red = _sized([*picture.parts(frame.field_xyxy)], (bottom - top, right - left))
    if np.array_equal(picture.matrix, _TO_RGB):
        return [luma, blue, red]
    # Grey stays grey in every standard, so the new chroma does not depend on the old luma.
    matrix = _FROM_RGB @ np.vstack([picture.matrix, _AFFINE])
    matrix[0, 3] += 128  # what chroma adds to luma may be negative
    added, *chroma = (cv2.addWeighted(blue, row[1], red, row[2], row[3]) for row in matrix)
    added = cv2.resize(added, luma.shape[::-1])
    planes = cv2.addWeighted(luma, matrix[0, 0], added, 1, -128), *chroma
    return [np.asarray(plane) for plane in planes]


def _sized(planes: list[Pixels], size_hw: Size) -> list[Pixels]:
    """The luma at this size, and the chroma at half of it."""
    sizes = (size_hw, _half(size_hw), _half(size_hw))
    return [
        plane if plane.shape == size else resize(plane, size)
        for plane, size in zip(planes, sizes, strict=True)
    ]


def _half(size_hw: Size) -> Size:
    return -(-size_hw[0] // 2), -(-size_hw[1] // 2)
