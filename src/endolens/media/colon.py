"""A made-up stretch of colon, drawn from noise and geometry. No pixel comes from a patient."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.frames import Pixels

SIDE = 640
"""The scene's width and height in pixels. Positions within it run from -1 to 1."""

POLYPS = ((0.33, 0.24, 0.165), (-0.36, 0.30, 0.145))
"""The x, y and radius of each polyp that the scene can show."""

_LUMEN_XY = (-0.06, -0.24)
_MUCOSA = np.array([0.86, 0.53, 0.41])
_ADENOMA = np.array([0.93, 0.50, 0.39])
_BLOOD = np.array([0.16, 0.50, 0.42])  # how much of each colour a vessel absorbs
_DEPTH = np.array([0.85, 1.08, 1.2])  # light that has bounced off mucosa is redder

Field = NDArray[Any]


@dataclass(frozen=True)
class Scene:
    rgb: Pixels
    labels: NDArray[np.uint8]  # 0 on the wall, and from 1 on each polyp


@lru_cache(maxsize=8)
def draw_scene(seed: int, polyps: tuple[int, ...]) -> Scene:
    """The wall that belongs to a seed, with the chosen ones of `POLYPS` on it."""
    colour = _wall(seed).copy()
    labels = np.zeros((SIDE, SIDE), np.uint8)
    for polyp in polyps:
        labels[_add_polyp(colour, *POLYPS[polyp], np.random.default_rng([seed, polyp]))] = polyp + 1
    soft = cv2.GaussianBlur(colour, (0, 0), 0.7)
    return Scene((soft.clip(0, 1) * 255).round().astype(np.uint8), labels)


def _positions() -> tuple[Field, Field]:
    line = np.linspace(-1, 1, SIDE, dtype=np.float32)
    return line[None, :], line[:, None]


def _noise(rng: np.random.Generator, cells: int) -> Field:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def _step(value: Field, low: float, high: float) -> Field:
    """Rises smoothly from 0 at `low` to 1 at `high`."""
    share = np.clip((value - low) / (high - low), 0, 1)
    return np.asarray(share * share * (3 - 2 * share))


@lru_cache(maxsize=2)
def _wall(seed: int) -> Field:
    rng = np.random.default_rng(seed)
    x, y = _positions()
    x, y = x - _LUMEN_XY[0] + 0.012 * _noise(rng, 7), y - _LUMEN_XY[1] + 0.012 * _noise(rng, 7)
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    light = 0.10 + 0.86 * _step(radius, -0.08, 0.8)
    clear, crests = np.ones_like(light), np.zeros_like(light)
    turn = rng.uniform(0, 2 * np.pi)
    for ring in (0.11, 0.17, 0.25, 0.36, 1.02):  # haustral folds, each a rounded triangle
        phase = rng.uniform(0, 2 * np.pi)
        edge = ring * (1 + 0.06 * np.cos(3 * angle + turn) + 0.05 * np.cos(angle + phase))
        beyond = (radius - edge) / min(ring, 0.5)  # positive on the side that faces the camera
        height = 0.65 + 0.35 * np.sin(2 * angle + phase)
        front = _step(beyond, -0.012, 0.025)
        ridge = front * np.exp(-np.square(beyond / 0.2)) * height
        light *= 1 + 0.2 * ridge - 0.26 * height * (1 - front) * np.exp(-np.abs(beyond) / 0.16)
        clear *= 1 - 0.8 * ridge
        crests += np.exp(-np.square((beyond - 0.07) / 0.025)) * height
    light *= 1 + 0.012 * _noise(rng, 14) + 0.006 * _noise(rng, 70) + 0.006 * _noise(rng, 260)
    blood = _vessels(rng) * clear * _step(radius, 0.1, 0.5) + 0.03 * _noise(rng, 18)
    colour = _MUCOSA * (1 - blood[..., None] * _BLOOD) * light[..., None] ** _DEPTH
    wet = (crests + 0.55 * _step(_noise(rng, 9), 0.8, 1.6)) * _step(radius, 0.15, 0.3)
    glint = _step(wet * (_noise(rng, 130) + 0.6 * _noise(rng, 24)), 1.15, 1.6)[..., None]
    return np.asarray(colour + glint * (1 - colour), np.float32)


def _vessels(rng: np.random.Generator) -> Field:
    """Branching random walks: fine ones near the surface, and blurred ones below them."""
    total = np.zeros((SIDE, SIDE), np.float32)
    for trees, width, blur, strength in ((9, 3, 3.0, 0.3), (26, 2, 1.1, 0.36), (90, 1, 0.9, 0.2)):
        layer = np.zeros((SIDE, SIDE), np.uint8)
        stems = [(rng.uniform(0, SIDE, 2), rng.uniform(0, 7), width) for _ in range(trees)]
        while stems:
            start, heading, thickness = stems.pop()
            headings = heading + np.cumsum(rng.normal(0, 0.3, 22))
            path = start + np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]), 0) * 4
            shade = 255 * (thickness + 1) // (width + 1)
            cv2.polylines(layer, [path.astype(np.int32)], False, shade, thickness, cv2.LINE_AA)
            if thickness > 1:
                for at, turn in ((8, 0.8), (14, -0.8), (21, 0)):
                    stems.append((path[at], headings[at] + turn, thickness - 1))
        total += cv2.GaussianBlur(layer, (0, 0), blur) * np.float32(strength / 255)
    return total


def _add_polyp(
    colour: Field, centre_x: float, centre_y: float, size: float, rng: np.random.Generator
) -> Field:
    """Paint a lobed dome with its shadow, pits and glint. Returns the pixels that it covers."""
    x, y = _positions()
    x, y = (x - centre_x) / size, (y - centre_y) / size * 1.08
    angle, phases = np.arctan2(y, x), rng.uniform(0, 7, 3)
    lobes = sum(0.1 / n * np.cos(n * angle + at) for n, at in zip((2, 3, 5), phases, strict=True))
    radius = np.hypot(x, y) / (1 + lobes)
    shadow = 1 - 0.5 * (1 - _step(np.hypot(x, y + 0.1) / (1 + lobes), 0.8, 1.35))
    colour *= shadow[..., None] ** _DEPTH

    height = np.sqrt(np.clip(1 - radius**2, 0, 1))
    light = (0.6 + 0.45 * height + 0.08 * y.clip(-1, 1)) * (1 + 0.015 * _noise(rng, 45))
    pits = _step(np.abs(_noise(rng, 150)), 0.7, 0.0)
    blood = 0.2 * pits + 0.07 * _noise(rng, 40) + 0.04 * _noise(rng, 100)
    surface = _ADENOMA * (1 - (blood - 0.08)[..., None] * _BLOOD) * light[..., None] ** _DEPTH
    shine = np.exp(-((x + 0.15) ** 2 + 1.6 * (y - 0.1) ** 2) / 0.05)
    glint = _step(shine * (1 + 0.5 * _noise(rng, 190)), 0.6, 0.95)[..., None]
    surface += glint * (1 - surface)
    colour += _step(radius, 1.02, 0.97)[..., None] * (surface - colour)
    return np.asarray(radius < 1)
