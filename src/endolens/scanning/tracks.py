"""What the ways of linking detections into findings have in common."""

from dataclasses import dataclass, field

from endolens.core.findings import Check, Finding, Neighbour
from endolens.core.frames import Box, Size
from endolens.core.predictions import Detection


@dataclass(frozen=True, slots=True)
class Moment:
    """A frame without its pixels."""

    index: int
    name: str
    time_s: float | None
    size_hw: Size
    field_xyxy: Box
    assessable: bool


@dataclass(slots=True)
class Track:
    """The detections of one lesion so far."""

    key: str  # unique within a scan
    flagged: bool
    score: float  # the highest so far
    first: Moment
    last: Moment
    latest: Detection
    best: Moment
    shown: Detection  # the detection in the best frame
    neighbours: list[int] = field(default_factory=list)
    check: Check | None = None  # once it has ended, if a second model looked at it

    @classmethod
    def start(cls, now: Moment, detection: Detection, rank: int, *, flagged: bool) -> "Track":
        """Begin with the frame's detection of that rank."""
        key = f"{now.index}.{rank}"
        return cls(key, flagged, detection.score, now, now, detection, now, detection)

    def extend(self, now: Moment, detection: Detection, *, is_best: bool) -> None:
        self.last, self.latest = now, detection
        self.score = max(self.score, detection.score)
        if is_best:
            self.best, self.shown = now, detection

    def finding(self, picture: str, heat: str, neighbours: tuple[Neighbour, ...]) -> Finding:
        return Finding(
            id=self.key,
            label=self.shown.label,
            score=round(self.score, 6),
            first_frame=self.first.index,
            last_frame=self.last.index,
            best_frame=self.best.index,
            start_s=self.first.time_s,
            end_s=self.last.time_s,
            best_s=self.best.time_s,
            box_xyxy=self.shown.box_xyxy,
            outline=self.shown.outline,
            name=self.best.name,
            flagged=self.flagged,
            size_hw=self.best.size_hw,
            field_xyxy=self.best.field_xyxy,
            picture=picture,
            heat=heat,
            neighbours=neighbours,
            check=self.check,
        )
