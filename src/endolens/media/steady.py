"""One field of view for a whole recording."""

from collections import deque
from collections.abc import Iterable
from typing import Protocol

import numpy as np

from endolens.core.frames import Box, Mask, Pixels, Size
from endolens.media.field import field_on_grid, grid_step

SURVEYED = 7
"""How many pictures, spread over a recording, decide its field of view."""


class Gridded(Protocol):
    """A picture that is cheap to look at on the grid of `field.sample_grid`."""

    @property
    def size_hw(self) -> Size: ...

    def grid(self) -> Pixels: ...

    def tissue(self) -> Mask:
        """The cells that are reddish."""


class SteadyField:
    """The box that the latest pictures of a survey agree on, for each picture size.

    A picture that shows tissue outside that box gets its own, so a change of layout hides nothing.
    No answer depends on earlier ones, so reading can start anywhere.
    """

    def __init__(self, survey: Iterable[Gridded] = ()) -> None:
        self._votes: deque[tuple[Size, Box]] = deque(maxlen=2 * SURVEYED)
        self._boxes: dict[Size, Box] = {}
        for picture in survey:
            self.survey(picture)

    def survey(self, picture: Gridded) -> None:
        if picture.tissue().mean() > 0.05:  # dark scenes and title cards have no say
            size_hw = picture.size_hw
            self._votes.append((size_hw, field_on_grid(picture.grid(), size_hw)))
            self._boxes[size_hw] = _agree([b for s, b in self._votes if s == size_hw], size_hw)

    def of(self, picture: Gridded) -> Box:
        size_hw = picture.size_hw
        usual = self._boxes.get(size_hw)
        if usual is None:
            return field_on_grid(picture.grid(), size_hw)
        if usual == (0, 0, size_hw[1], size_hw[0]):
            return usual
        step = grid_step(size_hw)
        left, top, right, bottom = (-(-edge // step) for edge in usual)
        outside = picture.tissue()
        outside[top:bottom, left:right] = False
        if np.count_nonzero(outside) < 25:
            return usual
        own = field_on_grid(picture.grid(), size_hw)
        reach = max(usual[0] - own[0], usual[1] - own[1], own[2] - usual[2], own[3] - usual[3])
        return own if reach > 2 * step else usual


def _agree(boxes: list[Box], size_hw: Size) -> Box:
    """The usual layout. A bordered one wins over full screen, since its border may hold a name."""
    bordered = [box for box in boxes if box != (0, 0, size_hw[1], size_hw[0])]
    if 3 * len(bordered) >= len(boxes):
        boxes = bordered
    lefts, tops, rights, bottoms = map(sorted, zip(*boxes, strict=True))
    odd = (len(boxes) - 1) // 3  # a dark side shrinks a box more often than anything widens it
    return lefts[odd], tops[odd], rights[-1 - odd], bottoms[-1 - odd]
