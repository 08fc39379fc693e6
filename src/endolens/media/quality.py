"""Telling frames in which a lesion could be seen from frames in which it could not."""

import cv2
import numpy as np

from endolens.core.frames import Pixels
from endolens.media.pictures import resize

DARK = "too dark"
WASHED_OUT = "washed out"
OUT_OF_BODY = "no tissue in view"
BLURRED = "blurred"

_MARGIN = 0.16  # what lies within it is inside a round field too
_SIDE = 86  # the middle of the view is judged at this size
_SMOOTH = np.array([1, 2, 1], np.float32) / 4
_EDGE = 8  # grey levels of curvature; smooth mucosa in focus still has some detail above this


def assess(view: Pixels) -> str | None:
    """Why a field of view is not assessable, or None if it is. A frame full of blood is."""
    top, left = (round(side * _MARGIN) for side in view.shape[:2])
    middle = view[top : view.shape[0] - top, left : view.shape[1] - left]
    planes = cv2.split(resize(middle, (_SIDE, _SIDE)))
    red, green, blue = (plane[1::3, 1::3].astype(np.int16) for plane in planes)
    most, least = np.maximum(np.maximum(red, green), blue), np.minimum(green, blue)
    cells = red.size
    if np.count_nonzero(most > 32) < 0.12 * cells:
        return DARK
    if np.count_nonzero((least > 200) | (green > 240)) > 0.6 * cells:
        return WASHED_OUT
    # Dye can turn most of a view blue, but tissue is never grey, and seldom without any red.
    coloured = np.count_nonzero(7 * (most - np.minimum(least, red)) > most + 21)
    if coloured < 0.2 * cells or np.count_nonzero(red - blue > 12) < 0.02 * cells:
        return OUT_OF_BODY
    edge = _EDGE * min(1, most.sum() / cells / 128)
    for plane in planes[1], planes[0]:
        smooth = cv2.sepFilter2D(plane, cv2.CV_32F, _SMOOTH, _SMOOTH)
        if cv2.norm(cv2.Laplacian(smooth, -1)[2:-2, 2:-2], cv2.NORM_INF) > edge:
            return None
    fresh = (10 * green < 3 * red) & (red < 235)
    clotted = (10 * green < 6 * red) & (red < 100) & (blue > green - 4)
    return None if np.count_nonzero(fresh | clotted) > cells / 2 else BLURRED
