from fractions import Fraction

import av
import numpy as np
import pytest
from support.recordings import difference, mucosa, number_of, numbered, on_screen, write_video

from endolens.core.errors import MediaError
from endolens.core.frames import Frame, Unreadable
from endolens.media import limits
from endolens.media.pictures import still
from endolens.media.study import open_study

COUNT = 60
KINDS = {
    "h264.mp4": ("libx264", {}),
    "open-gop.mp4": ("libx264", {"x264-params": "open-gop=1:b-adapt=0"}),
    "hevc.mov": ("libx265", {}),
    "h264.mkv": ("libx264", {}),
    "h264.ts": ("libx264", {}),
    "h264.avi": ("libx264", {}),
    "mjpeg.avi": ("mjpeg", {}),
    "mpeg4.avi": ("mpeg4", {"bf": "2"}),
    "wmv2.wmv": ("wmv2", {}),
    "mpeg2.mpg": ("mpeg2video", {"bf": "2"}),
}


@pytest.fixture(scope="module", params=KINDS)
def video(request, tmp_path_factory):
    codec, options = KINDS[request.param]
    path = tmp_path_factory.mktemp("video") / f"结肠 [1] 5%d#{request.param}"
    return write_video(path, map(numbered, range(COUNT)), codec, options=options)


def read(path, **options):
    frames = list(open_study(path).frames(**options))
    first = options.get("start", 0)
    assert [frame.index for frame in frames] == list(range(first, first + len(frames)))
    return frames


def content(frame):
    return frame.index, frame.time_s, frame.field_xyxy, frame.picture.rgb().tobytes()


def test_every_frame_comes_once_with_its_time(video):
    frames = read(video)  # all are kept, so this also shows that they stay valid
    assert [number_of(frame) for frame in frames] == list(range(COUNT))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(COUNT) / 25)
    assert difference(frames[33].picture.rgb(), numbered(33)) < 3
    assert open_study(video).frame_count == pytest.approx(COUNT, abs=4)


def test_starting_midway_equals_an_unbroken_read(video):
    whole = [content(frame) for frame in read(video)]
    for start in (1, 29, 40, 59, 60):
        assert [content(frame) for frame in read(video, start=start)] == whole[start:]


@pytest.mark.parametrize("damage", ["cut", "zeroed tail", "hole"])
def test_what_is_lost_is_listed(video, tmp_path, damage):
    data = bytearray(video.read_bytes())
    size = len(data)
    if damage == "hole":
        data[size // 2 : size // 2 + size // 8] = bytes(size // 8)
    else:
        data[size * 2 // 3 :] = b"" if damage == "cut" else bytes(size - size * 2 // 3)
    (path := tmp_path / video.name).write_bytes(data)
    frames = read(path)
    assert [number_of(frame) for frame in frames[:12]] == list(range(12))
    assert any(isinstance(frame, Unreadable) for frame in frames)
    if video.suffix in (".mp4", ".mov", ".mkv", ".avi"):  # these say how long they were
        assert len(frames) == COUNT
    if damage == "hole":
        assert (number_of(frames[-1]), frames[-1].time_s) == (59, pytest.approx(59 / 25))
    resumed = read(path, start=35)
    assert [frame.time_s for frame in resumed] == [frame.time_s for frame in frames[35:]]


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.wmv", "wmv2")])
def test_frames_that_a_demuxer_skips_quietly_are_listed(tmp_path, name, codec):
    path = write_video(tmp_path / name, map(numbered, range(COUNT)), codec)
    data = bytearray(path.read_bytes())
    at = data.find(bytes.fromhex("1f43b675")) if name == "a.mkv" else 6174  # the first cluster
    data[at : at + 4548] = bytes(4548)
    path.write_bytes(data)
    frames = read(path)
    assert any(isinstance(frame, Unreadable) for frame in frames)
    assert (len(frames), number_of(frames[-1]), frames[-1].time_s) == (COUNT, 59, 2.36)


def test_a_recording_without_a_length_is_whole_unless_it_ends_within_a_frame(tmp_path):
    source = write_video(tmp_path / "source.mkv", map(numbered, range(30)))
    path = tmp_path / "a.mkv"
    with av.open(source) as old, av.open(path, "w", container_options={"live": "1"}) as new:
        stream = new.add_stream_from_template(old.streams[0])
        for packet in old.demux():
            if packet.size:
                packet.stream = stream
                new.mux(packet)
    assert [number_of(frame) for frame in read(path)] == list(range(30))
    path.write_bytes(path.read_bytes()[:-5])
    assert isinstance(read(path)[-1], Unreadable)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".m2ts", ".wmv", ".avi"])
def test_a_variable_rate_loses_nothing(tmp_path, suffix):
    times_ms = np.cumsum([0, *np.random.default_rng(0).choice([40, 80, 120, 2000], 29)]).tolist()
    codec = {".wmv": "wmv2", ".avi": "mjpeg"}.get(suffix, "libx264")
    path = write_video(tmp_path / f"a{suffix}", map(numbered, range(30)), codec, times_ms=times_ms)
    frames = read(path)
    assert [number_of(frame) for frame in frames] == list(range(30))
    assert [frame.time_s * 1000 for frame in frames] == pytest.approx(times_ms)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_time_counts_from_a_late_start(tmp_path, suffix):
    times_ms = range(90_000, 90_800, 40)
    path = write_video(tmp_path / f"a{suffix}", map(numbered, range(20)), times_ms=times_ms)
    assert [frame.time_s for frame in read(path)] == pytest.approx(np.arange(20) / 25)
    assert open_study(path).duration_s == pytest.approx(0.8, abs=0.1)


def test_frames_that_an_edit_list_hides_are_not_lost(tmp_path):
    path = write_video(tmp_path / "a.mp4", map(numbered, range(30)), times_ms=range(-160, 1040, 40))
    assert [number_of(frame) for frame in read(path)] == list(range(4, 30))


@pytest.mark.parametrize("claimed", [0, 7, 5000])
def test_a_wrong_frame_count_loses_nothing(tmp_path, claimed):
    path = write_video(tmp_path / "a.avi", map(numbered, range(20)), "mjpeg")
    data = bytearray(path.read_bytes())
    for at in (data.find(b"avih") + 24, data.find(b"strh") + 40):
        data[at : at + 4] = claimed.to_bytes(4, "little")
    path.write_bytes(data)
    assert [number_of(frame) for frame in read(path)] == list(range(20))


def test_joined_streams_go_on_in_time_and_may_change_size(tmp_path):
    first = write_video(tmp_path / "1.ts", map(numbered, range(25)))
    second = write_video(tmp_path / "2.ts", (numbered(n, (144, 192)) for n in range(25, 60)))
    (path := tmp_path / "a.ts").write_bytes(first.read_bytes() + second.read_bytes())
    frames = read(path)
    assert [number_of(frame) for frame in frames] == list(range(60))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(60) / 25)
    assert [frames[n].field_xyxy for n in (24, 25)] == [(0, 0, 128, 96), (0, 0, 192, 144)]
    assert list(map(content, read(path, start=50))) == list(map(content, frames[50:]))


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".avi", ".ts", ".wmv"])
def test_sound_that_outlasts_the_picture_is_no_loss(tmp_path, suffix):
    def add_sound(stream):
        sound = stream.container.add_stream("mp2", 48_000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 400_000), np.int16), layout="stereo")
        silence.sample_rate, silence.pts = 48_000, 0
        stream.container.mux(sound.encode(silence))

    codec = "wmv2" if suffix == ".wmv" else "libx264"
    path = write_video(tmp_path / f"a{suffix}", map(numbered, range(30)), codec, setup=add_sound)
    assert [number_of(frame) for frame in read(path)] == list(range(30))


def test_a_bare_stream_has_no_times(tmp_path):
    frames = read(write_video(tmp_path / "a.h264", map(numbered, range(25))))
    assert [(number_of(frame), frame.time_s) for frame in frames] == [(n, None) for n in range(25)]


def tagged(**tags):
    def setup(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    return setup


@pytest.mark.parametrize(
    "options",
    [
        {"setup": tagged(colorspace=1)},
        {"setup": tagged(colorspace=1, color_range=2)},
        {"pixels": "yuv420p10le"},
        {"pixels": "yuv422p10le", "setup": tagged(color_range=2)},
        {"codec": "mjpeg"},
        {"codec": "ffv1", "pixels": "bgr0", "options": {"qmax": "31"}},
        {"codec": "rawvideo", "pixels": "uyvy422"},
    ],
)
def test_colours_are_true(tmp_path, options):
    rgb = mucosa()
    frame = read(write_video(tmp_path / "a.mkv", [rgb] * 2, **options))[0]
    assert np.abs((frame.picture.rgb() - rgb.astype(int)).mean(axis=(0, 1))).max() < 1.2


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p"])
def test_odd_sizes(tmp_path, pixels):
    rgb = mucosa((97, 131))
    frame = read(write_video(tmp_path / "a.mkv", [rgb] * 2, "ffv1", pixels=pixels))[0]
    assert difference(frame.picture.rgb(), rgb) < 1.5


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_rotated_video_is_upright(tmp_path, turns, mirrored):
    def setup(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    frame = read(write_video(tmp_path / "a.mp4", [mucosa()] * 2, setup=setup))[0]
    shown = np.rot90(mucosa(), turns)[:, :: -1 if mirrored else 1]
    assert difference(frame.picture.rgb(), shown) < 2
    assert difference(frame.picture.view((10, 20, 60, 80), (60, 50)), shown[20:80, 10:60]) < 2


def test_anamorphic_video_is_stretched(tmp_path):
    wide = mucosa((96, 192))
    setup = tagged(sample_aspect_ratio=Fraction(2))
    frame = read(write_video(tmp_path / "a.mp4", [wide[:, ::2]] * 2, setup=setup))[0]
    assert difference(frame.picture.rgb(), wide) < 2


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_interlaced_video_does_not_comb(tmp_path, codec):
    woven = mucosa()
    woven[1::2] = mucosa(seed=1)[1::2]
    path = write_video(tmp_path / "a.ts", [woven] * 12, codec, options={"flags": "+ildct+ilme"})
    frames = read(path)
    assert len(frames) == 12
    green = frames[5].picture.rgb()[..., 1]
    assert difference(green[::2], green[1::2]) < 2 < difference(woven[::2], woven[1::2]) / 4


def bordered(number):
    return on_screen(np.roll(mucosa((160, 200)), number, axis=1), (180, 320), 110, 10)


def test_a_view_matches_that_of_the_frame_as_a_still(tmp_path):
    path = write_video(tmp_path / "a.mp4", map(bordered, range(3)))
    with av.open(path) as container:
        saved = still(next(container.decode(video=0)).to_ndarray(format="rgb24"))
    frame = read(path)[0]
    assert frame.field_xyxy == saved.field_xyxy
    views = (one.picture.view(frame.field_xyxy, (64, 64)) for one in (frame, saved))
    assert difference(*views) < 1.2


@pytest.mark.parametrize("key_frames_every", ["10", "250"])
@pytest.mark.parametrize("opening", [0, 200], ids=["dark", "title card"])
def test_the_crop_is_steady_after_any_opening(tmp_path, opening, key_frames_every):
    pictures = [np.full((180, 320, 3), opening, np.uint8)] * 30 + list(map(bordered, range(30)))
    pictures[45][:, 240:] = 8  # a side falls dark
    options = {"g": key_frames_every, "sc_threshold": "0"}
    frames = read(write_video(tmp_path / "a.mp4", pictures, options=options))
    (box,) = {frame.field_xyxy for frame in frames}
    assert box == pytest.approx((110, 10, 310, 170), abs=8)


def test_tissue_outside_the_usual_crop_is_never_hidden(tmp_path):
    pictures = list(map(bordered, range(40)))
    pictures[17] = mucosa((180, 320))
    frames = read(write_video(tmp_path / "a.mp4", pictures))
    assert frames[17].field_xyxy == (0, 0, 320, 180)
    assert frames[16].field_xyxy == frames[18].field_xyxy != frames[17].field_xyxy


def test_a_tag_that_is_not_utf8(tmp_path):
    def setup(stream):
        stream.container.metadata["title"] = "XXXX"

    path = write_video(tmp_path / "a.avi", [mucosa()] * 3, "mjpeg", setup=setup)
    path.write_bytes(path.read_bytes().replace(b"XXXX", "结肠".encode("gbk")))
    assert [type(frame) for frame in read(path)] == [Frame] * 3


def test_inputs_that_are_no_video_get_a_message(tmp_path, capfd):
    part = write_video(tmp_path / "part.ts", [mucosa()] * 3)
    whole = write_video(tmp_path / "whole.mp4", [mucosa()] * 3).read_bytes()
    cases = {
        "empty.mp4": (b"", "is empty"),
        "notes.txt": (b"some notes\n" * 500, "not a video"),
        "list.mp4": (f"ffconcat version 1.0\nfile {part.name}\n".encode(), "not a video"),
        "unfinished.mp4": (whole[:32] + whole[whole.find(b"mdat") - 4 :], "did not finish"),
        "header.mp4": (whole[: whole.find(b"mdat") + 20], "no frame"),
    }
    for name, (data, message) in cases.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(MediaError, match=f"{name}.*{message}"):
            open_study(tmp_path / name)
    with pytest.raises(MediaError, match="does not exist"):
        open_study(tmp_path / "absent.mp4")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("limit", ["MAX_PIXELS", "MAX_FRAMES"])
def test_limits(tmp_path, monkeypatch, limit):
    path = write_video(tmp_path / "a.mp4", [mucosa()] * 6)
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(MediaError, match="limit"):
        open_study(path)
