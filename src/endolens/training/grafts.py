"""Augmentation that grafts one piece of mucosa onto another."""

import math

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.random import Generator

from endolens.core.frames import Map, Pixels
from endolens.media.pictures import resize
from endolens.training.examples import Example


def paste(host: Example, donor: Example, rng: Generator) -> Example:
    """Blend the donor's lesion into the host, often smaller, so that it is seen in another patient.

    A donor without a lesion gives a patch of mucosa, so that the seam tells nothing.
    """
    size = len(host.view)
    region = donor.truth.copy()
    if not region.any():
        centre, axes = rng.uniform(0.3, 0.7, 2) * size, rng.uniform(0.15, 0.8, 2) * size
        cv2.ellipse(region, (centre.tolist(), axes.tolist(), 0), (255,), cv2.FILLED)
    x, y, width, height = cv2.boundingRect(region)
    scale = min(1, rng.uniform(0.15, 0.8) * size / max(width, height))
    shift = rng.uniform(0.25, 0.75, 2) * size - scale * np.array([x + width / 2, y + height / 2])
    matrix = np.column_stack([scale * np.eye(2), shift])
    view = cv2.warpAffine(donor.view, matrix, (size, size), borderMode=cv2.BORDER_REFLECT)
    region, truth = (
        np.asarray(cv2.warpAffine(plane, matrix, (size, size), flags=cv2.INTER_NEAREST), np.uint8)
        for plane in (region, donor.truth)
    )
    feather = 1 + int(0.2 * scale * min(width, height))
    weight = cv2.blur((region > 0).astype(np.float32), (feather, feather))
    blended = cv2.blendLinear(view, host.view, weight, 1 - weight)
    return Example(np.asarray(blended), np.where(region > 0, truth, host.truth))


def erase(example: Example, rng: Generator) -> Example:
    """Half of the time, cover the lesion with mucosa from the same frame.

    That makes a whole healthy frame, with its folds and lumen, of which data sets hold few. The
    other half of the time the patch lands beside the lesion, so that its seam tells nothing.
    """
    view, truth = example
    margin = len(view) // 24
    patch = np.asarray(cv2.dilate((truth > 0).view(np.uint8), np.ones((4 * margin + 1,) * 2)))
    x, y, width, height = cv2.boundingRect(patch)
    if not 0 < width * height < truth.size / 4:
        return example
    places = _free_places(example, height, width, rng)
    if len(places) < 2:
        return example
    lesion = np.s_[y : y + height, x : x + width]
    target = lesion if rng.random() < 0.5 else places[1]
    shape = np.asarray(cv2.erode(np.pad(patch[lesion], 1), np.ones((2 * margin + 1,) * 2)))
    weight = cv2.blur(shape[1:-1, 1:-1].astype(np.float32), (2 * margin + 1,) * 2)
    if target is lesion:
        weight = np.maximum(weight, cv2.blur((truth[lesion] > 0).astype(np.float32), (3, 3)))
    view, truth = view.copy(), truth.copy()
    view[target], truth[target] = _grafted(view[places[0]], view[target], weight), 0
    return Example(view, truth)


def transplant(host: Example, donor: Example, rng: Generator) -> Example:
    """Set the donor's lesion into the host, small and in the host's light, as a far one looks.

    Data sets hold few of those. A third of the time the patch is the donor's healthy mucosa, in
    the same shape, so that its seam tells nothing.
    """
    x, y, width, height = cv2.boundingRect(donor.truth)
    margin = max(width, height) // 4 + 2
    source = np.s_[y - margin : y + height + margin, x - margin : x + width + margin]
    outline = donor.truth[source]
    if not width or outline.shape != (height + 2 * margin, width + 2 * margin):
        return host  # no lesion, or one that the frame cuts off
    side = len(host.view) * math.exp(rng.uniform(math.log(0.08), math.log(0.4)))
    scale = min(1, side / max(outline.shape))
    size_hw = (max(8, int(scale * len(outline))), max(8, int(scale * outline.shape[1])))
    healthy = _free_places(donor, *size_hw, rng) if rng.random() < 1 / 3 else []
    places = _free_places(host, *size_hw, rng)
    if not places:
        return host
    outline = resize(outline, size_hw)
    rim = np.ones((max(size_hw) // 14 * 2 + 1,) * 2)
    weight = cv2.blur(cv2.dilate(outline, rim).astype(np.float32) / 255, rim.shape)
    patch = donor.view[healthy[0]] if healthy else resize(donor.view[source], size_hw)
    view, truth = host.view.copy(), host.truth.copy()
    view[places[0]] = _grafted(patch, view[places[0]], weight)
    truth[places[0]] = 0 if healthy else outline
    return Example(view, truth)


def _grafted(patch: Pixels, site: Pixels, weight: MatLike) -> MatLike:
    """The site under the patch, which takes on the light around it."""
    lit = patch.astype(np.float32) * _shading(site, weight) / _shading(patch, weight)
    return cv2.blendLinear(cv2.convertScaleAbs(lit), site, weight, 1 - weight)


def _free_places(
    example: Example, height: int, width: int, rng: Generator
) -> list[tuple[slice, slice]]:
    """Random windows of this size that hold no lesion and next to no border."""
    corners = rng.integers(0, np.subtract(example.truth.shape, (height, width)) + 1, (24, 2))
    windows = (np.s_[y : y + height, x : x + width] for y, x in corners)
    return [
        window
        for window in windows
        if not example.truth[window].any() and (example.view[window][..., 0] < 30).mean() < 0.02
    ]


def _shading(view: Pixels, covered: MatLike) -> Map:
    """The light around a patch, continued smoothly across it."""
    cells = cv2.resize(view, (8, 8), interpolation=cv2.INTER_AREA).astype(np.float32)
    known = (1.001 - cv2.resize(covered, (8, 8), interpolation=cv2.INTER_AREA)) ** 4
    spread = cv2.GaussianBlur(cells * known[..., None], (9, 9), 1.2)
    smooth = np.asarray(spread / cv2.GaussianBlur(known, (9, 9), 1.2)[..., None], np.float32)
    return np.asarray(cv2.resize(smooth, view.shape[1::-1]) + 4, np.float32)
