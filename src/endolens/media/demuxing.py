"""Taking a stream's packets from its file, and noting every sign that some are lost."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import Any, TypeAlias

import av
from av.video.stream import VideoStream

from endolens.media import containers
from endolens.media.promises import Promise

REORDER = 17  # packets; no codec shows a frame further from where it is stored
_TRAILER = 32  # bytes that may follow a last packet, such as its duration
RAW = {"h264", "hevc", "m4v", "mpegvideo"}

Packet: TypeAlias = "av.Packet[Any]"


class Demuxer:
    """Reads a stream once. What it has noted so far is in its public attributes."""

    def __init__(self, stream: VideoStream, promise: Promise) -> None:
        self._stream, self._promise = stream, promise
        self._container = containers.container_of(stream)
        self._reached_s = 0.0
        self.format = containers.format_of(self._container)
        self.in_stored_order = self.format in RAW | {"avi", "asf"}
        self.frame_s = (self.format in RAW and promise.frame_s) or containers.frame_seconds(stream)
        self.damage: deque[int] = deque()  # serials of packets that follow skipped data
        self.is_start_lost = False
        self.lost_at_end = 0
        self.least_lost = int(promise.has_holes)  # even if no gap in time shows where

    def packets(self) -> Iterator[Packet]:
        """The stream's packets in stored order, noting the damage that shows between neighbours."""
        is_garbled = self._promise.is_garbled
        frame_ticks = self.frame_s / float(self._stream.time_base or 1)
        positions = deque([0], maxlen=3)
        last: tuple[int, int, bool] | None = None
        serial = -1
        for serial, packet in enumerate(self._demux()):
            positions.append(packet.pos or positions[-1])
            if packet.is_corrupt:
                self.damage.append(serial)
            if packet.pts is not None and packet.dts is not None:
                dts, delay, is_hidden = packet.dts, packet.pts - packet.dts, packet.is_discard
                last_dts, last_delay, was_hidden = last or (dts, delay, False)
                last = dts, delay, is_hidden
                # A wild timestamp moves a frame out of the edit list, which then hides it.
                if (is_hidden or was_hidden) and abs(delay - last_delay) > self._longest_delay:
                    self.damage.append(serial)
                    self.least_lost = 1
                is_gap = dts - last_dts > 1.5 * frame_ticks
                if is_gap and is_garbled and is_garbled(positions[0], positions[-1]):
                    self.damage.append(serial)
            yield packet
        indexed = self._promise.indexed.get(self._stream.index, 0)
        self.least_lost = max(self.least_lost, indexed - serial - 1)

    @cached_property
    def _longest_delay(self) -> float:
        """The most ticks that reordering can put between decoding a frame and showing it."""
        stamps = (entry.timestamp for entry in self._stream.index_entries)
        return REORDER * max((b - a for a, b in pairwise(stamps)), default=float("inf"))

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
                    is_astray = position - reach > padding or (packets == 1 and position < reach)
                    if padding and reach and is_astray:
                        self.damage.append(serial)
                        if packets == 1:  # what looks like a late start is a lost one
                            self.is_start_lost = True
                    reach = max(reach, position) + packet.size
                    if packet.dts is not None and packet.time_base:
                        stamp = packet.dts if self.in_stored_order else packet.pts or packet.dts
                        end = stamp + (packet.duration or 0)
                        tick = packet.time_base
                        end_s = end * tick.numerator / tick.denominator
                        self._reached_s = max(self._reached_s, end_s)
                    if packet.stream_index != self._stream.index:
                        continue
                    if self.format == "avi":  # it numbers packets as it finds them
                        while entry < len(index) and index[entry].pos + 8 < position:
                            entry += 1
                            self.damage.append(serial)
                        if entry < len(index) and index[entry].pos <= position:
                            packet.dts, entry = index[entry].timestamp, entry + 1
                    serial += 1
                    yield packet
                is_read = True
            except av.FFmpegError:
                failures += 1
                self.damage.append(serial)
        unread = (self._container.size or 0) - reach
        is_broken = failures > 0 or (self._promise.has_no_index and unread > 32)
        is_broken |= self.format == "avi" and entry < len(index)
        # What follows the last packet is the index, which takes less than this for each entry.
        unread -= padding + 32 * (packets if self.format == "avi" else len(index))
        if is_end_skipped := self._promise.packets_end - reach > _TRAILER:
            self.damage.append(serial)
        doubt = 0 if is_end_skipped else 1 if unread > 1024 else inf
        self.lost_at_end = self._count_lost(serial, is_broken=is_broken, doubt=doubt)

    def _count_lost(self, read: int, *, is_broken: bool, doubt: float) -> int:
        """Up to `doubt` frames may be missing from the promised length of a sound file."""
        is_broken |= self._promise.is_cut_off
        if is_broken and self._promise.frames:
            return max(self._promise.frames - read, 1)
        promised_s = containers.promised_seconds(self._container)
        if self.format == "mov":
            is_whole = promised_s and not self._index_stops_short()
            listed = max(len(self._stream.index_entries), 0 if is_whole else self._stream.frames)
            return max(listed - read, is_broken)
        if self.format == "avi":  # FFmpeg shortens the duration to fit a cut file
            promised_s = self._stream.frames * float(self._stream.time_base or 0)
        if promised_s is None or self.format in RAW:
            return is_broken
        end_s = containers.start_seconds(self._container) + promised_s
        missing = round((end_s - self._reached_s) / self.frame_s)
        return max(missing, 1) if is_broken or missing > doubt else 0

    def _index_stops_short(self) -> bool:
        """An edit list also shortens an MP4's index, but leaves no gap before the promised end."""
        index, length = self._stream.index_entries, self._stream.duration or 0
        if not len(index):
            return False
        first, last = index[0], index[len(index) - 1]
        missing = length - (last.timestamp - first.timestamp)
        is_end_unread = (self._container.size or 0) - last.pos > first.pos
        return is_end_unread and missing * float(self._stream.time_base or 0) > 2 * self.frame_s
