"""From luma and chroma to RGB."""

from functools import cache

import numpy as np

from endolens.core.frames import Map

# The shares of red and blue in luma, by ITU-T H.273's code. Untagged video is BT.601.
_BT601 = (0.299, 0.114)
_LUMA = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}


@cache
def rgb_matrix(colour_space: int = 0, *, is_full: bool) -> Map:
    """The affine map from (Y, Cb, Cr) to (R, G, B)."""
    red, blue = _LUMA.get(colour_space, _BT601)
    from_cb, from_cr = 2 * (1 - blue), 2 * (1 - red)
    green = 1 - red - blue
    matrix = np.array(
        [[1, 0, from_cr], [1, -from_cb * blue / green, -from_cr * red / green], [1, from_cb, 0]]
    )
    if not is_full:
        matrix *= (255 / 219, 255 / 224, 255 / 224)
    offset = -matrix @ (0 if is_full else 16, 128, 128)
    return np.column_stack([matrix, offset]).astype(np.float32)
