"""Following a segmenter's detections through a video, so that one polyp is one finding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from endolens.core.frames import Box, box_area
from endolens.core.predictions import Detection
from endolens.scanning.tracks import Moment, Track

CONFIRM_S = 0.15  # anything on screen for less than this is a flicker
FLICKER_GAP_S = 0.25  # how long an unconfirmed detection waits for its next one
DROPOUT_S = 1.0  # how long a confirmed one does
SHORT_INPUT_S = 0.35  # an input as short as this cannot tell a flicker from a lesion
NOMINAL_FRAME_S = 1 / 25  # where there is no true time

# How far a lesion may move beyond its own radius, in widths of the field of view.
JITTER = 0.1
SPEED_PER_S = 2.0
FARTHEST = 0.3
TOUCHING = 0.03


@dataclass(slots=True)
class _Followed:
    track: Track
    box: Box  # of all its pieces, when it was last seen
    seen_at_s: float
    visible_s: float = 0.0
    velocity: tuple[float, float] = (0.0, 0.0)  # pixels a second

    @property
    def confirmed(self) -> bool:
        return self.visible_s >= CONFIRM_S


@dataclass(slots=True)
class Tracker:
    """Links detections by place and time. A track that ends as a flicker is not `flagged`."""

    followed: list[_Followed] = field(default_factory=list)
    previous: Moment | None = None
    clock_s: float = 0.0  # runs forwards, whatever the timestamps do
    frame_s: float = NOMINAL_FRAME_S

    @property
    def tracks(self) -> list[Track]:
        return [one.track for one in self.followed]

    def update(self, now: Moment, detections: Sequence[Detection]) -> list[Track]:
        """Take the next frame, and return the tracks that have ended."""
        self._advance(now)
        ended = []
        if self.clock_s > SHORT_INPUT_S:
            for one in list(self.followed):
                if self.clock_s - one.seen_at_s > (DROPOUT_S if one.confirmed else FLICKER_GAP_S):
                    self.followed.remove(one)
                    ended.append(one.track)
        if detections:
            self._match(now, detections)
        return ended

    def close(self) -> list[Track]:
        """End every track. What is in view at the very end is not known to be a flicker."""
        for one in self.followed:
            if self.clock_s <= SHORT_INPUT_S or one.track.last == self.previous:
                one.track.flagged = True
        ended, self.followed = self.tracks, []
        return ended

    def _advance(self, now: Moment) -> None:
        before, self.previous = self.previous, now
        if before is None:
            return
        frames = now.index - before.index
        if now.time_s is not None and before.time_s is not None and now.time_s > before.time_s:
            self.frame_s = (now.time_s - before.time_s) / frames
        for one in self.followed:
            if one.track.last.index == before.index:
                one.visible_s += self.frame_s * frames
                one.track.flagged = one.confirmed
        self.clock_s += self.frame_s * frames

    def _match(self, now: Moment, detections: Sequence[Detection]) -> None:
        left, top, right, bottom = now.field_xyxy
        width = max(right - left, bottom - top)
        pairs = sorted(
            (cost, place, rank)
            for place, one in enumerate(self.followed)
            for rank, detection in enumerate(detections)
            if (cost := self._cost(one, detection, width)) is not None
        )
        matched: dict[int, int] = {}
        for _, place, rank in pairs:
            if place not in matched and rank not in matched.values():
                matched[place] = rank
        boxes = {place: detections[rank].box_xyxy for place, rank in matched.items()}
        for rank, detection in enumerate(detections):
            if rank in matched.values():
                continue
            piece = detection.box_xyxy
            # Glare or an instrument can cut one outline in two.
            for place, box in boxes.items():
                if _holds(self.followed[place].box, piece) and _gap(box, piece) < TOUCHING * width:
                    boxes[place] = _union(box, piece)
                    break
            else:
                track = Track.start(now, detection, rank, flagged=False)
                self.followed.append(_Followed(track, piece, self.clock_s))
        for place, rank in matched.items():
            self._move(self.followed[place], now, detections[rank], boxes[place])

    def _cost(self, one: _Followed, detection: Detection, width: int) -> float | None:
        """How unlikely the detection is to continue the track, or None if it cannot."""
        if detection.label != one.track.latest.label:
            return None
        elapsed_s = self.clock_s - one.seen_at_s
        (x, y), centre = _centre(one.box), _centre(detection.box_xyxy)
        ahead = (x + one.velocity[0] * elapsed_s, y + one.velocity[1] * elapsed_s)
        distance = min(math.dist(centre, (x, y)), math.dist(centre, ahead)) / width
        radius = math.sqrt(max(box_area(one.box), box_area(detection.box_xyxy))) / 2 / width
        if distance > radius + min(JITTER + SPEED_PER_S * elapsed_s, FARTHEST):
            return None
        # A passing speck must not take a detection from the lesion beside it.
        return distance + (0 if one.confirmed else JITTER)

    def _move(self, one: _Followed, now: Moment, detection: Detection, box: Box) -> None:
        elapsed_s = self.clock_s - one.seen_at_s
        (old_x, old_y), (x, y) = _centre(one.box), _centre(box)
        one.velocity = ((x - old_x) / elapsed_s, (y - old_y) / elapsed_s)
        one.box, one.seen_at_s = box, self.clock_s
        is_best = merit(now, detection) > merit(one.track.best, one.track.shown)
        one.track.extend(now, detection, is_best=is_best)


def merit(moment: Moment, detection: Detection) -> tuple[bool, float, int]:
    """A clear picture first. Among near-equal scores, the closest look."""
    return moment.assessable, round(detection.score, 2), box_area(detection.box_xyxy)


def _centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def _holds(outer: Box, inner: Box) -> bool:
    x, y = _centre(inner)
    return outer[0] <= x <= outer[2] and outer[1] <= y <= outer[3]


def _gap(a: Box, b: Box) -> int:
    return max(a[0] - b[2], b[0] - a[2], a[1] - b[3], b[1] - a[3])


def _union(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
