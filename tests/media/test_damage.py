"""Damage that FFmpeg passes over in silence, beside sound files that look much the same."""

import struct

import av
import numpy as np
import pytest
from support.recordings import number_of, numbered, write_video

from endolens.core.frames import Frame
from endolens.media.study import open_study

COUNT = 60
CODECS = {".wmv": "wmv2", ".avi": "mjpeg"}
CLUSTER = bytes.fromhex("1f43b675")
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf11")
ASF_DATA = bytes.fromhex("3626b2758e66cf11")
TICKS_PER_FRAME = 512


def clip(folder, suffix, **options):
    pictures = map(numbered, range(COUNT))
    return write_video(folder / f"a{suffix}", pictures, CODECS.get(suffix, "libx264"), **options)


def overwrite(path, mark, offset, new):
    data = bytearray(path.read_bytes())
    at = data.index(mark) + offset
    data[at : at + len(new)] = new
    path.write_bytes(data)


def numbers(path):
    """Each frame's number, or None where it is unreadable."""
    return [number_of(f) if isinstance(f, Frame) else None for f in open_study(path).frames()]


def frames_of_ffmpeg(path):
    with av.open(path) as container:
        return sum(p.size > 0 and not p.is_discard for p in container.demux(video=0))


@pytest.mark.parametrize(
    ("suffix", "mark", "offset", "new"),
    [
        pytest.param(".mp4", b"ctts", 18, b"\xcb", id="first frame's time"),
        pytest.param(".mp4", b"ctts", 105, b"\x6e", id="another frame's time"),
        pytest.param(".mp4", b"stsz", 28, b"\x71", id="a frame's size"),
        pytest.param(".mp4", b"mdhd", 2, b"7", id="the track's clock"),
        pytest.param(".mkv", CLUSTER, 1, b"\x15", id="first cluster's name"),
        pytest.param(".avi", b"movi", -8, bytes(3000), id="start of the data"),
        pytest.param(".wmv", ASF_DATA, 62, b"\x14", id="a piece's stream"),
        pytest.param(".wmv", ASF_DATA, 65, b"\x38", id="a piece's offset"),
        pytest.param(".wmv", ASF_DATA, 70, b"\xe8", id="a frame's length"),
        pytest.param(".wmv", ASF_DATA, 5000, bytes(900), id="within a packet"),
        pytest.param(".wmv", ASF_PROPERTIES, 92, b"\xf0", id="least packet size"),
        pytest.param(".wmv", ASF_PROPERTIES, 97, b"\x5f", id="most packet size"),
    ],
)
def test_a_damaged_header_hides_no_loss(tmp_path, suffix, mark, offset, new):
    path = clip(tmp_path, suffix)
    overwrite(path, mark, offset, new)
    assert frames_of_ffmpeg(path) < COUNT
    assert None in numbers(path)


@pytest.mark.parametrize("b_frames", ["0", "3"])
@pytest.mark.parametrize("offset", [-2, 0], ids=["its length", "its track"])
def test_the_last_block_of_a_matroska_file_is_missed(tmp_path, b_frames, offset):
    path = clip(tmp_path, ".mkv", options={"bf": b_frames})
    with av.open(path) as container:
        last = max(packet.pos for packet in container.demux() if packet.size)
    overwrite(path, b"", last + offset, b"\0")
    assert frames_of_ffmpeg(path) == COUNT - 1
    found = numbers(path)
    assert (len(found), found.count(None)) == (COUNT, 1)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_loss_that_the_pictures_packet_count_cannot_show(tmp_path, is_deleted):
    """That count runs modulo 16."""
    path = clip(tmp_path, ".ts")
    rows = np.fromfile(path, np.uint8).reshape(-1, 188)
    picture = np.flatnonzero((rows[:, 1] & 31 == 1) & (rows[:, 2] == 0))
    first = np.flatnonzero(rows[picture, 1] & 64)[12]  # where a frame begins
    lost = slice(picture[first], picture[first + 32])
    rows[lost] = 0
    (np.delete(rows, lost, axis=0) if is_deleted else rows).tofile(path)
    assert frames_of_ffmpeg(path) < COUNT
    found = numbers(path)
    assert (len(found), found[-1]) == (COUNT, COUNT - 1)
    assert None in found


@pytest.mark.parametrize(("start", "length"), [(0, 23), (24, 36), (24, 13), (24, COUNT)])
def test_a_trimmed_video_is_whole(tmp_path, start, length):
    path = clip(tmp_path, ".mp4")
    overwrite(path, b"elst", 12, struct.pack(">II", 40 * length, (start + 2) * TICKS_PER_FRAME))
    assert numbers(path) == list(range(COUNT))[start : start + length]


def test_a_video_that_is_trimmed_among_long_pauses_is_whole(tmp_path):
    steps_ms = np.random.default_rng(0).choice([40, 40, 40, 5000], COUNT)
    times_ms = np.cumsum(steps_ms) - steps_ms[:8].sum()
    assert numbers(clip(tmp_path, ".mp4", times_ms=times_ms.tolist())) == list(range(7, COUNT))
