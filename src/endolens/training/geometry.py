"""Augmentation that moves pixels, and the truth with them."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from endolens.core.frames import Map, Pixels
from endolens.evaluation.crops import lesion_free_square
from endolens.training.examples import Example, Plane
from endolens.training.recipe import Augment

Window = tuple[NDArray[np.float64], NDArray[np.float64]]
"""The part of a picture to show: its centre, and a matrix whose columns are its two sides.
Both are in shares of the picture's side."""


def warp(example: Example, size: int, how: Augment, rng: Generator, *, soft: bool) -> Example:
    """Every change of geometry, in one resampling. `soft` interpolates the truth too."""
    view, truth = example
    if rng.random() < how.hide_border:
        view = hide_border(view)
    centre, sides = _choose_window(truth, how, rng)
    sides = sides * [-1 if rng.random() < p else 1 for p in (how.flip, how.vertical_flip)]
    centre = centre + rng.integers(-how.padding, how.padding + 1, 2) / size
    linear = sides * len(view) / size
    shift = centre * len(view) - 0.5 - linear.sum(1) * (size - 1) / 2
    matrix = np.column_stack([linear, shift])
    mirrored = rng.random() < max(how.hide_border, how.affine / 2)
    outside = cv2.BORDER_REFLECT if mirrored else cv2.BORDER_CONSTANT
    grid = _elastic(matrix, size, rng) if rng.random() < how.elastic else None

    def sample(array: Pixels, interpolation: int, border: int) -> Pixels:
        if grid is not None:
            return np.asarray(cv2.remap(array, *grid, interpolation, borderMode=border))
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(array, matrix, (size, size), None, flags, border))

    if soft:
        truth = sample(truth, cv2.INTER_LINEAR, outside)
    else:  # a mirrored copy would stretch the box
        truth = sample(truth, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    return Example(sample(view, cv2.INTER_LINEAR, outside), truth)


def _choose_window(truth: Plane, how: Augment, rng: Generator) -> Window:
    middle = np.full(2, 0.5)
    draw = rng.random()
    if draw < how.lesion_free_crop:
        square = lesion_free_square(truth > 0, (0, 0, len(truth), len(truth)))
        if square is not None and (room := (square[2] - square[0]) / len(truth)) > 0.3:
            side = room * rng.uniform(0.8, 1)
            corner = np.array(square[:2]) / len(truth) + rng.uniform(0, room - side, 2)
            return corner + side / 2, side * _turn(90 * int(rng.integers(4)))
    elif draw < how.lesion_free_crop + how.lesion_crop and truth.any():
        x, y, width, height = np.array(cv2.boundingRect(truth)) / len(truth)
        side = min(1, max(rng.uniform(0.35, 0.7), 1.1 * width, 1.1 * height))
        centre = np.array([x + width / 2, y + height / 2]) + rng.uniform(-0.3, 0.3, 2) * side
        return centre.clip(side / 2, 1 - side / 2), side * _turn(90 * int(rng.integers(4)))
    if rng.random() < how.affine:
        zoom = math.exp(rng.uniform(*np.log(how.zoom)))
        stretch = math.exp(rng.uniform(-0.12, 0.12))
        sides = _turn(rng.uniform(0, 360)) * [stretch / zoom, 1 / (stretch * zoom)]
        return middle + rng.uniform(-1, 1, 2) * math.log(how.zoom[1] / how.zoom[0]) / 6, sides
    return middle, np.eye(2) * (rng.uniform(0.7, 1) if rng.random() < how.centre_crop else 1)


def _turn(degrees: float) -> NDArray[np.float64]:
    return np.asarray(cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2])


def _elastic(matrix: NDArray[np.float64], size: int, rng: Generator) -> tuple[Map, Map]:
    """Where each pixel comes from: the affine map, bent by a smooth random field."""
    bend = rng.normal(0, 0.02 * size, (6, 6, 2)).astype(np.float32)
    pixels = np.dstack(np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2))
    bent = pixels + cv2.resize(bend, (size, size), interpolation=cv2.INTER_CUBIC)
    x, y = cv2.split(cv2.transform(bent, matrix))
    return np.asarray(x), np.asarray(y)


def hide_border(view: Pixels) -> Pixels:
    """Fill all that is outside the inscribed circle with a mirror image of the inside.

    The shape of the border names the device, and in many data sets the device names the class.
    """
    return np.asarray(cv2.remap(view, *_radial_mirror(len(view)), cv2.INTER_LINEAR))


@cache
def _radial_mirror(size: int) -> tuple[Map, Map]:
    middle = (size - 1) / 2
    y, x = np.indices((size, size), np.float32) - middle
    scale = np.minimum(1, 2 * 0.47 * size / np.hypot(x, y).clip(1) - 1)
    return middle + x * scale, middle + y * scale
