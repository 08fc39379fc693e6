"""What a video file says about itself. FFmpeg does not complain when that is untrue."""

import io
import struct
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from endolens.media.framing import TS_PACKETS, asf_is_garbled, ts_is_garbled

_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_MATROSKA_CLUSTER = bytes.fromhex("1f43b675")
# Seek head, information, tracks, cues, attachments, chapters and tags.
_MATROSKA_HEADERS = {
    name.to_bytes(4)
    for name in (0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367)
}
_MATROSKA_FILLERS = (b"\xec", b"\xbf")  # empty space, and a checksum
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_STREAM = bytes.fromhex("9107dcb7b7a9cf118ee600c00c205365")
_ASF_DATA_HEADER = 50
_ASF_HEADER_BYTES = 1 << 26  # at most; it may hold pictures
_AVI_INDEX_BYTES = 1 << 23  # half a million entries; longer files have another kind of index


@dataclass(frozen=True)
class Promise:
    """What is known of a video from outside its packets."""

    is_cut_off: bool = False
    frames: int = 0
    frame_s: float | None = None  # for a bare stream, which has no timestamps
    padding: int = 0  # more bytes than this between two packets were skipped as damaged
    packets_at: int = 0  # where the first packet should be, if that is known
    packets_end: int = 0  # and where the last should end
    has_no_index: bool = False  # so bytes after the last packet are part of another
    has_holes: bool = False  # so every gap in time is a loss
    indexed: Mapping[int, int] = field(default_factory=dict)  # packets, by the stream's number
    is_garbled: Callable[[int, int], bool] | None = None  # between two packets' positions


def read_promise(path: Path, name: str) -> Promise:
    """`name` is FFmpeg's for the container format."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(65_536)
        if name == "avi":
            return Promise(_is_avi_cut_off(file, size), indexed=_avi_indexed(file, head, size))
        if name == "matroska":
            return _matroska_promise(file, size)
        if name == "mpegts":
            file.seek(max(size - 204, 0))
            tail = file.read()
            ends = (size % whole == 0 and tail[-rest:][:1] == b"G" for whole, rest in TS_PACKETS)
            return Promise(not any(ends), is_garbled=partial(ts_is_garbled, path))
        if name == "asf" and (at := head.find(_ASF_PROPERTIES)) >= 0:
            return _asf_promise(file, head, at, size)
    return Promise(padding=1024 if name in ("mpeg", "flv") else 0)


def _little(data: bytes, at: int, length: int) -> int:
    return int.from_bytes(data[at : at + length], "little")


def _is_avi_cut_off(file: BinaryIO, size: int) -> bool:
    end = file.seek(0)
    while (head := file.read(8)).startswith(b"RIFF"):  # a long recording has several of these
        length = _little(head, 4, 4)
        if length == 0:  # the recorder never came back to fill it in
            return True
        end = file.seek(end + 8 + length)
    return end > size


def _avi_indexed(file: BinaryIO, head: bytes, size: int) -> Counter[int]:
    """The frames in the index, which FFmpeg loses along with the start of the data."""
    end = min(8 + _little(head, 4, 4), size)
    tail = file.read(end - file.seek(max(end - _AVI_INDEX_BYTES, 0)))
    index = tail[tail.rfind(b"idx1") + 4 :]
    if b"idx1" not in tail or (length := _little(index, 0, 4)) % 16 or length + 4 > len(index):
        return Counter()
    chunks = {  # a repeated frame may be listed twice
        (int(stream), offset)
        for stream, kind, offset, held in struct.iter_unpack("<2s2s4xII", index[4 : 4 + length])
        if held and stream.isdigit() and kind in (b"dc", b"db")
    }
    return Counter(stream for stream, _ in chunks)


def _asf_promise(file: BinaryIO, head: bytes, at: int, size: int) -> Promise:
    length, count = _little(head, at + 40, 8), _little(head, at + 56, 8)
    least, most = _little(head, at + 92, 4), _little(head, at + 96, 4)  # bytes in a packet
    file.seek(0)
    header = file.read(min(_little(head, 16, 8) + _ASF_DATA_HEADER, _ASF_HEADER_BYTES))
    streams = [_little(after, 56, 1) & 127 for after in header.split(_ASF_STREAM)[1:]]
    packets = islice(iter(partial(file.read, min(most, size)), b""), min(count, size))
    has_holes = least > most or asf_is_garbled(packets, streams)
    return Promise(length > size, padding=2 * most, has_holes=has_holes)


def _matroska_promise(file: BinaryIO, size: int) -> Promise:
    file.seek(4)
    file.seek(min((_matroska_length(file) or 0) + file.tell(), size))
    is_cut_off = file.read(4) != _MATROSKA_SEGMENT
    length = _matroska_length(file)
    is_cut_off |= (length or 0) + file.tell() > size
    while (name := file.read(4)) in _MATROSKA_HEADERS or name.startswith(_MATROSKA_FILLERS):
        if name not in _MATROSKA_HEADERS:
            file.seek(1 - len(name), io.SEEK_CUR)
        file.seek(min((_matroska_length(file) or 0) + file.tell(), size))
    start = end = file.tell()
    while name == _MATROSKA_CLUSTER and (held := _matroska_length(file)):
        end = file.seek(min(held + file.tell(), size))
        name = file.read(4)
    return Promise(
        is_cut_off, padding=256, packets_at=start, packets_end=end, has_no_index=length is None
    )


def _matroska_length(file: BinaryIO) -> int | None:
    """None if the recorder did not know it yet."""
    first = int.from_bytes(file.read(1))
    more = 8 - first.bit_length()
    unknown = (1 << 7 * (more + 1)) - 1
    length = (first << 8 * more | int.from_bytes(file.read(more))) & unknown
    return None if length == unknown else length
