"""Keeping up with a source that does not wait: always the newest frame, and a count of the rest."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from endolens.core.frames import Frame, Unreadable
from endolens.core.predictions import Prediction
from endolens.runtime.model import Model
from endolens.scanning.recorder import Recorder

DROPPED = "dropped to keep up"
_POLL_S = 0.05  # how soon a stop is noticed while the source is silent

ALERT_FRAMES = 3  # flagged frames, of the last few, that raise an alert: 67 ms at 30 a second
ALERT_WINDOW = 5
ALERT_HOLD_S = 0.5


@dataclass(frozen=True, slots=True)
class Update:
    """What there is to show after one frame."""

    frame: Frame
    prediction: Prediction
    due: float  # by `time.time`: when the frame would have come from a decoder that kept up
    alert: bool
    analysed: int
    dropped: int
    findings: int


@dataclass(slots=True)
class Alert:
    """Comes on when detections persist, so that a flicker does not sound it."""

    recent: deque[bool] = field(default_factory=lambda: deque(maxlen=ALERT_WINDOW))
    until_s: float = float("-inf")

    def update(self, flagged: bool, now_s: float) -> bool:
        self.recent.append(flagged)
        if flagged and (now_s < self.until_s or sum(self.recent) >= ALERT_FRAMES):
            self.until_s = now_s + ALERT_HOLD_S
        return now_s < self.until_s


class Newest:
    """Reads a source in a thread. An overtaken frame gives way to a note that it was dropped."""

    def __init__(self, frames: Iterable[Frame | Unreadable], stop: threading.Event) -> None:
        self.reached_end = False
        self._frames, self._stop = frames, stop
        self._changed = threading.Condition()
        self._waiting: list[tuple[Frame | Unreadable, float]] = []
        self._held: int | None = None  # where the one frame with pixels is in `_waiting`

    def __iter__(self) -> Iterator[tuple[Frame | Unreadable, float]]:
        """Every place in the source and its time of arrival, in order, until it ends or stops."""
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        try:
            while True:
                last = self._stop.is_set() or not reader.is_alive()
                with self._changed:
                    if not (self._waiting or last):
                        self._changed.wait(_POLL_S)
                    batch, self._waiting, self._held = self._waiting, [], None
                yield from batch
                if last:
                    return
        finally:
            self._stop.set()
            reader.join(timeout=1)

    def _read(self) -> None:
        index = 0
        try:
            for frame in self._frames:
                if self._stop.is_set():
                    return
                self._put(frame)
                index = frame.index + 1
            self.reached_end = True
        except Exception as error:  # its text may hold a stream's address and password
            self._put(Unreadable(index, "", None, f"the source failed ({type(error).__name__})"))

    def _put(self, frame: Frame | Unreadable) -> None:
        with self._changed:
            if isinstance(frame, Frame):
                if self._held is not None:
                    old, arrived = self._waiting[self._held]
                    note = Unreadable(old.index, old.name, old.time_s, DROPPED)
                    self._waiting[self._held] = note, arrived
                self._held = len(self._waiting)
            self._waiting.append((frame, time.time()))
            self._changed.notify()


def follow(
    newest: Newest, model: Model, recorder: Recorder, show: Callable[[Update], None]
) -> None:
    """Analyse and record until the source ends or stops. A frame is shown before it is stored."""
    alert, analysed, dropped = Alert(), 0, 0
    began = float("inf")  # when the source's clock read 0, judged by the promptest frame
    for frame, arrived in newest:
        if isinstance(frame, Unreadable):
            dropped += frame.reason == DROPPED
            recorder.add(frame, None)
            continue
        prediction = model.predict_frame(frame)
        analysed += 1
        due = arrived
        if frame.time_s is not None:
            began = min(began, arrived - frame.time_s)
            due = began + frame.time_s
        alerting = alert.update(prediction.flagged, time.monotonic())
        show(Update(frame, prediction, due, alerting, analysed, dropped, recorder.found))
        recorder.add(frame, prediction)
