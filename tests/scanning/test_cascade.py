import csv
import json
import math

import pytest
from support.checking import scene, strict_checker
from support.reviewing import by_time, write_video
from support.scans import LEFT, RIGHT, contents, spans, stop_at
from support.toy_models import toy_classifier, toy_segmenter
from typer.testing import CliRunner

import endolens
from endolens.api import scan as api
from endolens.cli.main import app
from endolens.core.errors import InputError, ModelError
from endolens.core.frames import box_iou
from endolens.media.images import write_image
from endolens.runtime import card
from endolens.scanning import checker, pipeline


def logistic(logit):
    return 1 / (1 + math.exp(-logit))


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    return strict_checker(tmp_path_factory.mktemp("models") / "strict")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """At 10 a second: a pale patch in frames 2-71, and beside it a lesion in 10-69."""
    frames = [scene(*[RIGHT] * (10 <= n < 70), pale=[LEFT] * (2 <= n < 72)) for n in range(90)]
    return write_video(tmp_path_factory.mktemp("videos") / "colon.mp4", frames)


@pytest.fixture(scope="module")
def checked(clip, segmenter, strict, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return endolens.scan(clip, out, model=segmenter, check=strict, masks=True)


@pytest.fixture
def loads(monkeypatch):
    """The models that are loaded as checkers."""
    names = []
    checker._load.cache_clear()
    monkeypatch.setattr(checker, "load", lambda m, **k: names.append(m) or endolens.load(m, **k))
    return names


def still(path, *lesions, pale=()):
    write_image(path, scene(*lesions, pale=pale))
    return path


def test_a_doubted_finding_is_judged_by_its_own_region_and_stays_listed(checked):
    lesion, patch = checked.findings
    assert (spans(checked), checked.report.checker.name) == ([(2, 71), (10, 69)], "strict")
    assert (lesion.doubted, patch.doubted, patch.flagged) == (False, True, True)
    assert lesion.score == lesion.check.check_score == pytest.approx(logistic(2.75), abs=0.03)
    assert patch.score == patch.check.check_score == pytest.approx(logistic(-2), abs=0.06)
    assert patch.check.read_score == pytest.approx(logistic(2), abs=0.06)


def test_only_doubt_costs_more_frames_and_those_are_spread_over_the_finding(checked):
    lesion, patch = checked.findings
    assert lesion.check.frames == (lesion.best_frame,)
    assert patch.check.frames[0] == patch.best_frame
    assert sorted(min((frame - 2) // 20, 2) for frame in patch.check.frames) == [0, 1, 2]


def test_frames_and_masks_stay_the_readers_and_an_agreed_outline_is_the_checkers(
    checked, clip, segmenter, tmp_path
):
    alone = endolens.scan(clip, tmp_path, model=segmenter, masks=True)
    ours, theirs = contents(checked.folder), contents(alone.folder)
    assert all(ours[name] == theirs[name] for name in theirs if name.startswith(("masks", "fra")))
    (patch, lesion), (patch_alone, lesion_alone) = by_time(checked), by_time(alone)
    assert (lesion.check.outlined, patch.check.outlined) == (True, False)
    assert patch.outline == patch_alone.outline and lesion.outline != lesion_alone.outline
    assert box_iou(lesion.box_xyxy, RIGHT) > 0.7 and checked.report.id != alone.report.id


def test_a_later_frame_can_lift_the_doubt_of_the_best_one(segmenter, strict, tmp_path):
    # This reader is sure of both, so it shows the larger, pale view.
    sure = toy_segmenter(tmp_path / "sure", calibration=card.Calibration(temperature=0.2))
    frames = [scene(pale=[(20, 30, 110, 120)])] * 20 + [scene(LEFT)] * 4
    path = write_video(tmp_path / "a.mp4", frames)
    (finding,) = endolens.scan(path, tmp_path, model=sure, check=strict).findings
    assert finding.best_frame < 20 <= finding.check.frames[1]
    assert not finding.doubted and not finding.check.outlined


def test_doubt_changes_the_order_and_what_top_keeps(strict, tmp_path):
    sure = toy_segmenter(tmp_path / "sure", calibration=card.Calibration(temperature=0.05))
    (folder := tmp_path / "stills").mkdir()
    still(folder / "1.png", pale=[LEFT])
    still(folder / "2.png", LEFT)
    for check, first in ((None, "1.png"), (strict, "2.png")):
        scan = endolens.scan(folder, tmp_path / first, model=sure, check=check, top=1)
        assert ([one.name for one in scan.findings], scan.report.omitted) == ([first], 1)


def test_two_findings_never_share_an_outline(strict, segmenter, tmp_path):
    rgb = scene((40, 40, 120, 120), (160, 60, 200, 100), pale=[(120, 60, 160, 100)])
    write_image(tmp_path / "a.png", rgb)
    picky = toy_segmenter(tmp_path / "picky", mask_threshold=0.98)
    scan = endolens.scan(tmp_path / "a.png", tmp_path / "out", model=picky, check=segmenter)
    small, large = sorted(scan.findings, key=lambda one: one.check.outlined)
    assert not small.doubted and small.box_xyxy[0] > 150
    assert large.box_xyxy[0] < 50 and large.box_xyxy[2] > 190


def test_a_resumed_scan_equals_an_unbroken_one(
    checked, clip, segmenter, strict, tmp_path, monkeypatch
):
    options, sizes = {"model": segmenter, "check": strict, "masks": True}, []
    for frame in (12, 45, 68, 81):
        monkeypatch.setattr(pipeline, "CHECKPOINT_S", 0)
        with pytest.raises(KeyboardInterrupt):
            endolens.scan(clip, tmp_path, progress=stop_at(frame), **options)
        saved = json.loads(next(tmp_path.rglob("checkpoint.json")).read_bytes())
        sizes.append((saved["next_frame"], len(saved["waiting"]["views"])))
    assert [frame for frame, _ in sizes] == [12, 45, 68, 81]
    assert all(0 < held <= 6 for _, held in sizes)
    endolens.scan(clip, tmp_path, **options)
    assert contents(tmp_path) == contents(checked.folder.parent)


def test_a_checked_scan_never_continues_an_unchecked_one(
    checked, clip, segmenter, strict, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline, "CHECKPOINT_S", 0)
        endolens.scan(clip, tmp_path, model=segmenter, masks=True, progress=stop_at(20))
    assert endolens.scan(clip, tmp_path, model=segmenter, check=strict, masks=True).report == (
        checked.report
    )


@pytest.mark.parametrize("where", ["jobs", "scheduler"])
def test_workers_give_the_same_files(checked, clip, segmenter, strict, tmp_path, request, where):
    spread = {"jobs": 2} if where == "jobs" else {where: request.getfixturevalue(where)}
    inputs = [clip, still(tmp_path / "a.png", LEFT)]
    endolens.scan_many(inputs, tmp_path, model=segmenter, check=strict, masks=True, **spread)
    assert contents(tmp_path / "colon") == contents(checked.folder)


def test_the_checker_is_loaded_for_the_first_finding_and_once(segmenter, strict, tmp_path, loads):
    options = {"out": tmp_path / "out", "model": segmenter, "check": strict}
    spare = endolens.scan(still(tmp_path / "clean.png"), top=1, **options)
    assert not loads and spare.findings[0].check is None
    endolens.scan_many([still(tmp_path / f"{n}.png", LEFT, RIGHT) for n in "ab"], **options)
    assert loads == [strict]


def test_an_unfit_checker_is_refused_before_any_work(clip, segmenter, classifier, tmp_path):
    ulcers = toy_segmenter(tmp_path / "ulcers", classes=("normal", "ulcer"))
    for check in (classifier, ulcers, "no-such-model"):
        with pytest.raises(ModelError, match=r"cannot check|is not a model"):
            endolens.scan(clip, tmp_path / "out", model=segmenter, check=check)
    assert not (tmp_path / "out").exists()


def test_a_checker_outlines_a_classifiers_box(strict, tmp_path):
    boxes = toy_classifier(tmp_path / "boxes", classes=("normal", "polyp"))
    scan = endolens.scan(still(tmp_path / "a.png", LEFT), tmp_path, model=boxes, check=strict)
    assert scan.findings[0].outline and box_iou(scan.findings[0].box_xyxy, LEFT) > 0.7


def test_the_command_names_doubts_and_refuses_an_unknown_device(segmenter, strict, tmp_path):
    image = still(tmp_path / "a.png", RIGHT, pale=[LEFT])
    line = list(map(str, ["scan", image, "-o", tmp_path, "--model", segmenter, "--check", strict]))
    said = CliRunner().invoke(app, line, catch_exceptions=False).stdout
    assert "2 findings in 1 frame; strict doubts 1." in said and said.count(", doubted") == 1
    with pytest.raises(InputError, match="tpu"):
        CliRunner().invoke(app, [*line, "--device", "tpu"], catch_exceptions=False)


def test_conversions_carry_the_doubt(checked, tmp_path):
    with endolens.convert(checked, "csv", tmp_path).path.open(encoding="utf-8-sig") as file:
        rows = [(row["doubted"], row["checker"]) for row in csv.DictReader(file)]
    assert rows == [("0", "strict"), ("1", "strict")]
    coco = json.loads(endolens.convert(checked, "coco", tmp_path).path.read_bytes())
    assert [one["attributes"]["doubted"] for one in coco["annotations"]] == [False, True]
    report = endolens.convert(checked, "dicom", tmp_path).path / "report.dcm"
    assert report.read_bytes().count(b"The second model doubts") == 1
    assert "1 doubted" in (checked.folder.parent / "index.html").read_text(encoding="utf-8")


def test_few_processes_share_a_gpu_and_each_is_told_the_device(segmenter, tmp_path, monkeypatch):
    model, asked = endolens.load(segmenter), []
    monkeypatch.setattr(api, "load_scanner", lambda *_, **__: model)
    monkeypatch.setattr(api, "_scan_all", lambda *given: asked.extend(given[-3:-1]))
    images = [still(tmp_path / f"{n}.png") for n in range(6)]
    endolens.scan_many(images, tmp_path / "out", device="cuda:1", jobs=6)
    worker, jobs = asked
    assert (worker.device, jobs) == ("cuda:1", 4)
