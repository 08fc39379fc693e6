import shutil

import pytest
from support.jobs import work
from support.scans import LEFT, contents, spans, stop_at, write_frames

import endolens
from endolens.core.errors import InputError
from endolens.scanning.executors import run_jobs
from endolens.scanning.results import read_scan


@pytest.fixture(scope="module")
def inputs(video, tmp_path_factory):
    """Two copies of a video under one name, a file that is no video, and a folder."""
    root = tmp_path_factory.mktemp("inputs")
    for patient in ("PATIENT-A", "PATIENT-B"):
        (root / patient).mkdir()
        shutil.copy(video, root / patient)
    (root / "PATIENT-A/bad.mp4").write_bytes(b"not a video")
    stills = write_frames(root / "stills", {"1.png": [LEFT]})
    return [
        root / "PATIENT-A/colon.mp4",
        root / "PATIENT-A/bad.mp4",
        root / "PATIENT-B/colon.mp4",
        stills,
    ]


@pytest.fixture(scope="module")
def alone(inputs, segmenter, tmp_path_factory):
    return endolens.scan_many(inputs + inputs[:1], tmp_path_factory.mktemp("out"), model=segmenter)


def test_a_bad_study_stops_nothing_and_is_in_the_index(alone, inputs):
    out = alone.index.parent
    assert [scan.folder.name for scan in alone.scans.values()] == ["colon", "colon-2", "stills"]
    assert list(alone.failures) == [inputs[1]] and not alone.complete
    assert spans(alone.scans[inputs[2]]) == [(10, 39), (80, 99)]
    assert read_scan(out / "bad").status == "incomplete"
    assert "bad.mp4" in alone.index.read_text()
    assert not any(b"PATIENT" in content for content in contents(out).values())


def test_local_processes_give_the_same_files(alone, inputs, segmenter, tmp_path):
    endolens.scan_many(inputs, tmp_path, model=segmenter, jobs=2)
    assert contents(tmp_path) == contents(alone.index.parent)


def test_a_cluster_gives_the_same_files_after_losing_a_worker(
    alone, inputs, segmenter, scheduler, tmp_path
):
    ((item, outcome),) = run_jobs(work, [tmp_path / "dies-once"], scheduler=scheduler)
    assert item.exists() and isinstance(outcome, int)
    endolens.scan_many(inputs, tmp_path / "out", model=segmenter, scheduler=scheduler)
    assert contents(tmp_path / "out") == contents(alone.index.parent)


def test_an_address_that_is_no_schedulers_is_refused(inputs, segmenter, tmp_path):
    with pytest.raises(InputError, match="No Dask scheduler"):
        endolens.scan_many(inputs, tmp_path, model=segmenter, scheduler="nonsense://")


def test_a_stopped_batch_skips_what_it_had_finished_and_a_finished_one_starts_afresh(
    alone, inputs, segmenter, tmp_path
):
    with pytest.raises(KeyboardInterrupt):
        endolens.scan_many(inputs, tmp_path, model=segmenter, progress=stop_at(5, study="colon-2"))
    statuses = [read_scan(tmp_path / name).status for name in ("colon", "colon-2", "stills")]
    assert statuses == ["complete", "incomplete", "incomplete"]
    for expected in ({"colon-2", "stills"}, {"colon", "colon-2", "stills"}):
        steps = set()
        endolens.scan_many(
            inputs, tmp_path, model=segmenter, progress=lambda s, *_, steps=steps: steps.add(s)
        )
        assert steps - {"opening"} == expected
    assert contents(tmp_path) == contents(alone.index.parent)


def test_each_video_in_a_folder_is_a_study(inputs, segmenter, tmp_path):
    batch = endolens.scan_many(str(inputs[0].parents[1]), tmp_path, model=segmenter)
    assert sorted(scan.coverage.frames for scan in batch.scans.values()) == [1, 100, 100]
    assert {scan.status for scan in batch.scans.values()} == {"complete"}
    assert list(batch.failures) == [inputs[1]]


def test_an_input_that_has_gone_missing_keeps_its_earlier_result(inputs, segmenter, tmp_path):
    path = write_frames(tmp_path, {"case.png": [LEFT]}) / "case.png"
    folder = endolens.scan(path, tmp_path / "out", model=segmenter).folder
    before = contents(folder)
    path.unlink()
    batch = endolens.scan_many([path, inputs[3]], tmp_path / "out", model=segmenter)
    assert list(batch.failures) == [path] and contents(folder) == before
