import json
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support.recordings import numbered, write_video
from support.toy_models import toy_segmenter
from typer.testing import CliRunner

import endolens
from endolens import InputError
from endolens.api import bench as api
from endolens.cli.main import app
from endolens.media.images import write_image
from endolens.timing import decoding
from endolens.timing.inputs import Synthetic

TINY = (
    Synthetic("Small video", (96, 128), piece_frames=5),
    Synthetic("Small JPEGs", (64, 64), is_video=False, piece_frames=3),
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy_segmenter(tmp_path_factory.mktemp("models") / "toy")


@pytest.fixture
def places(tmp_path, monkeypatch):
    """The working folder and the temporary one, both empty."""
    for name in ("here", "temp"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    monkeypatch.setattr(api, "SYNTHETIC", TINY)
    return lambda: [path.name for name in ("here", "temp") for path in (tmp_path / name).iterdir()]


@pytest.fixture
def clip(tmp_path):
    write_video(path := tmp_path / "case [1].mp4", map(numbered, range(20)))
    return path


def test_joined_pieces_play_on_evenly_with_a_polyp_in_every_tenth(tmp_path):
    with av.open(str(TINY[0].write(tmp_path, 12))) as container:
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(60) / 25)
    firsts = [frame.to_ndarray() for frame in frames[::5]]
    assert [n for n, one in enumerate(firsts) if (one != firsts[0]).any()] == [1, 11]


def test_a_synthetic_folder_has_every_frame_in_its_size(tmp_path):
    folder = TINY[1].write(tmp_path, 4)
    assert [cv2.imread(str(folder / f"{n}.jpg")).shape for n in range(12)] == [(64, 64, 3)] * 12
    assert len(list(folder.iterdir())) == 12


def test_the_baseline_decodes_each_still_once_and_passes_a_damaged_one(tmp_path, monkeypatch):
    for n in range(300):
        (tmp_path / f"{n}.jpg").write_bytes(b"damaged")
    seen, read = [], decoding.read_image
    monkeypatch.setattr(decoding, "read_image", lambda path: (seen.append(path), read(path)))
    decoding.decoding_seconds(tmp_path)
    assert sorted(seen) == sorted(tmp_path.iterdir())


def test_an_input_grows_until_its_scan_is_long_enough(places, model, monkeypatch):
    clock, scan_many = [0.0], api.scan_many

    def ten_a_second(*arguments, **options):
        batch = scan_many(*arguments, **options)
        clock[0] += sum(scan.coverage.frames for scan in batch.scans.values()) / 10
        return batch

    monkeypatch.setattr(api, "scan_many", ten_a_second)
    monkeypatch.setattr(api, "perf_counter", lambda: clock[0])
    result = endolens.bench(model=model, seconds=3)
    video, folder = result.speeds
    assert result.synthetic
    assert (video.frames, video.scan_s, video.frames_per_s) == pytest.approx((30, 3, 10))
    assert video.times_real_time == pytest.approx(10 / 25)
    assert (folder.frames in (30, 33), folder.times_real_time) == (True, None)
    assert places() == []


def test_the_command_says_that_its_input_is_synthetic_and_keeps_only_its_json(places):
    done = CliRunner().invoke(app, ["bench", "--seconds=0.001", "--precision=f32", "-o", "a.json"])
    assert done.exit_code == 0, done.output
    assert "synthetic" in done.output and "Small video" in done.output
    assert places() == ["a.json"]
    saved = json.loads(Path("a.json").read_bytes())
    assert (saved["format"], saved["synthetic"]) == (1, True)
    assert [(one["model"], one["precision"], one["frames"]) for one in saved["speeds"]] == [
        ("polyp-fast", "f32", 10),
        ("capsule-bleeding", "f32", 6),
    ]
    for one in saved["speeds"]:
        assert one["frames_per_s"] == pytest.approx(one["frames"] / one["scan_s"])
        assert one["share_of_decoding"] == pytest.approx(one["decoding_s"] / one["scan_s"])


def test_a_users_own_inputs_are_scanned_whole(places, model, clip, tmp_path):
    write_image(image := tmp_path / "day" / "one.png", numbered(1))
    write_video(tmp_path / "day" / "two.mp4", map(numbered, range(7)))
    result = endolens.bench([clip, image, image.parent], model=model)
    assert not result.synthetic
    assert [(one.input, one.frames, one.duration_s) for one in result.speeds] == [
        ("case [1].mp4", 20, pytest.approx(0.8)),
        ("one.png", 1, None),
        ("day", 8, None),
    ]
    assert places() == []


def test_a_second_model_is_timed_and_named(model, clip, tmp_path):
    line = ["bench", str(clip), f"--model={model}", f"--check={toy_segmenter(tmp_path / 'other')}"]
    assert "toy + other" in CliRunner().invoke(app, line).output


def test_frames_that_were_not_read_do_not_count_as_speed(places, model, tmp_path):
    write_image(tmp_path / "day" / "1.png", numbered(1))
    (tmp_path / "day" / "2.png").write_bytes(b"damaged")
    line = ["bench", str(tmp_path / "day"), f"--model={model}", "-o", str(tmp_path / "a.json")]
    done = CliRunner().invoke(app, line)
    (speed,) = json.loads((tmp_path / "a.json").read_bytes())["speeds"]
    assert (done.exit_code, speed["frames"], speed["unreadable"]) == (3, 1, 1)
    assert "not read" in done.output and "synthetic" not in done.output


def test_wrong_use_is_refused_before_any_work(places, model, clip):
    steps = []
    for options, message in [
        ({"paths": [clip, "absent.mp4"]}, "does not exist"),
        ({"out": clip}, "not a JSON file"),
        ({"out": clip / "a.json"}, "not a folder"),
        ({"seconds": 0}, "above 0"),
        ({"seconds": float("nan")}, "above 0"),
        ({"model": "absent"}, "not a model"),
        ({"device": "tpu"}, "cpu, cuda"),
        ({"precision": "bf16"}, "cannot run in bf16"),
    ]:
        with pytest.raises(InputError, match=message):
            endolens.bench(**{"model": model} | options, progress=lambda *step: steps.append(step))
    assert steps == places() == []


def test_an_interrupted_run_leaves_nothing(places, model):
    def stop(step, done, total):
        if done == 3:
            assert places()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        endolens.bench(model=model, progress=stop)
    assert places() == []


def test_it_needs_no_extra(clip, model):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'scipy', 'sklearn', 'onnx']));"
        "import endolens; print(endolens.bench(sys.argv[1], model=sys.argv[2]).speeds[0].frames)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, clip, model]).strip() == b"20"
