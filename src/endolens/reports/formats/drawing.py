"""Drawing a finding into a picture."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from endolens.core.frames import Pixels, Size
from endolens.core.predictions import Outline

GREEN = (61, 255, 176)
AMBER = (243, 187, 82)


def draw_outline(
    picture: Pixels, points: Outline, colour: Sequence[int] = GREEN, *, halved: bool = False
) -> None:
    """A `halved` picture is half as high and wide as the frame that the points are in."""
    thickness = max(2 - halved, round(min(picture.shape[:2]) / 300))
    line = np.array(points, np.int32)
    cv2.polylines(picture, [line], True, colour, thickness, cv2.LINE_AA, int(halved))


def caption(lines: list[str], colour: tuple[int, int, int], frame_hw: Size) -> Pixels:
    """Text on black, for a corner of a frame of this size."""
    height, width = frame_hw
    font, text = ImageFont.load_default(max(10, height // 36)), "\n".join(lines)
    *_, right, bottom = ImageDraw.Draw(Image.new("RGB", (1, 1))).textbbox((4, 4), text, font)
    plate = Image.new("RGB", (min(width, int(right) + 4), min(height, int(bottom) + 4)))
    ImageDraw.Draw(plate).text((4, 4), text, colour, font)
    return np.asarray(plate)
