"""Choosing how detections become findings: by tracking, by triage, or one by one."""

from dataclasses import dataclass
from typing import Literal

from endolens.core.predictions import Prediction
from endolens.scanning.tracker import Tracker
from endolens.scanning.tracks import Moment, Track
from endolens.scanning.triage import Triage

Method = Literal["track", "triage", "separate"]


@dataclass(slots=True)
class Linker:
    """Turns predictions into tracks. It is plain data, so that a checkpoint can hold it."""

    method: Method
    tracker: Tracker
    triage: Triage

    @classmethod
    def start(cls, method: Method, *, spares: bool) -> "Linker":
        """With `spares`, distinct frames that are not flagged become tracks too."""
        return cls(method, Tracker(), Triage(spares))

    @property
    def tracks(self) -> list[Track]:
        """Those that may still go on."""
        return self.tracker.tracks + self.triage.tracks

    def update(self, now: Moment, prediction: Prediction) -> list[Track]:
        """Take the next frame, and return the tracks that have ended."""
        if self.method == "triage":
            return self.triage.update(now, prediction)
        if self.method == "separate":
            ended = [
                Track.start(now, detection, rank, flagged=prediction.flagged)
                for rank, detection in enumerate(prediction.detections or [prediction.best])
            ]
        else:
            ended = self.tracker.update(now, prediction.detections)
            if self.triage.spares and not self.tracker.followed:
                ended += self.triage.update(now, prediction)
        return self._wanted(ended)

    def close(self) -> list[Track]:
        return self._wanted(self.tracker.close() + self.triage.close())

    def _wanted(self, tracks: list[Track]) -> list[Track]:
        return [track for track in tracks if track.flagged or self.triage.spares]
