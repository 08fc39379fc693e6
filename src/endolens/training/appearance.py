"""Augmentation that draws on a picture or smears it, as devices and recorders do.

Every class gets every change, so that none of them can become a sign of disease or health.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from endolens.core.frames import Mask, Pixels
from endolens.training.examples import Example
from endolens.training.recipe import Augment


def restyle(example: Example, how: Augment, rng: Generator) -> Example:
    view = example.view
    for name, change in _CHANGES.items():
        if rng.random() < getattr(how, name):
            view = change(view, rng)
    example = Example(view, example.truth)
    if rng.random() < how.border:
        _cover(example, _border(len(view), rng), [int(rng.integers(14))] * 3)
    if rng.random() < how.overlays:
        _overlays(example, rng)
    return example


def _blur(view: Pixels, rng: Generator) -> Pixels:
    """Either out of focus or in motion."""
    if rng.random() < 0.5:
        return np.asarray(cv2.GaussianBlur(view, (0, 0), rng.uniform(0.4, 1.5)))
    streak = np.zeros((9, 9), np.float32)
    x, y = rng.integers(-4, 5, 2).tolist()
    cv2.line(streak, (4 - x, 4 - y), (4 + x, 4 + y), (1,))
    return np.asarray(cv2.filter2D(view, -1, streak / streak.sum()))


def _glare(view: Pixels, rng: Generator) -> Pixels:
    spots = np.zeros_like(view)
    around = rng.uniform(0, len(view), 2)
    for _ in range(rng.integers(2, 14)):
        centre, axes = rng.normal(around, len(view) / 9), rng.exponential(len(view) / 60, 2)
        cv2.ellipse(spots, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), (255,) * 3, -1)
    return np.asarray(cv2.add(view, cv2.blur(spots, (3, 3))))


def _combing(view: Pixels, rng: Generator) -> Pixels:
    view[::2] = np.roll(view[::2], rng.integers(1, 4), 1)
    return view


def _fringes(view: Pixels, rng: Generator) -> Pixels:
    channel = rng.integers(3)
    view[..., channel] = np.roll(view[..., channel], rng.integers(-2, 3, 2), (0, 1))
    return view


_CHANGES: dict[str, Callable[[Pixels, Generator], Pixels]] = {
    "glare": _glare,
    "blur": _blur,
    "combing": _combing,
    "fringes": _fringes,
}


def _border(size: int, rng: Generator) -> Mask:
    """What lies outside a circle, a cut circle or an octagon."""
    x = np.abs(np.linspace(-1, 1, size, dtype=np.float32))
    y = x[:, None]
    if rng.random() < 0.5:
        outside = x * x + y * y > rng.uniform(0.96, 1.25) ** 2
    else:
        outside = x + y > rng.uniform(1.45, 1.85)
    return np.asarray(outside | (np.maximum(x, y) > rng.uniform(0.97, 1.03)))


def _overlays(example: Example, rng: Generator) -> None:
    """Lines of text, and a panel in a corner such as a scope guide's."""
    size = len(example.view)
    if rng.random() < 0.5:
        x, y = rng.integers(0, (size // 3, size)).tolist()
        for line in range(rng.integers(1, 5)):
            text = bytes(rng.integers(47, 91, rng.integers(3, 11), np.uint8)).decode()
            cv2.putText(example.view, text, (x, y + 9 * line), 0, 0.25, (235,) * 3, 1, cv2.LINE_AA)
        return
    panel = np.zeros((size, size), bool)
    panel[: int(size * rng.uniform(0.2, 0.36)), : int(size * rng.uniform(0.08, 0.33))] = True
    colours = [[0, 0, 0], [50, 180, 145], rng.integers(0, 200, 3).tolist()]
    _cover(example, np.rot90(panel, int(rng.integers(4))), colours[rng.integers(3)])


def _cover(example: Example, where: Mask, colour: list[int]) -> None:
    example.view[where] = colour
    example.truth[where] = 0
