"""What a video file says about itself. FFmpeg does not complain when that is untrue."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_MATROSKA_CLUSTER = bytes.fromhex("1f43b675")
_MATROSKA_VOID = bytes.fromhex("ec")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_DATA_HEADER = 50
_TS_PACKETS = ((188, 188), (192, 188), (204, 204))  # whole, and from the sync byte on


@dataclass(frozen=True)
class Promise:
    """What is known of a video from outside its packets."""

    is_cut_off: bool = False
    frames: int = 0
    frame_s: float | None = None  # for a bare stream, which has no timestamps
    padding: int = 0  # more bytes than this between two packets were skipped as damaged
    packets_at: int = 0  # where the first packet should be, if that is known
    has_no_index: bool = False  # so bytes after the last packet are part of another
    has_holes: bool = False  # so every gap in time is a loss


def read_promise(path: Path, name: str) -> Promise:
    """`name` is FFmpeg's for the container format."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(65_536)
        if name == "avi":
            return Promise(_is_avi_cut_off(file, size))
        if name == "matroska":
            return _matroska_promise(file, size)
        if name == "mpegts":
            file.seek(max(size - 204, 0))
            tail = file.read()
            ends = (size % whole == 0 and tail[-rest:][:1] == b"G" for whole, rest in _TS_PACKETS)
            return Promise(not any(ends))
    if name == "asf" and (at := head.find(_ASF_PROPERTIES)) >= 0:
        length, packet = _little(head, at + 40, 8), _little(head, at + 96, 4)
        data = np.memmap(path, np.uint8, "r")[_little(head, 16, 8) + _ASF_DATA_HEADER :]
        # Its packets have one size, and all begin with the same flags.
        flags = data[:: packet or 1][: _little(head, at + 56, 8)]
        has_holes = flags[:1].tobytes() == b"\x82" and bool((flags != 0x82).any())
        return Promise(length > size, padding=2 * packet, has_holes=has_holes)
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


def _matroska_promise(file: BinaryIO, size: int) -> Promise:
    file.seek(4)
    file.seek(min((_matroska_length(file) or 0) + file.tell(), size))
    is_cut_off = file.read(4) != _MATROSKA_SEGMENT
    length = _matroska_length(file)
    is_cut_off |= (length or 0) + file.tell() > size
    while (name := file.read(4)) != _MATROSKA_CLUSTER:  # pass over the headers
        if name.startswith(_MATROSKA_VOID):
            file.seek(1 - len(name), io.SEEK_CUR)
        elif len(name) < 4 or name[0] >> 4 != 1:
            break
        file.seek(min((_matroska_length(file) or 0) + file.tell(), size))
    return Promise(is_cut_off, padding=256, packets_at=file.tell(), has_no_index=length is None)


def _matroska_length(file: BinaryIO) -> int | None:
    """None if the recorder did not know it yet."""
    first = int.from_bytes(file.read(1))
    more = 8 - first.bit_length()
    unknown = (1 << 7 * (more + 1)) - 1
    length = (first << 8 * more | int.from_bytes(file.read(more))) & unknown
    return None if length == unknown else length
