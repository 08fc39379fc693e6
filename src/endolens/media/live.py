"""Sources that give frames as time passes: capture devices, streams, and files played back."""

import sys
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import av
import cv2
import numpy as np

from endolens.core.errors import MediaError
from endolens.core.frames import Frame, Unreadable
from endolens.media import containers
from endolens.media.pictures import RgbPicture
from endolens.media.steady import SteadyField
from endolens.media.video import DAMAGED
from endolens.media.yuv import Display, YuvPicture

_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtp", "udp", "tcp", "http", "https")
_PROTOCOLS = ",".join((*_SCHEMES, "tls"))
_PATIENCE_S = 10.0
_SURVEY_EVERY = 15  # frames
_LOST = "the source stopped sending"

Arrival = tuple[float | None, YuvPicture | RgbPicture | str]
"""A time from the source, if it has one, and a picture or the reason for none."""


@dataclass(frozen=True)
class LiveStudy:
    """A session that can be read once. A source that fails ends with an `Unreadable`."""

    name: str
    _frames: Iterator[Frame | Unreadable]
    frame_count: int | None = None
    duration_s: float | None = None
    fingerprint: str = field(default_factory=lambda: uuid.uuid4().hex)
    kind: Literal["video"] = "video"

    def frames(self, start: int = 0, ordered: bool = True) -> Iterator[Frame | Unreadable]:
        for frame in self._frames:
            if frame.index >= start:
                yield frame


def paced(frames: Iterator[Frame | Unreadable]) -> Iterator[Frame | Unreadable]:
    """Hold each frame back until its time has come."""
    began = None
    for frame in frames:
        due_s = frame.index / 25 if frame.time_s is None else frame.time_s
        began = time.monotonic() - due_s if began is None else began
        time.sleep(max(0, began + due_s - time.monotonic()))
        yield frame


def _number(arrivals: Iterator[Arrival]) -> Iterator[Frame | Unreadable]:
    """Times count from the first arrival, and the field of view follows the last few seconds."""
    steady, origin_s, time_s = SteadyField(), None, 0.0
    for index, (stamp_s, picture) in enumerate(arrivals):
        if stamp_s is not None:
            if origin_s is None or stamp_s - origin_s < time_s:
                origin_s = stamp_s - time_s
            time_s = round(stamp_s - origin_s, 6)
        if isinstance(picture, str):
            yield Unreadable(index, "", time_s, picture)
            continue
        if index % _SURVEY_EVERY == 0:
            steady.survey(picture)
        yield Frame(index, "", time_s, picture, steady.of(picture))


def open_device(number: int) -> LiveStudy:
    # PyAV's wheels do not have every platform's capture interface, and OpenCV's do.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(number, cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY)
    if not capture.isOpened():
        raise MediaError(f"Capture device {number} cannot be opened. Is it connected, and free?")
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1920)  # the driver takes its nearest size, not 640 x 480
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 1080)

    def arrivals() -> Iterator[Arrival]:
        try:
            while (grabbed := capture.read())[0]:
                rgb = np.asarray(cv2.cvtColor(grabbed[1], cv2.COLOR_BGR2RGB), np.uint8)
                yield time.monotonic(), RgbPicture(rgb)
            yield time.monotonic(), _LOST
        finally:
            capture.release()

    return LiveStudy(f"camera-{number}", _number(arrivals()))


def open_stream(url: str) -> LiveStudy:
    scheme = url.partition("://")[0]
    if scheme not in _SCHEMES:
        raise MediaError(f"A stream's address must begin with one of: {', '.join(_SCHEMES)}.")
    name = "The stream"  # never its address, which may hold a password
    options = {"protocol_whitelist": _PROTOCOLS, "analyzeduration": "500000"}
    try:
        container = av.open(
            url, "r", container_options=options, timeout=_PATIENCE_S, **containers.ANY_TAGS
        )
    except av.FFmpegError as error:
        raise MediaError(f"{name} cannot be opened: {error.strerror}.") from None
    stream = containers.video_stream(container, name)
    stream.codec_context.thread_type = "SLICE"  # frame threads would each add a frame of delay

    def arrivals() -> Iterator[Arrival]:
        display = None
        with container:
            try:
                for packet in container.demux(stream):
                    try:
                        frames = stream.decode(packet)
                    except av.FFmpegError:
                        frames = []
                        if display:  # a stream that is joined midway begins with such packets
                            yield None, DAMAGED
                    for frame in frames:
                        display = display or Display.of(stream, frame)
                        stamp_s = time.monotonic() if frame.pts is None else frame.time
                        yield stamp_s, DAMAGED if frame.is_corrupt else display.picture(frame)
            except av.FFmpegError:
                yield None, _LOST

    return LiveStudy("stream", _number(arrivals()))
