"""Lesion-free crops: healthy mucosa from frames that hold a lesion somewhere else."""

from bisect import bisect

import cv2
import numpy as np

from endolens.core.frames import Box, Mask

MINIMUM_SIDE = 64
"""In source pixels. A smaller square, blown up to a network's size, no longer looks like mucosa."""


def lesion_free_square(mask: Mask, field_xyxy: Box) -> Box | None:
    """The largest square of the field of view with no pixel of `mask`, if it is large enough.

    Of several equally large squares, the one nearest to the field's centre is chosen.
    """
    left, top, right, bottom = field_xyxy
    lesion = mask[top:bottom, left:right]
    sides = range(MINIMUM_SIDE, min(lesion.shape) + 1)
    if not sides:
        return None
    sums = cv2.integral(lesion.view(np.uint8))

    def free(side: int) -> Mask:
        """The top left corners of the squares with this side that hold no lesion."""
        strips = sums[side:] - sums[:-side]
        return np.asarray(strips[:, side:] == strips[:, :-side])

    fitting = bisect(sides, False, key=lambda side: not free(side).any())
    if not fitting:
        return None
    side = sides[fitting - 1]
    corners = np.argwhere(free(side))
    offsets = corners + (side - np.array(lesion.shape)) / 2
    y, x = map(int, corners[np.square(offsets).sum(axis=1).argmin()])
    return left + x, top + y, left + x + side, top + y + side
