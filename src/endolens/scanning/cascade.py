"""Holding a few frames of each open track, for a second model to check when the track ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from endolens.core.findings import Check
from endolens.core.frames import Box, Frame, Picture, Pixels, Size
from endolens.core.predictions import Detection, Prediction
from endolens.runtime.model import preprocess
from endolens.scanning.checker import Checker, Opinion, combine
from endolens.scanning.tracker import NOMINAL_FRAME_S, merit
from endolens.scanning.tracks import Moment, Track

# A track is cut into parts, of which the last has no end, and each offers its best frame.
PART_S = 2.0
PARTS = 3


@dataclass(frozen=True, slots=True)
class Look:
    """A track's detection in one frame, with the frame's other detections."""

    moment: Moment
    detection: Detection
    others: tuple[Detection, ...]


@dataclass(slots=True)
class Waiting:
    """What a checkpoint keeps of a cascade."""

    looks: dict[str, dict[int, Look]] = field(default_factory=dict)  # by track, and then by part
    views: dict[int, bytes] = field(default_factory=dict)  # by frame, as the checker sees them


@dataclass(frozen=True, slots=True)
class _Viewed:
    """A picture of which only the checker's view is left."""

    size_hw: Size
    pixels: bytes

    def view(self, box_xyxy: Box, size_hw: Size) -> Pixels:
        return np.frombuffer(self.pixels, np.uint8).reshape(*size_hw, 3).copy()


class Cascade:
    """Checks the findings of one scan. It holds at most `PARTS` frames for each open track."""

    def __init__(self, checker: Checker, saved: Waiting) -> None:
        self._checker = checker
        self._looks = saved.looks
        self._frames: dict[int, Frame] = {}
        self._said: tuple[int, Prediction] | None = None  # findings of one frame share a run
        for now in self._moments():
            picture = cast("Picture", _Viewed(now.size_hw, saved.views[now.index]))
            self._frames[now.index] = Frame(now.index, "", None, picture, now.field_xyxy)

    def add(self, frame: Frame, prediction: Prediction, tracks: Sequence[Track]) -> None:
        """Take the next frame, and let go of those that none of `tracks` can want."""
        self._looks = {track.key: self._looks.get(track.key, {}) for track in tracks}
        for track in tracks:
            if prediction.flagged and track.last.index == frame.index:
                others = tuple(one for one in prediction.detections if one is not track.latest)
                self._offer(track, Look(track.last, track.latest, others))
        held = self._frames | {frame.index: frame}
        self._frames = {moment.index: held[moment.index] for moment in self._moments()}

    def waiting(self) -> Waiting:
        """All that is held, so that a resumed scan needs no earlier frame."""
        views = {
            n: preprocess(one, self._checker.size).tobytes() for n, one in self._frames.items()
        }
        return Waiting(self._looks, views)

    def check(self, track: Track) -> Track:
        """An ended track with the checker's verdict, the combined score and the outline to show.

        The best frame comes first. The others are read only while the checker has doubts.
        """
        looks = sorted(self._looks[track.key].values(), key=lambda one: one.moment != track.best)
        opinions: dict[int, Opinion] = {}
        for look in looks:
            opinion = opinions[look.moment.index] = self._judge(look)
            if opinion.agrees:
                break
        outlined = opinions[track.best.index].detection
        verdict = Check(
            read_score=round(track.score, 6),
            check_score=round(max(one.score for one in opinions.values()), 6),
            doubted=not opinion.agrees,
            frames=tuple(opinions),
            outlined=outlined is not None,
        )
        score = combine(verdict.read_score, verdict.check_score)
        return replace(track, score=score, shown=outlined or track.shown, check=verdict)

    def _offer(self, track: Track, look: Look) -> None:
        first, now = track.first, look.moment
        elapsed_s = (now.index - first.index) * NOMINAL_FRAME_S
        if first.time_s is not None and now.time_s is not None:
            elapsed_s = abs(now.time_s - first.time_s)
        looks, part = self._looks[track.key], min(int(elapsed_s / PART_S), PARTS - 1)
        if part not in looks or _rank(track, look) > _rank(track, looks[part]):
            looks[part] = look

    def _judge(self, look: Look) -> Opinion:
        index = look.moment.index
        if self._said is None or self._said[0] != index:
            self._said = index, self._checker.predict(self._frames[index])
        return self._checker.judge(self._said[1], look.detection, look.others)

    def _moments(self) -> list[Moment]:
        return [look.moment for looks in self._looks.values() for look in looks.values()]


def _rank(track: Track, look: Look) -> tuple[object, ...]:
    return look.moment == track.best, merit(look.moment, look.detection)
