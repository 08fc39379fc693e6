import json
import os
import subprocess
import sys
from operator import length_hint

import numpy as np
import pytest
from support.toy_models import toy_classifier, toy_frame, toy_segmenter

import endolens
from endolens.core.errors import EndolensError, InputError, ModelError
from endolens.core.frames import Unreadable
from endolens.media.pictures import still
from endolens.runtime.card import Parity, read_card
from endolens.runtime.decode import decode
from endolens.runtime.model import choose_precision

LARGE, SMALL = (40, 60, 140, 150), (220, 30, 280, 90)


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory):
    return endolens.load(toy_segmenter(tmp_path_factory.mktemp("segmenter")))


def test_detections_and_mask_are_in_pixels_of_the_source(segmenter):
    screen = np.zeros((300, 520, 3), np.uint8)
    screen[30:270, 180:500] = toy_frame(LARGE, SMALL)
    said = segmenter.predict(screen)
    expected = np.array([LARGE, SMALL]) + (180, 30, 180, 30)  # noqa: RUF005
    np.testing.assert_allclose(sorted(d.box_xyxy for d in said.detections), expected, atol=7)
    truth = screen[..., 2] > 180
    assert (said.mask() & truth).sum() / (said.mask() | truth).sum() > 0.85
    assert said.probabilities()[truth].mean() > 0.8
    assert said.probabilities()[:, :150].max() == 0


def test_a_clean_frame_is_not_stretched_into_a_lesion(segmenter):
    said = segmenter.predict(toy_frame())
    assert said.score < 0.01
    assert not said.flagged
    assert not said.mask().any()


def test_a_region_below_the_threshold_is_left_out_of_the_mask(tmp_path):
    rgb = toy_frame(LARGE)
    rgb[30:90, 220:280] = (120, 110, 170)  # a logit of 1.25
    lenient = endolens.load(toy_segmenter(tmp_path)).predict(rgb)
    strict = endolens.load(tmp_path, sensitivity=0.8).predict(rgb)
    assert (len(lenient.detections), len(strict.detections)) == (2, 1)
    assert lenient.mask()[60, 250]
    assert not strict.mask()[:, 200:].any()


def test_a_classifier_gives_its_class_and_box(tmp_path):
    said = endolens.load(toy_classifier(tmp_path)).predict(toy_frame((200, 60, 280, 120)))
    assert said.best.label == "bleeding"
    assert said.score == pytest.approx(1 / (1 + np.exp(-6.75)), abs=1e-3)
    np.testing.assert_allclose(said.best.box_xyxy, (200, 60, 280, 120), atol=3)


def test_a_stream_keeps_its_order_and_its_unreadable_frames(segmenter):
    lost = {0, 1, 7, 28, 29}
    frames = [
        Unreadable(n, "", None, "lost") if n in lost else still(toy_frame(*[LARGE] * (n % 2)), n)
        for n in range(30)
    ]
    results = [(frame.index, said and said.flagged) for frame, said in segmenter.stream(frames)]
    assert results == [(n, None if n in lost else bool(n % 2)) for n in range(30)]


@pytest.mark.parametrize("reading_s", [0, 1000])
@pytest.mark.parametrize("count", [0, 1, 8, 16, 43])
def test_each_frame_of_a_stream_gets_its_own_answer(tmp_path, monkeypatch, reading_s, count):
    monkeypatch.setattr("endolens.runtime.cpu._READING_S", reading_s)
    model = endolens.load(toy_segmenter(tmp_path), threads=1)
    frames = [still(toy_frame((5 * n, 60, 5 * n + 60, 120)), n) for n in range(count)]
    unread = iter(frames)
    for done, (frame, (_, said)) in enumerate(zip(frames, model.stream(unread), strict=True)):
        np.testing.assert_allclose(said.logits, model.predict_frame(frame).logits, atol=1e-4)
        assert count - length_hint(unread) - done <= (16 if reading_s else 4)


def test_a_score_that_is_not_a_number_is_never_called_clean(segmenter):
    frame = still(toy_frame())
    outputs = {"logits": np.full((1, 16, 16), np.nan, np.float32)}
    with pytest.raises(EndolensError, match="no valid score"):
        decode(outputs, frame.picture.rgb(), frame, segmenter.card)


@pytest.mark.parametrize("array", [np.zeros((8, 8, 3)), np.zeros((8, 8), np.uint8)])
def test_other_arrays_are_refused(segmenter, array):
    with pytest.raises(InputError, match="uint8"):
        segmenter.predict(array)


def test_a_precision_that_failed_parity_is_never_used(tmp_path):
    failed = Parity(frames=9, same_decision=0, score_difference=1, dice_difference=1, passed=False)
    folder = toy_segmenter(tmp_path, precisions={"bf16": failed})
    assert endolens.load(folder).precision == "f32"
    with pytest.raises(ModelError, match="parity"):
        endolens.load(folder, precision="bf16")


@pytest.mark.parametrize(
    ("native", "vnni", "speedups", "chosen"),
    [
        (("bf16", "f32"), True, {"bf16": 1.8, "int8": 2.5}, "int8"),
        (("bf16", "f32"), True, {"bf16": 1.8, "int8": 1.5}, "bf16"),
        (("f32",), True, {"bf16": 1.8, "int8": 1.5}, "int8"),
        (("f32",), False, {"bf16": 1.8, "int8": 2.5}, "f32"),
        (("bf16", "f32"), True, {"bf16": 0.9, "int8": 1.0}, "f32"),
        (("bf16", "f32"), True, {"bf16": None}, "bf16"),
    ],
)
def test_auto_is_the_fastest_that_the_cpu_has(
    segmenter, monkeypatch, native, vnni, speedups, chosen
):
    monkeypatch.setattr("endolens.runtime.model.native_precisions", lambda _: native)
    monkeypatch.setattr("endolens.runtime.model.has_int8", lambda: vnni)
    same = {"frames": 200, "same_decision": 1, "score_difference": 0, "dice_difference": 0}
    found = {name: Parity(**same, passed=True, speedup=x) for name, x in speedups.items()}
    card = segmenter.card.model_copy(update={"precisions": found})
    assert choose_precision(card, "auto") == chosen


def test_a_cpu_whose_int8_sums_overflow_is_noticed():
    ask = "from endolens.runtime.model import has_int8; print(has_int8())"
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", ask], env=older).strip() == b"False"


def test_broken_model_folders_are_named(tmp_path):
    with pytest.raises(ModelError, match="is not a model"):
        endolens.load(tmp_path)
    card = toy_segmenter(tmp_path) / "card.json"
    (tmp_path / "model.onnx").write_bytes(b"cut off")
    with pytest.raises(ModelError, match=r"model\.onnx"):
        endolens.load(tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"another model's")
    with pytest.raises(ModelError, match="from another model"):
        endolens.load(tmp_path)
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 99}))
    with pytest.raises(ModelError, match="later endolens"):
        read_card(tmp_path)
    card.write_text("[")
    with pytest.raises(ModelError, match="damaged"):
        read_card(tmp_path)
