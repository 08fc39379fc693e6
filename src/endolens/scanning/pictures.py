"""The pictures of findings: the field of view only, in files of a bounded size."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from endolens.core.findings import Finding, Neighbour
from endolens.core.frames import Box, Frame, Pixels, Size
from endolens.core.predictions import Prediction
from endolens.media.pictures import resize
from endolens.scanning.tracks import Track

PICTURES = "pictures"
NEIGHBOURS = 2  # on each side of the best frame

# The longest side in pixels, and the most bytes: 76 kB for a finding.
BEST = (640, 48_000)
HEAT = (128, 4_000)
SMALL = (192, 6_000)

_GRID = 96
_LIT = 20
_CIRCLE = cv2.circle(
    np.zeros((_GRID, _GRID), np.uint8), (_GRID // 2, _GRID // 2), _GRID // 2, 1, -1
)
_LETTER = np.ones((7, 7), np.uint8)


def hide_corners(view: Pixels) -> Pixels:
    """Black out what is printed in the dark corners around a round or octagonal field of view."""
    mask = spread(shown_cells(cells(view)), view.shape[:2])
    return np.asarray(cv2.copyTo(view, mask, np.zeros_like(view)), np.uint8)


def cells(view: Pixels) -> Pixels:
    """Single pixels of a view or of one of its planes. An average would make text look solid."""
    return np.asarray(cv2.resize(view, (_GRID, _GRID), interpolation=cv2.INTER_NEAREST_EXACT))


def shown_cells(rgb: Pixels) -> Pixels:
    """255 for those of a view's `cells` that are not in a dark corner."""
    red, green, blue = cv2.split(rgb)
    lit = (cv2.max(cv2.max(red, green), blue) > _LIT).view(np.uint8)
    solid = cv2.morphologyEx(lit, cv2.MORPH_OPEN, _LETTER)
    regions, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    body = [region for region in regions if cv2.contourArea(region) > 0.05 * _GRID**2]
    keep = _CIRCLE.copy()
    if body:
        cv2.fillConvexPoly(keep, cv2.convexHull(np.concatenate(body)), 1)
    return np.asarray(
        cv2.dilate(keep * 255, _LETTER[:3, :3])
    )  # the edge may lie a cell further out


def spread(shown: Pixels, size_hw: Size) -> Pixels:
    """The `shown_cells` as a mask of this size."""
    return (cv2.resize(shown, size_hw[::-1]) > 127).view(np.uint8)


class Gallery:
    """Holds the frames that open tracks may want, and draws one only when it is needed."""

    def __init__(self, folder: Path, recent: list[int], spacing_s: float | None) -> None:
        """Neighbours are `spacing_s` apart: 0 takes every frame, and None takes none."""
        self._folder = folder
        self.recent = recent
        self._spacing_s = spacing_s
        self._best: dict[int, tuple[Frame, Prediction]] = {}
        self._small: dict[int, tuple[Pixels, Box]] = {}
        (folder / PICTURES).mkdir(parents=True, exist_ok=True)

    def add(
        self, frame: Frame, prediction: Prediction, before_s: float | None, tracks: Sequence[Track]
    ) -> None:
        """Take the next frame, and let go of those that none of `tracks` can want."""
        sampled = self._is_sample(before_s, frame.time_s)
        self._best[frame.index] = frame, prediction
        for track in tracks:
            if track.best.index == frame.index:
                track.neighbours = list(self.recent)
            elif sampled and sum(n > track.best.index for n in track.neighbours) < NEIGHBOURS:
                track.neighbours.append(frame.index)
        if sampled:
            self._small[frame.index] = prediction.view, frame.field_xyxy
            self.recent = [*self.recent, frame.index][-NEIGHBOURS:]
        best = {track.best.index for track in tracks}
        small = {index for track in tracks for index in track.neighbours}.union(self.recent)
        self._best = {index: held for index, held in self._best.items() if index in best}
        self._small = {index: held for index, held in self._small.items() if index in small}

    def finding(self, track: Track) -> Finding:
        """Write a track's pictures, and describe it."""
        index = track.best.index
        self._write_best(index)
        for neighbour in track.neighbours:
            self._write_small(neighbour)
        neighbours = tuple(Neighbour(frame=n, picture=_name(n, "-small")) for n in track.neighbours)
        return track.finding(_name(index), _name(index, "-heat"), neighbours)

    def flush(self) -> None:
        """Write all that is held, so that a resumed scan needs no earlier frame."""
        for index in list(self._best):
            self._write_best(index)
        for index in list(self._small):
            self._write_small(index)

    def _is_sample(self, before_s: float | None, now_s: float | None) -> bool:
        if not self._spacing_s or before_s is None or now_s is None:
            return self._spacing_s is not None
        return before_s // self._spacing_s != now_s // self._spacing_s

    def _write_best(self, index: int) -> None:
        if held := self._best.pop(index, None):
            frame, prediction = held
            field = frame.field_xyxy
            view = frame.picture.view(field, fit(field, BEST[0]))
            self._write(_name(index), hide_corners(view), BEST[1])
            heat = cv2.convertScaleAbs(prediction.heat(fit(field, HEAT[0])), alpha=255)
            self._write(_name(index, "-heat"), np.asarray(heat, np.uint8), HEAT[1])

    def _write_small(self, index: int) -> None:
        if held := self._small.pop(index, None):
            view = resize(held[0], fit(held[1], SMALL[0]))
            self._write(_name(index, "-small"), hide_corners(view), SMALL[1])

    def _write(self, name: str, pixels: Pixels, most_bytes: int) -> None:
        bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
        for quality in (85, 70, 50, 30, 15, 5):
            _, encoded = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))
            if encoded.size <= most_bytes:
                break
        (self._folder / name).write_bytes(encoded.tobytes())


def _name(index: int, kind: str = "") -> str:
    return f"{PICTURES}/{index}{kind}.jpg"


def fit(field_xyxy: Box, longest: int) -> Size:
    """The size of a picture of the field of view. It is never enlarged."""
    height, width = field_xyxy[3] - field_xyxy[1], field_xyxy[2] - field_xyxy[0]
    scale = min(1.0, longest / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))
