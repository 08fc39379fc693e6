"""Video frames as pictures: planes are cropped and shrunk first, and become RGB last."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideData
from av.video.stream import VideoStream

from endolens.core.frames import Box, Map, Mask, Pixels, Size
from endolens.media.colour import rgb_matrix
from endolens.media.field import sample_grid
from endolens.media.pictures import RgbPicture, resize

_BITS = {
    f"yuv{variant}{chroma}p{suffix}": bits
    for chroma in (411, 420, 422, 440, 444)
    for variant, suffix, bits in (("", "", 8), ("j", "", 8), ("", "10le", 10), ("", "12le", 12))
}
_PLANAR = {"uyvy422": "yuv422p", "yuyv422": "yuv422p", "nv12": "yuv420p"}
_FULL_RANGE = 2


@dataclass(frozen=True, slots=True)
class Display:
    """How a stream's frames are to be shown."""

    transposed: bool
    flip_y: bool
    flip_x: bool
    stored_hw: Size
    pixel_aspect: float  # of frames that have the stored size

    @classmethod
    def of(cls, stream: VideoStream, first: av.VideoFrame) -> "Display":
        matrix = first.side_data.get(SideData.DISPLAYMATRIX)
        a, b, _, c, d = memoryview(matrix).cast("i")[:5] if matrix else (1, 0, 0, 0, 1)
        transposed = abs(b) > abs(a)
        down, across = (b, c) if transposed else (d, a)
        aspect = float(stream.sample_aspect_ratio or 1)
        size_hw = (first.height, first.width)
        return cls(transposed, down < 0, across < 0, size_hw, aspect if 0.25 <= aspect <= 4 else 1)

    def size_hw(self, frame: av.VideoFrame) -> Size:
        height, width = frame.height, frame.width
        if (height, width) == self.stored_hw:
            width = max(1, round(width * self.pixel_aspect))
        return (width, height) if self.transposed else (height, width)

    def upright(self, plane: Pixels) -> Pixels:
        if self.transposed:
            plane = np.asarray(cv2.transpose(plane))
        return plane[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]

    def picture(self, frame: av.VideoFrame) -> "YuvPicture | RgbPicture":
        # Of two interlaced fields we keep the upper: nothing combs, and frames stay independent.
        rows = slice(None, None, 2 if frame.interlaced_frame else 1)
        if frame.format.name in _PLANAR:
            frame = frame.reformat(format=_PLANAR[frame.format.name])
        size_hw, name = self.size_hw(frame), frame.format.name
        if (bits := _BITS.get(name)) is None:
            rgb = self.upright(np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)[rows])
            return RgbPicture(resize(rgb, size_hw))
        planes = []
        for plane in frame.planes:
            flat = np.frombuffer(cast("bytes", plane), np.uint8 if bits == 8 else np.uint16)
            samples = cast("Pixels", flat.reshape(plane.height, -1)[rows, : plane.width])
            if bits > 8:
                samples = np.asarray(cv2.convertScaleAbs(samples, alpha=2.0 ** (8 - bits)))
            planes.append(self.upright(samples))
        is_full = frame.color_range == _FULL_RANGE or name.startswith("yuvj")
        return YuvPicture(tuple(planes), rgb_matrix(frame.colorspace, is_full=is_full), size_hw)


@dataclass(frozen=True, slots=True)
class YuvPicture:
    """Upright planes of any sizes, each of which covers the whole picture."""

    planes: tuple[Pixels, ...]
    matrix: Map
    size_hw: Size

    def rgb(self) -> Pixels:
        return self.view((0, 0, self.size_hw[1], self.size_hw[0]), self.size_hw)

    def view(self, box_xyxy: Box, size_hw: Size) -> Pixels:
        return self._convert([resize(part, size_hw) for part in self.parts(box_xyxy)])

    def parts(self, box_xyxy: Box) -> Iterator[Pixels]:
        """What each plane holds of this box."""
        left, top, right, bottom = box_xyxy
        height, width = self.size_hw
        for plane in self.planes:
            rows, columns = plane.shape
            yield plane[
                top * rows // height : -(-bottom * rows // height),
                left * columns // width : -(-right * columns // width),
            ]

    def grid(self) -> Pixels:
        return self._convert([sample_grid(plane, self.size_hw) for plane in self.planes])

    def tissue(self) -> Mask:
        blueness, redness = (sample_grid(plane, self.size_hw) for plane in self.planes[1:])
        return np.asarray(cv2.subtract(redness, blueness) > 6)

    def _convert(self, planes: list[Pixels]) -> Pixels:
        return np.asarray(cv2.transform(cv2.merge(planes), self.matrix))
