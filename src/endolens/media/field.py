"""Finding the field of view: the part of a picture that shows the body."""

import cv2
import numpy as np

from endolens.core.frames import Box, Pixels

_CELLS = 128
_DARK = 48
_TEXT = np.ones((5, 5), np.uint8)
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def find_field(rgb: Pixels) -> Box:
    height, width = rgb.shape[:2]
    whole = (0, 0, width, height)
    step = 2 * -(-max(height, width) // (2 * _CELLS))
    if min(height, width) < 8 * step:
        return whole
    grid = cv2.resize(rgb, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_NEAREST)
    corners = sorted(grid[[1, 1, -2, -2], [1, -2, 1, -2]].tolist(), key=max)
    r, g, b = corners[1] if max(corners[1]) <= _DARK else corners[0]
    if max(r, g, b) > _DARK or r - b > 8:
        r = g = b = 0
    red, green, blue = cv2.split(grid)
    lit = cv2.bitwise_or(
        cv2.compare(cv2.max(red, cv2.max(green, blue)), max(r, g, b) + 16, cv2.CMP_GT),
        cv2.compare(cv2.subtract(red, blue), max(r - b, 0) + 3, cv2.CMP_GT),
    )
    cool = cv2.compare(cv2.subtract(cv2.max(green, blue), red), 90, cv2.CMP_GT)
    if 0 < cv2.countNonZero(cool) < cool.size / 4:
        lit = cv2.subtract(lit, cool)
    lit = cv2.morphologyEx(lit, cv2.MORPH_OPEN, _TEXT)
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return whole
    x, y, w, h = cv2.boundingRect(max(contours, key=cv2.contourArea))
    if min(w, h) < 0.6 * min(lit.shape):
        return whole
    right = width if x + w == lit.shape[1] else (x + w) * step
    bottom = height if y + h == lit.shape[0] else (y + h) * step
    return max(x - 1, 0) * step, max(y - 1, 0) * step, right, bottom
