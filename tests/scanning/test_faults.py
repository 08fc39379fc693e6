import errno
import shutil

import pytest
from support.scans import LEFT, RIGHT, contents, spans, stop_at, write_frames
from support.toy_models import toy_segmenter

import endolens
from endolens.core.errors import InputError
from endolens.media.images import read_image, write_image
from endolens.scanning import pipeline
from endolens.scanning.results import read_scan


@pytest.fixture(autouse=True)
def _checkpoint_each_frame(monkeypatch, request):
    if "resume" in request.node.name:
        monkeypatch.setattr(pipeline, "CHECKPOINT_S", 0)


@pytest.fixture
def stills(tmp_path):
    return write_frames(tmp_path / "stills", {"a/1.png": [LEFT], "2.png": []})


@pytest.mark.parametrize("model", ["segmenter", "classifier"])
@pytest.mark.parametrize("options", [{"masks": True}, {"top": 3}])
def test_a_resumed_scan_equals_an_unbroken_one(
    video, tmp_path, request, monkeypatch, model, options
):
    options = options | {"model": request.getfixturevalue(model)}
    for frame in (12, 45, 52):
        with pytest.raises(KeyboardInterrupt):
            endolens.scan(video, tmp_path / "broken", progress=stop_at(frame), **options)
        # A kill leaves half a line behind.
        for path in (tmp_path / "broken").rglob("work/*.*"):
            if path.suffix in (".csv", ".jsonl"):
                path.write_bytes(path.read_bytes() + b"53,half")
    monkeypatch.undo()
    seen = []
    endolens.scan(video, tmp_path / "broken", progress=lambda *p: seen.append(p[1]), **options)
    endolens.scan(video, tmp_path / "whole", **options)
    assert seen == list(range(53, 101))
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def test_a_scan_does_not_resume_with_other_settings_or_a_damaged_checkpoint(
    video, segmenter, tmp_path
):
    for spoil, options in ((False, {"sensitivity": 1.0}), (True, {})):
        with pytest.raises(KeyboardInterrupt):
            endolens.scan(video, tmp_path, model=segmenter, progress=stop_at(20))
        if spoil:
            next(tmp_path.rglob("checkpoint.json")).write_text("{")
        seen = []
        endolens.scan(
            video,
            tmp_path,
            model=segmenter,
            progress=lambda *p, seen=seen: seen.append(p[1]),
            **options,
        )
        assert seen[0] == 1


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_scan_never_looks_complete(video, segmenter, tmp_path, error):
    with pytest.raises((KeyboardInterrupt, OSError)):
        endolens.scan(video, tmp_path, model=segmenter, progress=stop_at(60, error))
    assert read_scan(tmp_path / "colon").status == "incomplete"
    for page in ("index.html", "colon/review.html"):
        assert "did not finish" in (tmp_path / page).read_text()


def test_an_interrupted_rerun_leaves_the_earlier_result_whole(
    video, segmenter, classifier, tmp_path
):
    endolens.scan(video, tmp_path, model=segmenter)
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        endolens.scan(video, tmp_path, model=classifier, progress=stop_at(60))
    assert contents(tmp_path) == before


def test_a_rerun_removes_its_stale_files_and_nothing_else(stills, segmenter, tmp_path):
    first = endolens.scan(stills, tmp_path / "out", model=segmenter, masks=True)
    mine = {"decisions.json": b"{}", "pictures/mine.jpg": b"x", "masks/2.png": b"redrawn"}
    for name, content in mine.items():
        (first.folder / name).write_bytes(content)
    blind = toy_segmenter(tmp_path / "blind", threshold=1.0)
    second = endolens.scan(stills, tmp_path / "out", model=blind)
    after = contents(first.folder)
    assert second.folder == first.folder and second.report.id != first.report.id
    assert {name: after.pop(name) for name in mine} == mine
    assert set(after) == {"findings.json", "frames.csv", "sightings.jsonl", "review.html"}
    assert not (first.folder / "masks/a").exists()


def test_an_edited_mask_is_never_overwritten(stills, segmenter, tmp_path):
    mask = (
        endolens.scan(stills, tmp_path / "out", model=segmenter, masks=True).folder / "masks/2.png"
    )
    write_image(mask, read_image(stills / "2.png"))
    before = contents(tmp_path / "out")
    with pytest.raises(InputError, match=r"2\.png was added or edited"):
        endolens.scan(stills, tmp_path / "out", model=segmenter, masks=True)
    assert contents(tmp_path / "out") == before


def test_a_second_run_on_one_folder_is_refused(video, segmenter, tmp_path):
    refusals = []

    def intrude(step, done, total):
        if done == 30:
            with pytest.raises(InputError, match="Another scan") as refusal:
                endolens.scan(video, tmp_path, model=segmenter)
            refusals.append(refusal)

    scan = endolens.scan(video, tmp_path, model=segmenter, progress=intrude)
    assert len(refusals) == 1 and spans(scan) == [(10, 39), (80, 99)]


def test_a_later_input_with_the_same_name_destroys_nothing(segmenter, tmp_path):
    out = tmp_path / "out"
    write_frames(tmp_path, {"a/case.png": [LEFT], "b/case.png": []})
    first = endolens.scan(tmp_path / "a/case.png", out, model=segmenter)
    (first.folder / "decisions.json").write_text("{}")
    before = contents(first.folder)
    assert endolens.scan(tmp_path / "b/case.png", out, model=segmenter).folder == out / "case-2"
    assert contents(first.folder) == before
    # A recorder's card holds another study under the same path.
    write_frames(tmp_path, {"a/case.png": [LEFT, RIGHT]})
    newer = endolens.scan(tmp_path / "a/case.png", out, model=segmenter)
    assert (newer.folder, len(newer.findings)) == (out / "case", 2)
    assert contents(out / "case-earlier") == before


@pytest.mark.parametrize("out", [".", "results", ".."])
def test_results_in_or_around_the_input_are_not_read_as_frames(stills, segmenter, out):
    before = contents(stills)
    first, second = (endolens.scan(stills, stills / out, model=segmenter, masks=True) for _ in "12")
    assert first == second and second.coverage.frames == 2
    assert first.folder.resolve() != stills and before.items() <= contents(stills).items()


def test_an_out_that_belongs_to_something_else_is_refused(stills, segmenter, tmp_path):
    (tmp_path / "index.html").write_text("a home page")
    for out in (tmp_path, tmp_path / "index.html", tmp_path / "index.html" / "below"):
        with pytest.raises(InputError, match=r"index\.html"):
            endolens.scan(stills, out, model=segmenter)
    assert (tmp_path / "index.html").read_text() == "a home page"


def test_a_copied_result_is_still_replaced_cleanly(stills, segmenter, tmp_path):
    endolens.scan(stills, tmp_path / "out", model=segmenter, masks=True)
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    assert not (endolens.scan(stills, tmp_path / "copy", model=segmenter).folder / "masks").exists()
