"""Giving every frame of a video its place and time from the packets alone, lost frames included.

A gap in time is no proof of loss, since frame rates vary, and nor is a header's frame count. Frames
count as lost only where the file itself shows damage.
"""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import av
from av.video.stream import VideoStream

from endolens.media import containers
from endolens.media.demuxing import RAW, REORDER, Demuxer, Packet
from endolens.media.promises import Promise

_MOST_LOST = 200_000  # in one stretch, whatever a damaged timestamp says
_RESTARTING = {"mpegts", "mpeg"}  # players carry on through a restart of their clock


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
        self._demuxer = demuxer = Demuxer(stream, promise)
        self._format, self._frame_s = demuxer.format, demuxer.frame_s
        self._has_times = self._format not in RAW or promise.frame_s is not None
        self._reorders = bool(stream.codec_context.has_b_frames)
        self._in_stored_order = demuxer.in_stored_order
        self.is_shuffled = self._in_stored_order and self._reorders
        """True if a packet does not tell when its frame is shown."""
        self._promise = promise
        start_s = containers.start_seconds(containers.container_of(stream))
        self._offset_s = 0.0 if self._in_stored_order else -start_s
        self._numbers = count()
        self._last: Place | None = None
        self._last_s = -self._frame_s
        self._holes = 0

    def packets(self) -> Iterator[Packet]:
        waiting: deque[tuple[Packet, Place | None]] = deque()
        unplaced: list[Place] = []
        for packet, place in self._read():
            waiting.append((packet, place))
            if place:
                heapq.heappush(unplaced, place)
            if len(unplaced) > REORDER:
                self._put(heapq.heappop(unplaced))
            if len(waiting) > 8 * REORDER:  # a wild timestamp must not hold up the rest
                self._put_all(unplaced)
            while waiting and (waiting[0][1] is None or waiting[0][1].number >= 0):
                yield _numbered(*waiting.popleft())
        self._put_all(unplaced)
        is_counted = self._format == "mov" or self._promise.frames  # rather than timed
        self._put_lost(self._demuxer.lost_at_end - (self._holes if is_counted else 0))
        self._put_lost(self._demuxer.least_lost - self._holes)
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
        for serial, packet in enumerate(self._demuxer.packets()):
            stamp = packet.dts if self._in_stored_order else packet.pts
            is_stamped = stamp is not None and self._format not in RAW
            stamp_s = (stamp or 0) * tick_s if is_stamped else stamp_s + self._frame_s
            goes_back = packet.dts is not None and last_dts is not None and packet.dts < last_dts
            if stamp_s < latest_s and (packet.is_keyframe or (goes_back and not self._reorders)):
                run, latest_s = run + 1, stamp_s
                for place in recent:  # joining two transport streams marks a sound packet as bad
                    place.is_damaged = False
            latest_s, last_dts = max(latest_s, stamp_s), packet.dts
            recent.append(Place(run, stamp_s, serial, packet.size, packet.is_corrupt))
            yield packet, None if packet.is_discard else recent[-1]

    def _put_all(self, unplaced: list[Place]) -> None:
        while unplaced:
            self._put(heapq.heappop(unplaced))

    def _put(self, place: Place) -> None:
        damage = self._demuxer.damage
        if self._last is None and self._demuxer.is_start_lost:
            self._offset_s = 0
        while damage and damage[0] < place.serial - REORDER:
            damage.popleft()
        is_near = damage and damage[0] <= place.serial + 4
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
