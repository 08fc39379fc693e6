import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from support.toy_models import toy_frame
from support.training_data import TINY, manifest, toy_samples

import endolens
from endolens.core.errors import DatasetError, EndolensError, InputError, ModelError
from endolens.runtime.card import read_card
from endolens.runtime.graph import load_weights
from endolens.training.recipe import load_recipe
from endolens.training.run import train_model

BOX = (30, 40, 60, 70)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return toy_samples(tmp_path_factory.mktemp("data"), ["train"] * 33 + ["val"] * 9)


@pytest.fixture(scope="module")
def segmenter(samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("segmenter")
    data = [manifest(folder / "a.csv", samples[:20]), manifest(folder / "b.csv", samples[20:])]
    return endolens.train("polyp-fast", data, folder / "run", settings=TINY | {"epochs": 12})


@pytest.fixture(scope="module")
def classifier(samples, tmp_path_factory):
    settings = TINY | {"epochs": 25, "network.box_width": 16}
    folder = tmp_path_factory.mktemp("classifier")
    return train_model(load_recipe("capsule-bleeding", settings), samples, folder, export=False)


def quick(samples, out, recipe="polyp-fast", settings=(), **options):
    chosen = load_recipe(recipe, TINY | {"epochs": 3} | dict(settings))
    return train_model(chosen, samples, out, export=False, **options)


def tuned(parent, samples, out):
    settings = {"network": read_card(parent.model).recipe["network"], "epochs": 1}
    return quick(samples, out, "capsule-bleeding", settings, start_from=parent.model)


def test_training_ends_in_a_model_that_finds_the_lesion(segmenter):
    model = endolens.load(segmenter.model)
    said = model.predict(toy_frame(BOX, size_hw=(96, 96), seed=777))
    np.testing.assert_allclose(said.detections[0].box_xyxy, BOX, atol=5)
    assert not model.predict(toy_frame(size_hw=(96, 96), seed=778)).flagged
    assert model.card.precisions["f32"].passed
    assert [(s.train_images, s.val_images) for s in model.card.data] == [(33, 9)]
    assert "val dice" in (segmenter.folder / "curves.svg").read_text()


def test_the_weights_are_stored_once_as_float16(segmenter):
    assert {x.dtype for x in load_weights(segmenter.model).values()} == {torch.half, torch.long}
    graph = (segmenter.model / "model.onnx").read_bytes()
    assert b"weights.safetensors" in graph
    assert b"site-packages" not in graph


def test_onnx_runtime_agrees_on_the_folder_and_on_the_plain_file(segmenter, tmp_path):
    endolens.export(segmenter.model, onnx=tmp_path / "plain.onnx")
    said = endolens.load(segmenter.model, precision="f32").predict(toy_frame(BOX, size_hw=(96, 96)))
    for path in (segmenter.model / "model.onnx", tmp_path / "plain.onnx"):
        (logits,) = onnxruntime.InferenceSession(path).run(None, {"image": said.view[None]})
        np.testing.assert_allclose(logits[0, 0], said.logits, atol=1e-3)


def test_a_classifier_can_be_exported_later(classifier, samples, tmp_path):
    assert not (classifier.model / "model.onnx").exists()
    card = endolens.export(classifier.model, data=[manifest(tmp_path / "data.csv", samples)])
    assert (card.precisions["f32"].frames, card.precisions["f32"].passed) == (9, True)
    said = endolens.load(classifier.model).predict(toy_frame(BOX, size_hw=(96, 96), seed=777))
    left, top, right, bottom = said.detections[0].box_xyxy
    assert BOX[0] < (left + right) / 2 < BOX[2]
    assert BOX[1] < (top + bottom) / 2 < BOX[3]


def test_a_resumed_run_with_workers_equals_an_unbroken_one(samples, tmp_path):
    def stop_in_the_second_epoch(step, done, total):
        if step.startswith("Epoch 2"):
            raise KeyboardInterrupt

    settling = {"epochs": 2, "settle_epochs": 1}
    unbroken = quick(samples, tmp_path / "unbroken", settings=settling)
    assert len(unbroken.history) == 3
    with pytest.raises(KeyboardInterrupt):
        quick(samples, tmp_path / "broken", settings=settling, progress=stop_in_the_second_epoch)
    assert not (tmp_path / "broken" / "model").exists()
    resumed = quick(samples, tmp_path / "broken", settings=settling | {"workers": 2})
    assert read_card(resumed.model) == read_card(unbroken.model)
    with pytest.raises(InputError, match="another recipe"):
        quick(samples, tmp_path / "broken", settings={"seed": 1})


def test_test_rows_change_nothing(samples, tmp_path):
    held_out = toy_samples(tmp_path, ["test"] * 4, seed=5)
    runs = [quick(rows, tmp_path / str(len(rows))) for rows in (samples, samples + held_out)]
    assert read_card(runs[0].model) == read_card(runs[1].model)


def test_early_stopping_keeps_the_best_epoch(samples, tmp_path):
    # The validation labels are the wrong way round, so learning makes their loss worse.
    swap = {"normal": "polyp", "polyp": "normal"}
    rows = [replace(s, label=swap[s.label], boxes=()) if s.split == "val" else s for s in samples]
    weights = []

    def keep(run):
        weights.append(torch.load(run.folder / "checkpoint.pt")["weights"])

    settings = {"epochs": 60, "patience": 2}
    run = quick(rows, tmp_path, "capsule-bleeding", settings, after_epoch=keep)
    best = int(np.argmin([row["val_loss"] for row in run.history]))
    assert len(run.history) == best + 3 < 60
    name = "class_head.0.bias"
    assert torch.equal(load_weights(run.model)[name], weights[best][f"network.{name}"].half())


def test_a_loss_that_is_not_a_number_keeps_the_last_good_checkpoint(samples, tmp_path, monkeypatch):
    def spoil(run):
        monkeypatch.setattr("endolens.training.loop.scheduled_rate", lambda *_: float("nan"))

    with pytest.raises(EndolensError, match="not a number in epoch 2"):
        quick(samples, tmp_path, after_epoch=spoil)
    assert all(
        x.isfinite().all() for x in torch.load(tmp_path / "checkpoint.pt")["weights"].values()
    )


def test_a_leak_stops_training_unless_it_is_stated(samples, tmp_path):
    leaky = [*samples[:-1], replace(samples[-1], group=samples[0].group)]
    with pytest.raises(DatasetError, match=samples[0].image.name):
        quick(leaky, tmp_path)
    assert read_card(quick(leaky, tmp_path, allow_leaks="why").model).leak_override == "why"


def test_validation_rows_are_held_out_when_none_is_marked(samples, tmp_path):
    run = quick([replace(s, split=None) for s in samples], tmp_path, settings={"val_share": 0.25})
    (source,) = read_card(run.model).data
    assert source.train_images + source.val_images == 42
    assert 9 <= source.val_images <= 12


def test_a_missing_mask_is_not_taken_for_a_normal_frame(samples, tmp_path):
    with pytest.raises(DatasetError, match="has no mask"):
        quick([*samples[2:], replace(samples[1], mask=None)], tmp_path)


def test_fine_tuning_takes_new_classes(classifier, samples, tmp_path):
    ulcers = toy_samples(tmp_path, ["train"] * 6 + ["val"] * 2, "ulcer", seed=2)
    card = read_card(tuned(classifier, samples + ulcers, tmp_path / "run").model)
    assert (card.name, card.classes) == ("capsule-bleeding-tuned", ("normal", "polyp", "ulcer"))
    assert len(card.data) == 2  # the parent's credit stays


def test_one_known_class_tunes_the_box_head_alone(classifier, samples, tmp_path):
    run = tuned(classifier, [sample for sample in samples if sample.boxes], tmp_path)
    before, after = load_weights(classifier.model), load_weights(run.model)
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"box_head"}
    assert read_card(run.model).threshold == read_card(classifier.model).threshold


def test_a_model_of_the_other_task_is_refused(classifier, samples, tmp_path):
    with pytest.raises(ModelError, match="classification model"):
        quick(samples, tmp_path, start_from=classifier.model)


_RANK = """
import json, os, sys
from pathlib import Path
from endolens.datasets.load import load_dataset
from endolens.training import loop, recipe, run

average = loop.averaged
loop.averaged = lambda rows: average(rows) | {"counted": len(rows)}
validate = loop.Trainer._validate
def report(trainer, examples):
    total = sum(x.sum().item() for x in trainer.graph.parameters())
    Path(f"rank{os.environ['RANK']}").write_text(str(total))
    return validate(trainer, examples)
loop.Trainer._validate = report
chosen = recipe.load_recipe("polyp-fast", json.loads(sys.argv[1]))
run.train_model(chosen, load_dataset([Path("data.csv")]).samples, Path("run"), export=False)
"""


def test_two_ranks_train_one_model_and_count_each_validation_row_once(
    samples, tmp_path, monkeypatch
):
    manifest(tmp_path / "data.csv", samples)
    (tmp_path / "rank.py").write_text(_RANK)
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    settings = json.dumps(TINY | {"epochs": 2})
    subprocess.run([*launch, "rank.py", settings], cwd=tmp_path, check=True, timeout=300)
    with (tmp_path / "run" / "history.csv").open() as file:
        assert [row["counted"] for row in csv.DictReader(file)] == ["9", "9"]
    assert (tmp_path / "rank0").read_text() == (tmp_path / "rank1").read_text()
    assert read_card(tmp_path / "run" / "model").classes == ("normal", "polyp")


@pytest.mark.parametrize("learned", [False, True])
def test_a_plain_transformer_exports_at_another_size_than_its_own(samples, tmp_path, learned):
    network = {"network.encoder": "vit_tiny_patch16_224", "network.token_pyramid": learned}
    settings = TINY | network | {"epochs": 1}
    run = train_model(load_recipe("polyp-fast", settings), samples[28:], tmp_path)
    assert read_card(run.model).precisions["f32"].passed
