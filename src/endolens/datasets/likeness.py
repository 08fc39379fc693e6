"""Telling a copy of a picture from a picture that only looks similar.

Frames from one endoscope share their border, side panel and colour, which is all that a perceptual
hash sees. Here the fine detail must agree in every part of the picture.
"""

import struct
import zlib
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.frames import Map, Pixels, Size

SIDE = 64
_TILES = 8
_DARK = 20  # grey levels under this are border, not tissue
_NOISE = 4.0  # the squared grey levels that recompression may add to a thumbnail
_MISMATCH = 0.25  # 0 for a copy, 1 for unrelated detail; a video's next frame is mostly over 0.3
_NEARBY = np.ones((5, 5), np.uint8)
_TINY = 48  # a picture with a shorter side has no fine detail
_WAVES = np.cos(np.outer(np.arange(2, 10), np.arange(32) + 0.5) * np.pi / 32).astype(np.float32)

TURNS = [(swap, down, across) for swap in (0, 1) for down in (1, -1) for across in (1, -1)]
"""The eight flips and quarter turns: whether to transpose, then the direction of each axis."""


@dataclass(frozen=True, slots=True)
class Thumbnail:
    """All that is kept of a picture, in 5 kB."""

    size_hw: Size
    grey: NDArray[np.uint8]
    colour: Pixels
    spectrum: Map

    @property
    def key(self) -> bytes:
        """Equal for identical pictures."""
        sums = zlib.crc32(self.grey.data), zlib.crc32(self.colour.data)
        return struct.pack("4I", *self.size_hw, *sums)

    @property
    def blank(self) -> bool:
        """One flat colour, which two patients can share without either being a copy."""
        darkest, brightest, _, _ = cv2.minMaxLoc(self.grey)
        return brightest - darkest < 4


def thumbnail(rgb: Pixels) -> Thumbnail:
    # Halving has a fast path, and is several times quicker than one area resize.
    side = SIDE * (4 if max(rgb.shape) > 6 * SIDE else 2)
    small = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_LINEAR)
    while len(small) > SIDE:
        small = _halve(small)
    grey = np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), np.uint8)
    return Thumbnail(rgb.shape[:2], grey, _halve(_halve(small)), _spectrum(grey))


def _halve(picture: cv2.typing.MatLike) -> Pixels:
    half = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(half, np.uint8)


def _spectrum(grey: NDArray[np.uint8]) -> Map:
    """A unit 8 x 8 cosine transform of the detail. A flip changes only its signs."""
    detail = _detail(_halve(grey))
    # Limited, so that the border's edge counts no more than a fold of mucosa.
    waves = _WAVES @ (detail / (np.abs(detail) + 8)) @ _WAVES.T
    return np.asarray(waves / (np.sqrt((waves * waves).sum()) + np.float32(1e-6)))


def _detail(grey: NDArray[np.uint8]) -> Map:
    values = grey.astype(np.float32)
    return np.asarray(values - cv2.blur(values, (5, 5)), np.float32)


def _tiles(values: Map) -> Map:
    means = cv2.resize(values, (_TILES, _TILES), interpolation=cv2.INTER_AREA)
    return np.asarray(means, np.float32)


def _turned(picture: NDArray[np.uint8], turn: int) -> NDArray[np.uint8]:
    swap, down, across = TURNS[turn]
    return np.ascontiguousarray((picture.swapaxes(0, 1) if swap else picture)[::down, ::across])


def is_copy(a: Thumbnail, b: Thumbnail, turn: int) -> bool:
    """Whether `b`, after the turn, is `a` up to resizing and recompression."""
    colour = _turned(b.colour, turn)
    tints = cv2.absdiff(a.colour, colour)
    tint = tints.max()
    # Beside the border, a shift of one pixel changes a cell's colour a lot.
    inside = cv2.erode(cv2.cvtColor(cv2.max(a.colour, colour), cv2.COLOR_RGB2GRAY), _NEARBY[:3, :3])
    if tint > 80 or tints[inside >= _DARK].max(initial=0) > 40:
        return False
    grey = _turned(b.grey, turn)
    if min(a.size_hw + b.size_hw) < _TINY:
        return bool(tint <= 4 and cv2.absdiff(a.grey, grey).max() <= 8)

    first, second = _detail(a.grey), _detail(grey)
    energy = _tiles(first * first + second * second)
    mismatch = _tiles((first - second) ** 2) / (energy + _NOISE)
    shade = cv2.erode(grey, _NEARBY)  # without captions and highlights
    tissue = _tiles((shade < _DARK).astype(np.float32)) == 0
    evidence = mismatch[tissue & (energy > 2 * _NOISE)]
    if len(evidence) and evidence.mean() > _MISMATCH:
        return False
    if len(evidence) >= 12:
        return True
    # Little detail, which may be only a caption: the shading must be distinctive, and the same.
    shading = _tiles(shade.astype(np.float32))[tissue]
    return bool(len(shading) and np.ptp(shading) >= 24 and tint <= 10)
