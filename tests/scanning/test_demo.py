import pytest
from typer.testing import CliRunner

import endolens
from endolens.api.demo import CLIP
from endolens.cli.main import app
from endolens.core.errors import InputError
from endolens.core.frames import box_iou


def test_the_shipped_model_finds_the_phantoms_polyp_and_nothing_else(tmp_path):
    result = endolens.demo(tmp_path)
    (finding,), (frames,) = result.findings, result.truth.polyps
    assert (result.status, result.report.source.synthetic) == ("complete", True)
    assert finding.first_frame == pytest.approx(frames[0], abs=5)
    assert finding.last_frame == pytest.approx(frames[-1], abs=5)
    assert box_iou(finding.box_xyxy, result.truth.box(finding.best_frame)) > 0.5

    again = CliRunner().invoke(app, ["demo", "-o", str(tmp_path)], catch_exceptions=False)
    assert again.exit_code == 0 and "is synthetic" in again.stdout
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == [result.folder]


def test_the_demo_overwrites_no_other_video(tmp_path):
    (tmp_path / CLIP).write_bytes(b"a recording")
    with pytest.raises(InputError, match="not the demo's clip"):
        endolens.demo(tmp_path)
    assert (tmp_path / CLIP).read_bytes() == b"a recording"
