"""Giving every frame of a video its place and time from the packets alone, lost frames included.

A gap in time is no proof of loss, since frame rates vary, and nor is a header's frame count. Frames
count as lost only where the file itself shows damage.
"""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import av
from av.video.stream import VideoStream

from endolens.media import containers
from endolens.media.promises import Promise

_REORDER = 17  # packets; no codec shows a frame further from where it is stored
_MOST_LOST = 200_000  # in one stretch, whatever a damaged timestamp says
_RAW = {"h264", "hevc", "m4v", "mpegvideo"}
_RESTARTING = {"mpegts", "mpeg"}  # players carry on through a restart of their clock

Packet: TypeAlias = "av.Packet[Any]"


@dataclass(order=True, slots=True)
class Place:
    """A frame's place in the order of showing."""

    run: int  # counts the times that the clock went backwards
    stamp_s: float
    serial: int
    size: int = field(default=0, compare=False)  # of its packet; 0 if that is missing
    is_damaged: bool = field(default=False, compare=False)
    number: int = field(default=-1, compare=False)
    time_s: float | None = field(default=None, compare=False)


class Timeline:
    """Hands out packets whose `pts` is their place's number, and queues those places."""

    def __init__(self, stream: VideoStream, promise: Promise) -> None:
        self.places: deque[Place] = deque()
        self._stream = stream
        self._container = container = containers.container_of(stream)
        self._format = containers.format_of(container)
        self._has_times = self._format not in _RAW or promise.frame_s is not None
        self._frame_s = containers.frame_seconds(stream)
        if self._format in _RAW and promise.frame_s:
            self._frame_s = promise.frame_s
        self._reorders = bool(stream.codec_context.has_b_frames)
        self._in_stored_order = self._format in _RAW | {"avi", "asf"}
        self.is_shuffled = self._in_stored_order and self._reorders
        """True if a packet does not tell when its frame is shown."""
        self._promise = promise
        self._offset_s = 0.0 if self._in_stored_order else -containers.start_seconds(container)
        self._numbers = count()
        self._last: Place | None = None
        self._last_s = -self._frame_s
        self._damage: deque[int] = deque()  # serials of packets that follow skipped data
        self._reached_s = 0.0
        self._lost_at_end = self._holes = 0

    def packets(self) -> Iterator[Packet]:
        waiting: deque[tuple[Packet, Place | None]] = deque()
        unplaced: list[Place] = []
        for packet, place in self._read():
            waiting.append((packet, place))
            if place:
                heapq.heappush(unplaced, place)
            if len(unplaced) > _REORDER:
                self._put(heapq.heappop(unplaced))
            if len(waiting) > 8 * _REORDER:  # a wild timestamp must not hold up the rest
                self._put_all(unplaced)
            while waiting and (waiting[0][1] is None or waiting[0][1].number >= 0):
                yield _numbered(*waiting.popleft())
        self._put_all(unplaced)
        is_counted = self._format == "mov" or self._promise.frames  # rather than timed
        self._put_lost(self._lost_at_end - (self._holes if is_counted else 0))
        self._put_lost(self._promise.has_holes and not self._holes)
        for packet, place in waiting:
            yield _numbered(packet, place)

    def pass_over(self, frame: av.VideoFrame | None) -> list[Place]:
        """Take the places that must come before this frame's, or at the end all of them."""
        earliest = (frame.pts or 0) if frame else float("inf")
        if frame and self.is_shuffled and not frame.key_frame:
            earliest -= self._stream.codec_context.reorder_depth
        passed = []
        while self.places and (
            self.places[0].number < earliest or (self.is_shuffled and not self.places[0].size)
        ):
            passed.append(self.places.popleft())
        return passed

    def _read(self) -> Iterator[tuple[Packet, Place | None]]:
        """The stream's packets in stored order. One that an edit list hides has no place."""
        tick_s = float(self._stream.time_base or 0)
        run, latest_s, last_dts = 0, float("-inf"), None
        recent: deque[Place] = deque(maxlen=3)
        stamp_s = -self._frame_s
        for serial, packet in enumerate(self._demux()):
            stamp = packet.dts if self._in_stored_order else packet.pts
            is_stamped = stamp is not None and self._format not in _RAW
            stamp_s = (stamp or 0) * tick_s if is_stamped else stamp_s + self._frame_s
            goes_back = packet.dts is not None and last_dts is not None and packet.dts < last_dts
            if stamp_s < latest_s and (packet.is_keyframe or (goes_back and not self._reorders)):
                run, latest_s = run + 1, stamp_s
                for place in recent:  # joining two transport streams marks a sound packet as bad
                    place.is_damaged = False
            latest_s, last_dts = max(latest_s, stamp_s), packet.dts
            recent.append(Place(run, stamp_s, serial, packet.size, packet.is_corrupt))
            if packet.is_corrupt:
                self._damage.append(serial)
            yield packet, None if packet.is_discard else recent[-1]

    def _demux(self) -> Iterator[Packet]:
        """The stream's packets, noting where data was skipped and what is missing at the end."""
        index, entry = self._stream.index_entries, 0
        padding = self._promise.padding
        serial = packets = failures = 0
        reach = self._promise.packets_at
        is_read = False
        while not is_read and failures < 1000:
            try:
                for packet in self._container.demux():
                    if not packet.size:
                        continue
                    packets, failures, position = packets + 1, 0, packet.pos or 0
                    if padding and reach and position - reach > padding:
                        self._damage.append(serial)
                        if packets == 1:  # what looks like a late start is a lost one
                            self._offset_s = 0
                    reach = max(reach, position) + packet.size
                    if packet.dts is not None and packet.time_base:
                        stamp = packet.dts if self._in_stored_order else packet.pts or packet.dts
                        end = stamp + (packet.duration or 0)
                        tick = packet.time_base
                        end_s = end * tick.numerator / tick.denominator
                        self._reached_s = max(self._reached_s, end_s)
                    if packet.stream_index != self._stream.index:
                        continue
                    if self._format == "avi":  # it numbers packets as it finds them
                        while entry < len(index) and index[entry].pos + 8 < position:
                            entry += 1
                            self._damage.append(serial)
                        if entry < len(index) and index[entry].pos <= position:
                            packet.dts, entry = index[entry].timestamp, entry + 1
                    serial += 1
                    yield packet
                is_read = True
            except av.FFmpegError:
                failures += 1
                self._damage.append(serial)
        unread = (self._container.size or 0) - reach
        is_broken = failures > 0 or (self._promise.has_no_index and unread > 32)
        is_broken |= self._format == "avi" and entry < len(index)
        # What follows the last packet is the index, which takes less than this for each entry.
        unread -= padding + 32 * (packets if self._format == "avi" else len(index))
        self._lost_at_end = self._count_lost(serial, is_broken=is_broken, unread=unread)

    def _count_lost(self, read: int, *, is_broken: bool, unread: int) -> int:
        is_broken |= self._promise.is_cut_off
        if is_broken and self._promise.frames:
            return max(self._promise.frames - read, 1)
        if self._format == "mov":
            return max(len(self._stream.index_entries) - read, is_broken)
        promised_s = containers.promised_seconds(self._container)
        if self._format == "avi":  # FFmpeg shortens the duration to fit a cut file
            promised_s = self._stream.frames * float(self._stream.time_base or 0)
        if promised_s is None or self._format in _RAW:
            return is_broken
        end_s = containers.start_seconds(self._container) + promised_s
        missing = round((end_s - self._reached_s) / self._frame_s)
        return max(missing, 1) if is_broken or (missing > 1 and unread > 1024) else 0

    def _put_all(self, unplaced: list[Place]) -> None:
        while unplaced:
            self._put(heapq.heappop(unplaced))

    def _put(self, place: Place) -> None:
        while self._damage and self._damage[0] < place.serial - _REORDER:
            self._damage.popleft()
        is_near = self._damage and self._damage[0] <= place.serial + 4
        follows_damage = is_near or self._promise.has_holes
        if self._last is None or self._last.run == place.run:
            if self._last is None and self._in_stored_order and not follows_damage:
                self._offset_s = -place.stamp_s
            if follows_damage:
                gap_s = place.stamp_s + self._offset_s - self._last_s
                self._put_lost(round(gap_s / self._frame_s) - 1)
        elif self._format in _RESTARTING:
            self._offset_s = self._last_s + self._frame_s - place.stamp_s
        self._last = place
        self._append(place, max(place.stamp_s + self._offset_s, self._last_s, 0))

    def _put_lost(self, frames: int) -> None:
        for _ in range(min(frames, _MOST_LOST)):
            self._holes += 1
            self._append(Place(0, 0, 0), self._last_s + self._frame_s)

    def _append(self, place: Place, time_s: float) -> None:
        self._last_s = time_s
        place.number = next(self._numbers)
        place.time_s = round(time_s, 6) if self._has_times else None
        self.places.append(place)


def _numbered(packet: Packet, place: Place | None) -> Packet:
    packet.pts, packet.dts = place.number if place else -1, None
    return packet
