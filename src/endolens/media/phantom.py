"""Synthetic colonoscopy with known polyps, for demonstrations and tests. Never for training."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import av
import cv2
import numpy as np

from endolens.core.files import replacing
from endolens.core.frames import Box, Mask, Pixels, Size
from endolens.media.colon import POLYPS, SIDE, draw_scene

SIZE_HW = (480, 640)
NOTICE = "Synthetic clip drawn by endolens. It shows no patient."


@dataclass(frozen=True)
class Truth:
    """What a clip shows."""

    frames: int
    fps: int
    size_hw: Size
    seed: int
    polyps: tuple[range, ...]  # the frames in which each polyp is in view

    @property
    def field_xyxy(self) -> Box:
        return _field(self.size_hw)

    @property
    def boxes(self) -> list[dict[int, Box]]:
        """For each polyp, its box in each frame that shows it."""
        return [
            {frame: self.box(frame, polyp) for frame in frames if frame < self.frames}
            for polyp, frames in enumerate(self.polyps)
        ]

    def shown(self, frame: int) -> tuple[int, ...]:
        return tuple(polyp for polyp, frames in enumerate(self.polyps) if frame in frames)

    def mask(self, frame: int) -> Mask:
        return _mask(frame / self.fps, self.shown(frame), self.size_hw, self.seed)

    def box(self, frame: int, polyp: int = 0) -> Box:
        mask = _mask(frame / self.fps, (polyp,), self.size_hw, self.seed)
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return left, top, left + width, top + height


def render(
    time_s: float = 0.0, *, polyps: int = 1, size_hw: Size = SIZE_HW, seed: int = 0
) -> tuple[Pixels, Mask]:
    """One frame with no, one or two polyps, and their mask."""
    _check(polyps)
    shown = tuple(range(polyps))
    return _picture(time_s, shown, size_hw, seed), _mask(time_s, shown, size_hw, seed)


def write_clip(
    path: Path,
    *,
    frames: int = 150,
    polyps: Sequence[range] = (range(50, 110),),
    size_hw: Size = SIZE_HW,
    fps: int = 25,
    seed: int = 0,
) -> Truth:
    """Write an H.264 clip of even size in which each polyp shows during its range of frames."""
    _check(len(polyps))
    truth = Truth(frames, fps, size_hw, seed, tuple(polyps))
    with replacing(Path(path)) as partial, av.open(f"file:{partial}", "w") as container:
        container.metadata["comment"] = NOTICE
        options = {"crf": "18", "preset": "superfast", "g": str(fps)}
        stream = container.add_stream("libx264", fps, options)
        codec = stream.codec_context
        codec.height, codec.width = size_hw
        codec.thread_count = 1  # so that the same clip has the same bytes anywhere
        codec.colorspace = 6  # BT.601, as the conversion below
        for index in range(frames):
            rgb = _picture(index / fps, truth.shown(index), size_hw, seed)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode())
    return truth


def _check(polyps: int) -> None:
    if polyps > len(POLYPS):
        raise ValueError(f"The phantom has at most {len(POLYPS)} polyps, not {polyps}.")


def _field(size_hw: Size) -> Box:
    height, width = size_hw
    margin = height // 40
    left = max(width - margin - round(1.1 * height), margin)
    return left, margin, width - margin, height - margin


def _camera(time_s: float, size_hw: Size, seed: int) -> cv2.typing.MatLike:
    """The map from scene to frame, for a hand that drifts, turns and pushes."""
    left, top, right, bottom = _field(size_hw)
    x, y, turn, push = np.sin(time_s * np.array([1.3, 0.9, 0.7, 1.1]) + seed + np.arange(4))
    zoom = max(right - left, bottom - top) / SIDE * (1.33 + 0.06 * push)
    centre = SIDE * (0.5 + 0.035 * x), SIDE * (0.5 + 0.035 * y)
    matrix = cv2.getRotationMatrix2D(centre, 9 * turn, zoom)
    matrix[:, 2] += np.array([left + right, top + bottom]) / 2 - centre
    return matrix


@lru_cache(maxsize=4)
def _optics(size_hw: Size) -> tuple[Pixels, Pixels]:
    """The light within the octagon, from 0 to 255, and the label in the border."""
    left, top, right, bottom = _field(size_hw)
    y, x = np.ogrid[: size_hw[0], : size_hw[1]]
    across = np.abs(2 * x + 1 - left - right) / (right - left)
    down = np.abs(2 * y + 1 - top - bottom) / (bottom - top)
    inside = (across < 1) & (down < 1) & (across + down < 1.62)
    light = (255 * inside * (1 - 0.16 * (across**2 + down**2))).astype(np.uint8)
    label = np.zeros((*size_hw, 3), np.uint8)
    at, scale = (top // 2, size_hw[0] // 14), size_hw[0] / 1100
    cv2.putText(label, "SYNTHETIC", at, cv2.FONT_HERSHEY_SIMPLEX, scale, (220, 220, 220))
    return np.dstack([light] * 3), label


def _picture(time_s: float, shown: tuple[int, ...], size_hw: Size, seed: int) -> Pixels:
    scene, camera = draw_scene(seed, shown), _camera(time_s, size_hw, seed)
    seen = cv2.warpAffine(scene.rgb, camera, size_hw[::-1], borderMode=cv2.BORDER_REFLECT)
    light, label = _optics(size_hw)
    return np.asarray(cv2.add(cv2.multiply(seen, light, scale=1 / 255), label))


def _mask(time_s: float, shown: tuple[int, ...], size_hw: Size, seed: int) -> Mask:
    scene, camera = draw_scene(seed, shown), _camera(time_s, size_hw, seed)
    labels = cv2.warpAffine(scene.labels, camera, size_hw[::-1], flags=cv2.INTER_NEAREST)
    return np.asarray(labels > 0)
