"""Lesion-free crops: healthy mucosa from frames that hold a lesion somewhere else."""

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
    # Pixels beyond the field count as lesion, so that the square stays inside it.
    free = np.pad(~mask[top:bottom, left:right], 1).view(np.uint8)
    # A pixel at chessboard distance d from the lesion is the centre of a free square of 2d - 1.
    distance = cv2.distanceTransform(free, cv2.DIST_C, 3)[1:-1, 1:-1]
    reach = int(distance.max(initial=0))
    centres = distance == reach
    # Four such centres in a block make a square of an even side, one pixel larger.
    blocks = centres[:-1, :-1] & centres[1:, :-1] & centres[:-1, 1:] & centres[1:, 1:]
    side, centres = (2 * reach, blocks) if blocks.any() else (2 * reach - 1, centres)
    if side < MINIMUM_SIDE:
        return None
    corners = np.argwhere(centres) - (reach - 1)
    offsets = corners + (side - np.array(distance.shape)) / 2
    y, x = map(int, corners[np.square(offsets).sum(axis=1).argmin()])
    return left + x, top + y, left + x + side, top + y + side
