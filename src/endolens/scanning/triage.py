"""Collapsing near-identical neighbours, for studies in which one frame can be the whole lesion."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from endolens.core.frames import Pixels, box_iou
from endolens.core.predictions import Detection, Prediction
from endolens.media.pictures import resize
from endolens.scanning.tracks import Moment, Track

SIDE = 16
# Differences in grey levels. Most consecutive capsule frames of one lesion are under the first,
# and frames of unrelated lesions are almost never.
SAME_SCENE = 48
UNCHANGED = 20
RETURN_FRAMES = 8  # a capsule rocks back and forth: a scene may come back after this many frames

_ONE_CELL = np.ones((3, 3), np.uint8)
_OFFSETS = np.arange(SIDE) - (SIDE - 1) / 2
_DISC = (np.hypot(_OFFSETS, _OFFSETS[:, None]) < 0.44 * SIDE).view(np.uint8)  # clear of the border


def sketch(view: Pixels) -> bytes:
    """The colours of a frame on a coarse grid."""
    return resize(resize(view, (SIDE * 4, SIDE * 4)), (SIDE, SIDE)).tobytes()


def difference(first: bytes, second: bytes) -> int:
    """The most by which a cell of one sketch lies outside the colours around it in the other.

    A small shift scores low. One small new spot scores high, which an average would not.
    """
    a, b = (np.frombuffer(one, np.uint8).reshape(SIDE, SIDE, 3) for one in (first, second))
    return max(_excess(a, b), _excess(b, a))


def _excess(a: Pixels, b: Pixels) -> int:
    above = cv2.subtract(a, cv2.dilate(b, _ONE_CELL))
    below = cv2.subtract(cv2.erode(b, _ONE_CELL), a)
    return int(cv2.norm(cv2.max(above, below), cv2.NORM_INF, _DISC))


@dataclass(slots=True)
class _Group:
    track: Track
    sketch: bytes  # of its last frame if it is flagged, and else of its best
    seen: int  # the last frame that showed its scene


@dataclass(slots=True)
class Triage:
    """Groups flagged frames. With `spares` it also groups the others, for `--top` to draw on."""

    spares: bool
    groups: list[_Group] = field(default_factory=list)

    @property
    def tracks(self) -> list[Track]:
        return [group.track for group in self.groups]

    def update(self, now: Moment, prediction: Prediction) -> list[Track]:
        """Take the next frame, and return the tracks that have ended."""
        ended = [group.track for group in self.groups if now.index - group.seen > RETURN_FRAMES]
        self.groups = [group for group in self.groups if now.index - group.seen <= RETURN_FRAMES]
        if self.groups or self.spares or prediction.flagged:
            scene = sketch(prediction.view)
            alike = [g for g in self.groups if difference(g.sketch, scene) <= SAME_SCENE]
            for rank, detection in enumerate(prediction.detections):
                self._add_flagged(now, detection, rank, scene, alike)
            if not prediction.flagged:
                self._add_unflagged(now, prediction.best, scene, alike)
        return ended

    def close(self) -> list[Track]:
        ended, self.groups = self.tracks, []
        return ended

    def _add_flagged(
        self, now: Moment, detection: Detection, rank: int, scene: bytes, alike: list[_Group]
    ) -> None:
        self.groups = [group for group in self.groups if group.track.flagged or group not in alike]
        for group in reversed(alike):
            track = group.track
            if (
                track.flagged
                and track.latest.label == detection.label
                and box_iou(track.latest.box_xyxy, detection.box_xyxy) > 0
            ):
                track.extend(now, detection, is_best=detection.score > track.score)
                group.sketch, group.seen = scene, now.index
                return
        self.groups.append(
            _Group(Track.start(now, detection, rank, flagged=True), scene, now.index)
        )

    def _add_unflagged(
        self, now: Moment, detection: Detection, scene: bytes, alike: list[_Group]
    ) -> None:
        for group in alike:
            # A score that hovers around the threshold does not split a finding.
            if not group.track.flagged or difference(group.sketch, scene) <= UNCHANGED:
                group.seen = now.index
        if not alike and self.spares:
            track = Track.start(now, detection, 0, flagged=False)
            self.groups.append(_Group(track, scene, now.index))
        elif alike and not any(group.track.flagged for group in alike):
            group = alike[-1]
            is_best = detection.score > group.track.score
            group.track.extend(now, detection, is_best=is_best)
            if is_best:
                group.sketch = scene
