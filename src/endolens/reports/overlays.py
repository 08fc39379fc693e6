"""Small pictures with outlines on them, to be embedded in a page."""

import base64
import io
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from endolens.core.frames import Pixels
from endolens.media.field import find_field
from endolens.media.pictures import resize
from endolens.scanning.pictures import hide_corners

Colour = tuple[int, int, int]
GREEN, BLUE = (0, 230, 118), (0, 200, 255)


def overlay(
    rgb: Pixels, layers: Sequence[tuple[Sequence[cv2.typing.MatLike], Colour]], side: int
) -> str:
    """The field of view with each layer's closed lines of (x, y) points, as a data URI."""
    left, top, right, bottom = find_field(rgb)
    scale = side / max(right - left, bottom - top)
    small = max(1, round((bottom - top) * scale)), max(1, round((right - left) * scale))
    view = hide_corners(resize(rgb[top:bottom, left:right], small))
    for shapes, colour in layers:
        points = ((shape - np.array([left, top])) * scale for shape in shapes)
        lines = [np.round(line.clip(-side, 2 * side)).astype(np.int32) for line in points]
        cv2.polylines(view, lines, True, colour, 2, cv2.LINE_AA)
    Image.fromarray(view).save(buffer := io.BytesIO(), "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
