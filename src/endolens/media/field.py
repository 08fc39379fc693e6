"""Finding the field of view: the part of a picture that shows the body.

The search runs on a grid of single pixels. Edges are rounded outwards to that grid, so the box is
the same for a video frame and for its saved copy.
"""

import cv2
import numpy as np
from cv2.typing import MatLike

from endolens.core.frames import Box, Pixels, Size

_CELLS = 128  # along the longer side, at most
_SMALLEST = 48  # pixels; a smaller picture has no room for a border
_DARK = 48  # the brightest that a "black" border is in real recordings
_STROKE = np.ones((5, 5), np.uint8)  # text and frame lines are thinner than this
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def find_field(rgb: Pixels) -> Box:
    """The box around the body, without borders, text, side panels and inset pictures."""
    height, width = rgb.shape[:2]
    return field_on_grid(sample_grid(rgb, (height, width)), (height, width))


def sample_grid(plane: Pixels, size_hw: Size) -> Pixels:
    """The grid's pixels from a picture of this size, or from one of its planes."""
    step = grid_step(size_hw)
    down, across = (step * have / full for have, full in zip(plane.shape, size_hw, strict=False))
    if plane.ndim == 2 and down.is_integer() and across.is_integer():
        return plane[:: int(down), :: int(across)].copy()
    rows = np.arange(0, size_hw[0], step) * plane.shape[0] // size_hw[0]
    columns = np.arange(0, size_hw[1], step) * plane.shape[1] // size_hw[1]
    return np.asarray(plane[rows].take(columns, axis=1))


def field_on_grid(grid: Pixels, size_hw: Size) -> Box:
    """`find_field`, from the grid's pixels alone."""
    height, width = size_hw
    step = grid_step(size_hw)
    if min(height, width) < max(_SMALLEST, 8 * step):
        return 0, 0, width, height
    lit = _lit(grid)
    pieces, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not pieces:
        return 0, 0, width, height
    main, *others = sorted(pieces, key=cv2.contourArea, reverse=True)
    kept = [main, *(piece for piece in others if not _is_inset(piece, main, lit))]
    left, top, right, bottom = _bounds(np.concatenate(kept))
    rows, columns = lit.shape
    sides = sorted((right - left, bottom - top))
    if sides[0] < 0.55 * sides[1] or sides[1] < 0.5 * min(rows, columns):
        # No field is this narrow or small, so the rest of it is as dark as the border.
        left, right = _widen(left, right, columns, min(rows, columns))
        top, bottom = _widen(top, bottom, rows, min(rows, columns))
    return (
        max(left - 1, 0) * step,
        max(top - 1, 0) * step,
        width if right == columns else right * step,
        height if bottom == rows else bottom * step,
    )


def grid_step(size_hw: Size) -> int:
    """The grid's spacing. It is even, so that a box never splits a video's colour samples."""
    return 2 * -(-max(size_hw) // (2 * _CELLS))


def _lit(grid: MatLike) -> MatLike:
    """The cells that are neither border, panel nor text."""
    corners = sorted(grid[[1, 1, -2, -2], [1, -2, 1, -2]].tolist(), key=max)
    neutral = [colour for colour in corners if colour[0] - colour[2] <= 8]
    dark = [colour for colour in neutral if max(colour) <= _DARK]
    border = dark[len(dark) // 3] if dark else [0, 0, 0]
    red, green, blue = cv2.split(grid)
    cool = cv2.max(green, blue)
    bright = _above(cv2.max(red, cool), max(border) + 16)
    # The lumen can be as dark as the border, but it keeps a trace of red.
    warm = _above(cv2.subtract(red, blue), max(border[0] - border[2], 0) + 3)
    lit = cv2.bitwise_or(bright, warm)

    for colour in neutral:  # a grey, white or coloured background shows in two corners
        low, high = np.subtract(colour, 6), np.add(colour, 6)
        is_glare = min(colour) > 240 and len(neutral) < 4
        if max(colour) > max(border) + 10 and not is_glare:
            same = ((low <= neutral) & (neutral <= high)).all(axis=1)
            if same.sum() >= 2:
                lit = cv2.subtract(lit, cv2.inRange(grid, low, high))

    panel = _above(cv2.subtract(cool, red), 80)  # the green or blue of a scope-position display
    if area := cv2.countNonZero(panel):
        uneven = _above(cv2.morphologyEx(cool, cv2.MORPH_GRADIENT, _NEIGHBOURS), 4)
        if cv2.countNonZero(cv2.subtract(panel, uneven)) > area / 4:  # dye is never this flat
            lit = cv2.subtract(lit, panel)
    return cv2.morphologyEx(lit, cv2.MORPH_OPEN, _STROKE)


def _above(plane: MatLike, level: int) -> MatLike:
    return cv2.threshold(plane, level, 255, cv2.THRESH_BINARY)[1]


def _bounds(contour: MatLike) -> Box:
    left, top, width, height = cv2.boundingRect(contour)
    return left, top, left + width, top + height


def _is_inset(piece: MatLike, main: MatLike, lit: MatLike) -> bool:
    """Whether a lit piece lies beyond the field's edge, rather than beyond a stretch of lumen."""
    left, top, right, bottom = _bounds(main)
    width, height = right - left, bottom - top
    x, y, piece_width, piece_height = cv2.boundingRect(piece)
    x, y = x + piece_width // 2, y + piece_height // 2
    if left <= x < right and top <= y < bottom:
        return False
    if not 0.72 <= width / height <= 1.4:  # too narrow to be the whole field
        return False
    inside = lit[top:bottom, left:right]
    facing = (
        inside[:, :2] if x < left else inside[:, -2:] if x >= right
        else inside[:2] if y < top else inside[-2:]
    )  # fmt: skip
    is_straight = np.count_nonzero(facing) > 0.3 * facing.size
    hull = cv2.moments(cv2.convexHull(main))
    offset_x = hull["m10"] / hull["m00"] - (left + right - 1) / 2
    offset_y = hull["m01"] / hull["m00"] - (top + bottom - 1) / 2
    is_symmetric = abs(offset_x) < 0.01 * width and abs(offset_y) < 0.01 * height
    return bool(is_straight or is_symmetric)


def _widen(start: int, stop: int, limit: int, length: int) -> tuple[int, int]:
    """Grow a span about its middle to at least `length`, within 0 to `limit`."""
    length = min(max(length, stop - start), limit)
    start = min(max((start + stop - length) // 2, 0), limit - length)
    return start, start + length
