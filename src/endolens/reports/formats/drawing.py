"""Drawing a finding into a picture."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from endolens.core.frames import Pixels
from endolens.core.predictions import Outline

GREEN = (61, 255, 176)
AMBER = (243, 187, 82)


def draw_outline(picture: Pixels, points: Outline) -> None:
    thickness = max(2, round(min(picture.shape[:2]) / 300))
    cv2.polylines(picture, [np.array(points, np.int32)], True, GREEN, thickness, cv2.LINE_AA)


def draw_caption(
    picture: Pixels, lines: list[str], colour: tuple[int, int, int], *, top: bool
) -> None:
    """Write on black in the top or bottom left corner."""
    height, width = picture.shape[:2]
    font, text = ImageFont.load_default(max(10, height // 36)), "\n".join(lines)
    *_, right, bottom = ImageDraw.Draw(Image.new("RGB", (1, 1))).textbbox((4, 4), text, font)
    plate = Image.new("RGB", (min(width, int(right) + 4), min(height, int(bottom) + 4)))
    ImageDraw.Draw(plate).text((4, 4), text, colour, font)
    first = 0 if top else height - plate.height
    picture[first : first + plate.height, : plate.width] = np.asarray(plate)
