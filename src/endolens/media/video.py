"""A video file as a study."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, Literal

import av
from av.video.stream import VideoStream

from endolens.core.errors import MediaError
from endolens.core.frames import Frame, Unreadable
from endolens.media import containers
from endolens.media.demuxing import Packet
from endolens.media.field import field_on_grid
from endolens.media.fingerprints import file_fingerprint
from endolens.media.limits import check_count
from endolens.media.promises import Promise, read_promise
from endolens.media.steady import SURVEYED, SteadyField
from endolens.media.timeline import Place, Timeline
from endolens.media.yuv import Display

DAMAGED = "damaged video data"
MISSING = "missing from the file"

# These give exactly one frame for each packet, unless they are interlaced.
_ONE_FOR_ONE = {"h264", "hevc", "mpeg2video", "mjpeg", "prores", "ffv1", "rawvideo"}
_REPEAT_BYTES = 16  # a packet this small can mean "the same again", and give no frame
_SHORT = 300  # frames


class VideoStudy:
    """Streams a video's frames. Nothing stays open between reads."""

    kind: Literal["video"] = "video"

    def __init__(
        self,
        path: Path,
        content: Callable[[], AbstractContextManager[BinaryIO | None]] = nullcontext,
        promise: Promise | None = None,
    ) -> None:
        """A file that wraps a video gives a way to open that `content`, and its own `promise`."""
        self.name = path.stem
        self._path, self._content = path, content
        with self._open() as stream:
            container = containers.container_of(stream)
            format_name = containers.format_of(container)
            self.duration_s = containers.promised_seconds(container)
            self._promise = promise or read_promise(path, format_name)
            listed = stream.frames if format_name == "mov" else self._promise.frames
            check_count(path, listed)
            estimate = round((self.duration_s or 0) / containers.frame_seconds(stream))
            self.frame_count = listed or estimate or None
            stream.codec_context.thread_count = 1
            first = next(decode(stream, Timeline(stream, self._promise).packets()), None)
            if first is None:
                codec = stream.codec_context.name
                raise MediaError(f"{path} has no frame that can be decoded (codec {codec}).")
            self._display = Display.of(stream, first)
            is_plain = stream.codec_context.name in _ONE_FOR_ONE and not first.interlaced_frame
            self._is_one_for_one = is_plain

    @cached_property
    def fingerprint(self) -> str:
        return file_fingerprint(self._path)

    def frames(self, start: int = 0, ordered: bool = True) -> Iterator[Frame | Unreadable]:
        steady = self._steady if ordered else None
        for index, time_s, frame in self._read(start):
            check_count(self._path, index)
            if index < start:
                continue
            if isinstance(frame, str):
                yield Unreadable(index, "", time_s, frame)
                continue
            picture = self._display.picture(frame)
            box = steady.of(picture) if steady else field_on_grid(picture.grid(), picture.size_hw)
            yield Frame(index, "", time_s, picture, box)

    @contextmanager
    def _open(self) -> Iterator[VideoStream]:
        with (
            self._content() as content,
            containers.open_container(self._path, content) as container,
        ):
            yield containers.video_stream(container, self._path)

    def _read(self, start: int) -> Iterator[tuple[int, float | None, av.VideoFrame | str]]:
        """Each frame's index, time, and picture or the reason for none, from `start` or before."""
        skipped, index = self._entry(start)
        with self._open() as stream:
            timeline = Timeline(stream, self._promise)
            places, packets = timeline.places, timeline.packets()
            for _ in islice(packets, skipped):
                while places and places[0].number < index:
                    places.popleft()
            errors: list[int] = []
            given_up: deque[int] = deque(maxlen=32)  # after damage, a frame can come too late
            time_s, first = None, index
            for frame in chain(decode(stream, packets, errors), [None]):
                is_late = frame and ((frame.pts or 0) < first or frame.pts in given_up)
                if is_late and not timeline.is_shuffled:
                    continue
                for place in self._lost(timeline.pass_over(frame), errors):
                    if place.number >= first:
                        given_up.append(place.number)
                        yield index, place.time_s, DAMAGED if place.size else MISSING
                        index += 1
                if frame is None:
                    return
                is_damaged = frame.is_corrupt
                if places and (timeline.is_shuffled or places[0].number == frame.pts):
                    place = places.popleft()
                    time_s, is_damaged = place.time_s, is_damaged or place.is_damaged
                yield index, time_s, DAMAGED if is_damaged else frame
                index += 1

    def _lost(self, passed_over: list[Place], errors: list[int]) -> list[Place]:
        """Leave out packets that owe no frame: repeats, second fields and hidden references."""
        if self._is_one_for_one or not passed_over:
            return passed_over
        if missing := [place.number for place in passed_over if not place.size]:
            errors[:] = [max(errors + missing)]  # the frames after it lack their references too
        if errors and errors[-1] >= passed_over[0].number - 8:
            return passed_over
        if sum(place.size > _REPEAT_BYTES for place in passed_over) > 1:
            return passed_over
        return [place for place in passed_over if place.is_damaged or not place.size]

    def _entry(self, start: int) -> tuple[int, int]:
        """How many packets need no decoding to reach `start`, and the frame that follows them."""
        # Two key frames back, since one that only begins a gradual refresh is not yet exact.
        keys = deque([(0, 0)], maxlen=2)
        if start and self._is_one_for_one:
            with self._open() as stream:
                timeline = Timeline(stream, self._promise)
                for serial, packet in enumerate(timeline.packets()):
                    timeline.places.clear()
                    if timeline.is_shuffled or (number := packet.pts or 0) > start:
                        break
                    if packet.is_keyframe and number > 0:
                        keys.append((serial, number))
        return keys[0]

    @cached_property
    def _steady(self) -> SteadyField:
        return SteadyField(map(self._display.picture, self._survey()))

    def _survey(self) -> Iterator[av.VideoFrame]:
        """Key frames from all over the video, or any frames if it has too few of those."""
        seen: set[int | None] = set()
        with self._open() as stream, suppress(av.FFmpegError):
            stream.codec_context.thread_count = 1
            container = containers.container_of(stream)
            for step in range(SURVEYED if self.duration_s else 0):
                at_s = (self.duration_s or 0) * (step + 0.5) / SURVEYED
                container.seek(round((containers.start_seconds(container) + at_s) * av.time_base))
                packets = islice(container.demux(stream), _SHORT)
                key = next((packet for packet in packets if packet.is_keyframe), None)
                if key is not None and key.pos not in seen:
                    seen.add(key.pos)
                    yield from islice(decode(stream, [key]), 1)
        if len(seen) < 3:
            with self._open() as stream:
                frames = decode(stream, Timeline(stream, self._promise).packets())
                stride = -(-min(self.frame_count or _SHORT, _SHORT) // SURVEYED)
                yield from islice(frames, stride // 2, stride * SURVEYED, stride)


def decode(
    stream: VideoStream, packets: Iterable[Packet], errors: list[int] | None = None
) -> Iterator[av.VideoFrame]:
    """Every frame that the packets give. `errors` keeps the `pts` of the latest one to fail."""
    decoder, pts = stream.codec_context, 0
    for packet in chain(packets, [None]):
        if packet is not None:
            pts = packet.pts or 0
        try:
            yield from decoder.decode(packet)
        except av.FFmpegError:
            if errors is not None:
                errors[:] = [pts]
