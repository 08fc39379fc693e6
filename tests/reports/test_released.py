"""Folders from an earlier release: they open, and scanning into them loses nothing."""

import csv
import json

import av
import pydicom
import pytest
from support.old_scans import released_model, released_scan
from support.scans import contents, spans
from support.toy_models import toy_segmenter
from typer.testing import CliRunner

import endolens
from endolens.cli.main import app
from endolens.core.errors import InputError
from endolens.scanning import folders
from endolens.scanning.results import read_scan

VERDICTS = ["accepted", "rejected", "missed"]


@pytest.fixture
def old(tmp_path):
    return released_scan(tmp_path)


@pytest.fixture
def retrained(tmp_path):
    """Other weights under the released model's name."""
    return toy_segmenter(tmp_path / "retrained", 96, name="blue")


def column(conversion, name):
    with conversion.path.open(encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def test_a_released_scan_opens_and_converts_with_its_decisions(old):
    scan = read_scan(old)
    assert (scan.status, spans(scan), scan.report.checker) == ("complete", [(1, 3), (9, 11)], None)
    table = endolens.convert(old, "csv")
    assert column(table, "verdict") == VERDICTS and column(table, "note")[0] == "sessile"
    coco = json.loads(endolens.convert(old, "coco").path.read_bytes())
    assert [one["bbox"] for one in coco["annotations"]] == [[16, 16, 32, 32]]
    assert column(endolens.convert(old, "manifest"), "label") == ["polyp"]
    with av.open(endolens.convert(old, "mp4").path) as overlay:
        assert len(list(overlay.decode(video=0))) == 12
    report = pydicom.dcmread(endolens.convert(old, "dicom").path / "report.dcm")
    assert "Rejected by a reader: 1" in " ".join(str(one.value) for one in report.iterall())


def test_a_stopped_released_scan_goes_on(tmp_path):
    released_scan(tmp_path, stopped=True)
    seen = []
    scan = endolens.scan(
        tmp_path / "colon.mp4",
        tmp_path / "out",
        model=released_model(tmp_path),
        progress=lambda *step: seen.append(step[1]),
    )
    assert seen == [11, 12] and spans(scan) == [(1, 3), (9, 11)]


def test_a_stopped_scan_starts_afresh_with_new_weights(tmp_path, retrained):
    released_scan(tmp_path, stopped=True)
    for out in ("out", "new"):
        endolens.scan(tmp_path / "colon.mp4", tmp_path / out, model=retrained)
    assert contents(tmp_path / "out") == contents(tmp_path / "new")


def test_the_same_weights_give_the_scan_that_the_decisions_are_on(old, tmp_path):
    endolens.scan(tmp_path / "colon.mp4", old.parent, model=released_model(tmp_path))
    assert column(endolens.convert(old.parent, "csv"), "verdict") == VERDICTS


def test_new_weights_keep_the_earlier_scan_with_its_decisions(old, retrained, tmp_path):
    before, kept = contents(old), old.with_name("colon-earlier")
    line = ["scan", tmp_path / "colon.mp4", "-o", old.parent, "--model", retrained]
    for _ in range(2):
        result = CliRunner().invoke(app, list(map(str, line)), catch_exceptions=False)
        assert result.exit_code == 0 and "kept in colon-earlier" in result.stdout
    assert contents(kept) == before and not old.with_name("colon-earlier-2").exists()
    assert "../colon-earlier/review.html" in (old / "review.html").read_text(encoding="utf-8")
    table = endolens.convert(old.parent, "csv")
    assert column(table, "verdict") == ["undecided"] * 2 + VERDICTS
    assert len(set(column(table, "weights"))) == 2

    # The reader's file was never put in the folder.
    saved = next(kept.glob("*decisions*")).rename(tmp_path / "saved.json")
    again = endolens.convert(old.parent, "csv", tmp_path / "again.csv", decisions=saved)
    assert again.path.read_bytes() == table.path.read_bytes()
    manifest = endolens.convert(old.parent, "manifest", decisions=saved)
    assert column(manifest, "group") == ["colon"]
    with pytest.raises(InputError, match=r"kept in .*colon-earlier"):
        endolens.convert(old, "csv", decisions=saved)


def test_a_scan_that_stops_as_it_replaces_one_keeps_it_once(old, retrained, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    before = contents(old)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folders, "publish", stop)
        endolens.scan(tmp_path / "colon.mp4", old.parent, model=retrained)
    endolens.scan(tmp_path / "colon.mp4", old.parent, model=retrained)
    assert contents(old.with_name("colon-earlier")) == before
    assert not old.with_name("colon-earlier-2").exists()


def test_other_options_still_replace_a_result_in_its_place(old, tmp_path):
    scan = endolens.scan(tmp_path / "colon.mp4", old.parent, model=released_model(tmp_path), top=1)
    assert len(scan.findings) == 1 and list(old.glob("*decisions*"))
    assert not old.with_name("colon-earlier").exists()
