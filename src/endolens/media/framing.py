"""Checking the packets that WMV files and transport streams wrap around their frames.

FFmpeg passes over some that are malformed or missing, and says nothing.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

TS_PACKETS = ((188, 188), (192, 188), (204, 204))  # bytes: whole, and from the sync byte on
_TS_SYNC = 0x47
_TS_FILLER = 0x1FFF  # the number of a stream that carries nothing
_TS_AROUND = 1024  # packets; enough to reach the tables that recur ten times a second
_TS_MOST = 1 << 24  # bytes

_ASF_WIDTHS = (0, 1, 2, 4)  # of a field in bytes, by the two bits that describe it
_ASF_SEND_TIME = 6  # bytes, with the duration


def ts_is_garbled(path: Path, start: int, stop: int) -> bool:
    """Whether bytes were lost or overwritten around these positions of packets."""
    with path.open("rb") as file:
        for whole, rest in TS_PACKETS:
            before = min(start // whole, _TS_AROUND) * whole
            length = min(before + max(stop - start, 0) + _TS_AROUND * whole, _TS_MOST)
            file.seek(start - before)
            data = np.frombuffer(file.read(length), np.uint8)
            rows = data[: len(data) // whole * whole].reshape(-1, whole)[:, whole - rest :]
            if (rows[:, 0] == _TS_SYNC).all():
                break
        else:
            return True
    # Each stream counts its packets, modulo 16, and may announce that its count restarts.
    streams = (rows[:, 1] & 31).astype(int) << 8 | rows[:, 2]
    counts = rows[:, 3] & 15
    restarts = (rows[:, 3] & 32 > 0) & (rows[:, 4] > 0) & (rows[:, 5] >= 128)
    return any(
        ((np.diff(counts[streams == one]) & 15 > 1) & ~restarts[streams == one][1:]).any()
        for one in set(streams.tolist()) - {_TS_FILLER}
    )


def asf_is_garbled(packets: Iterable[bytes], streams: Iterable[int]) -> bool:
    """Whether a packet is malformed, or the pieces of a frame do not add up to it."""
    reached = dict.fromkeys(streams, 0)  # within each one's current frame
    try:
        for packet in packets:
            for stream, start, stop, whole in _asf_pieces(packet):
                if stop > whole or reached.get(stream) != start:
                    return True
                reached[stream] = 0 if stop == whole else stop
    except ValueError:
        return True
    return False


def _asf_pieces(packet: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Each payload's stream, its range within its frame, and that frame's size."""
    at = 1 + (packet[0] & 15) if packet[0] & 128 else 0  # after the data for error correction

    def field(code: int) -> int:
        nonlocal at
        start, at = at, at + _ASF_WIDTHS[code & 3]
        return int.from_bytes(packet[start:at], "little")

    layout, widths = field(1), field(1)
    length = field(layout >> 5) or len(packet)
    field(layout >> 1)  # a sequence number
    end = length - field(layout >> 3)
    at += _ASF_SEND_TIME
    payloads = field(1) if layout & 1 else 1
    for _ in range(payloads & 63):
        if not (stream := field(1) & 127):
            raise ValueError("A payload has no stream.")
        field(widths >> 4)  # the frame's number
        offset, described = field(widths >> 2), field(widths)
        whole = int.from_bytes(packet[at : at + 4], "little")
        at += described
        size = field(payloads >> 6) if layout & 1 else end - at
        at += size
        if described >= 8 and whole:  # or it is a group of small frames, each of them whole
            yield stream, offset, offset + size, whole
    if at > end or any(packet[at:end]):
        raise ValueError("The payloads do not fill their packet.")
