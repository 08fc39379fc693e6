"""One field of view for a whole recording."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

import cv2
import numpy as np

from endolens.core.frames import Box, Mask, Pixels, Size
from endolens.media.field import field_on_grid, grid_step

SURVEYED = 7
"""How many pictures, spread over a recording, decide its field of view."""


class Gridded(Protocol):
    """A picture that can give the pixels of `field.sample_grid` cheaply."""

    @property
    def size_hw(self) -> Size: ...

    def grid(self) -> Pixels: ...


class SteadyField:
    """The box that a survey of the recording agrees on, for each picture size.

    A picture that shows tissue outside that box gets its own, so a change of layout hides nothing.
    No answer depends on earlier ones, so reading can start anywhere.
    """

    def __init__(self, survey: Iterable[Gridded]) -> None:
        boxes: defaultdict[Size, list[Box]] = defaultdict(list)
        for picture in survey:
            grid = picture.grid()
            if _tissue(grid).mean() > 0.05:  # dark scenes and title cards have no say
                boxes[picture.size_hw].append(field_on_grid(grid, picture.size_hw))
        self._boxes = {size_hw: _agree(found, size_hw) for size_hw, found in boxes.items()}

    def of(self, picture: Gridded) -> Box:
        size_hw = picture.size_hw
        usual = self._boxes.get(size_hw)
        if usual is None:
            return field_on_grid(picture.grid(), size_hw)
        if usual == (0, 0, size_hw[1], size_hw[0]):
            return usual
        grid, step = picture.grid(), grid_step(size_hw)
        left, top, right, bottom = (-(-edge // step) for edge in usual)
        outside = _tissue(grid)
        outside[top:bottom, left:right] = False
        if np.count_nonzero(outside) < 25:
            return usual
        own = field_on_grid(grid, size_hw)
        reach = max(usual[0] - own[0], usual[1] - own[1], own[2] - usual[2], own[3] - usual[3])
        return own if reach > 2 * step else usual


def _tissue(grid: Pixels) -> Mask:
    red, _, blue = cv2.split(grid)
    return np.asarray(cv2.subtract(red, blue) > 12)


def _agree(boxes: list[Box], size_hw: Size) -> Box:
    """The usual layout. A bordered one wins over full screen, since its border may hold a name."""
    bordered = [box for box in boxes if box != (0, 0, size_hw[1], size_hw[0])]
    if 3 * len(bordered) >= len(boxes):
        boxes = bordered
    lefts, tops, rights, bottoms = map(sorted, zip(*boxes, strict=True))
    odd = (len(boxes) - 1) // 3  # a dark side shrinks a box more often than anything widens it
    return lefts[odd], tops[odd], rights[-1 - odd], bottoms[-1 - odd]
