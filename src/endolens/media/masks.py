"""The one reader of masks: two levels mean background and lesion, however they were saved."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from endolens.core.errors import MediaError
from endolens.core.frames import Mask
from endolens.media.images import open_image

_RINGING = 0.125  # how far JPEG moves a value, as a share of the mask's peak
_PATCH = np.ones((5, 5), np.uint8)


def read_mask(path: Path) -> Mask:
    """True on the lesion. Values that could mean several classes raise `MediaError`."""
    image = open_image(Path(path))
    channels = _channels(image)
    level = np.maximum.reduce(channels)
    peak = level.max()
    mask: Mask = level > peak / 2
    if peak == 0:
        return mask
    if image.format == "JPEG" and peak < 32:
        raise MediaError(f"{path} has values up to {peak}, which JPEG blurs. Save it as PNG.")
    if len(channels) == 1 and np.array_equal(level > 0, level == peak):
        return mask
    classes = _classes(channels, level)
    if len(classes) > 1:
        values = ", ".join(str(value[0] if len(value) == 1 else value) for value in classes[:4])
        raise MediaError(
            f"{path} has the values {values}, which could mean several classes. "
            "Save it with 0 for the background and one value for the lesion."
        )
    return mask


def _channels(image: Image.Image) -> list[NDArray[Any]]:
    """The mask's values: one plane, or three if it is in colour."""
    if image.mode.startswith(("I", "F")):
        return [np.asarray(image, np.float32)]
    if image.mode in ("1", "L"):
        return [np.asarray(image.convert("L"))]
    *colour, alpha = cv2.split(np.asarray(image.convert("RGBA")))
    if alpha.min() < alpha.max():  # painted on a transparent layer
        painted = alpha > alpha.max() / 2
        colour = [plane * painted for plane in colour]
        if not np.any(colour):
            return [alpha]
    elif image.mode == "P" and np.maximum.reduce(colour).all():
        indices = np.asarray(image)
        if 0 < np.count_nonzero(indices) < indices.size:  # no black: the index is the class
            return [indices]
    if np.array_equal(colour[0], colour[1]) and np.array_equal(colour[0], colour[2]):
        return colour[:1]
    return colour


def _classes(channels: list[NDArray[Any]], level: NDArray[Any]) -> list[tuple[int, ...]]:
    """The values, other than the background's, that are more than soft edges and JPEG's noise."""
    peak = float(level.max())
    tolerance = peak * _RINGING if peak >= 32 else 0
    if tolerance or peak == 1:
        spread = [cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _PATCH) for plane in channels]
        solid = np.maximum.reduce(spread) == 0
    else:  # small whole numbers are class ids, however thin their regions
        solid = np.ones(level.shape, bool)
    noisy = np.any((level < peak) & (level >= peak - tolerance))
    solid &= level > (tolerance if noisy or level.min() > 0 else 0)
    solid.flat[level.argmax()] |= not noisy and len(channels) == 1
    values = np.stack([plane[solid] for plane in channels], axis=1).astype(np.float32)
    classes = []
    while len(values):
        classes.append(tuple(round(value) for value in values[0].tolist()))
        values = values[np.abs(values - values[0]).max(axis=1) > tolerance]
    return sorted(classes)
