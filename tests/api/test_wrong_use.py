import subprocess
import sys

import pytest
from support.toy_models import toy_segmenter

import endolens
from endolens import InputError

EXTRAS = "torch timm scipy sklearn statsmodels matplotlib pycocotools highdicom distributed onnx"
PLAIN_INSTALL = f"""
import sys
sys.modules.update(dict.fromkeys({EXTRAS!r}.split()))
import endolens
for name in endolens.__all__:
    getattr(endolens, name)
import endolens.reports.formats.coco, endolens.reports.formats.table, endolens.reports.formats.video
for call in (
    lambda: endolens.train("polyp-fast", "data", "run"),
    lambda: endolens.export("polyp-fast", onnx="a.onnx"),
    lambda: endolens.evaluate("data", model="polyp-fast"),
):
    try:
        call()
    except endolens.InputError as error:
        print(str(error).split()[-1])
"""


def test_a_plain_install_imports_every_function_and_names_the_missing_extra(tmp_path):
    said = subprocess.check_output([sys.executable, "-c", PLAIN_INSTALL], cwd=tmp_path, text=True)
    assert said.split() == ['".[train]"', '".[train]"', '".[evaluate]"']


def test_a_file_in_the_place_of_the_results_is_refused_before_the_data_is_read(tmp_path):
    (file := tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="is not a folder"):
        endolens.train("polyp-fast", tmp_path / "absent", file)
    with pytest.raises(InputError, match="is not a folder"):
        endolens.check(tmp_path / "absent", file / "audit")
    with pytest.raises(InputError, match="is not a folder"):
        endolens.split(tmp_path / "absent", file)


def test_a_pattern_that_matches_no_file_is_not_a_complete_batch(tmp_path):
    with pytest.raises(InputError, match="at least one"):
        endolens.scan_many(tmp_path.glob("*.mp4"), tmp_path, model=toy_segmenter(tmp_path / "m"))


def test_export_leaves_a_shipped_model_as_it_is(tmp_path):
    with pytest.raises(InputError, match="would rewrite the installed"):
        endolens.export("polyp-fast", data=tmp_path / "absent")
    with pytest.raises(InputError, match="is a folder"):
        endolens.export("polyp-fast", onnx=tmp_path)
