import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.recordings import write_video
from support.training_data import TINY, manifest, toy_samples

import endolens
from endolens.core.errors import DatasetError, InputError, ModelError
from endolens.core.progress import silent
from endolens.datasets.samples import load_image, stored_mask
from endolens.evaluation.overlap import dice
from endolens.runtime.card import read_card
from endolens.training.distillation import class_divergence, feature_distance, map_divergence
from endolens.training.footage import sample_footage
from endolens.training.recipe import load_recipe
from endolens.training.run import train_model
from endolens.training.weak_labels import outlined

SEGMENTER = TINY | {"epochs": 12, "distil.size": None}
CLASSIFIER = TINY | {"epochs": 25, "network.box_width": 16}


def run(recipe, settings, samples, out, **options):
    return train_model(load_recipe(recipe, settings), samples, out, export=False, **options)


def bare(samples):
    """The training rows lose every annotation."""
    return [s if s.split == "val" else replace(s, mask=None, label=None, boxes=()) for s in samples]


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return toy_samples(tmp_path_factory.mktemp("theirs"), ["train"] * 33 + ["val"] * 9)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    samples = toy_samples(tmp_path_factory.mktemp("ours"), ["train"] * 33 + ["val"] * 9, seed=3)
    return [replace(sample, source="ours") for sample in samples]


@pytest.fixture(scope="module")
def teacher(theirs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    return run("polyp-fast", SEGMENTER, theirs, folder, allow_leaks="its reason").model


def test_soft_targets_on_paper():
    ours, theirs = torch.zeros(1, 2), torch.tensor([[2 * math.log(3), 0]])
    expected = 4 * (0.75 * math.log(1.5) + 0.25 * math.log(0.5))
    assert class_divergence(ours, theirs, 2).item() == pytest.approx(expected)
    maps = torch.zeros(1, 1, 4, 4), torch.full((1, 1, 8, 8), 2 * math.log(3))
    assert map_divergence(*maps, 2).item() == pytest.approx(expected, rel=1e-5)


def test_features_that_only_share_the_teachers_mean_are_not_close():
    torch.manual_seed(0)
    varying = torch.randn(4, 64, 8, 8)
    assert feature_distance(varying, varying + 50) < 0.01
    assert feature_distance(torch.full_like(varying, 50), varying + 50) > 0.95


def test_a_segmenter_learns_from_a_teacher_without_a_single_label(teacher, ours, tmp_path):
    student = run("polyp-fast", SEGMENTER, bare(ours), tmp_path, teacher=teacher)
    assert student.history[-1]["val_dice"] > 0.8
    card, taught = read_card(student.model), read_card(teacher)
    assert card.taught_by == f"polyp-fast ({taught.fingerprint[:12]})"
    assert [source.name for source in card.data] == ["toy", "ours"]
    assert (card.leak_override, card.parameters) == ("its reason", taught.parameters)


def test_a_classifier_learns_from_a_teacher_without_a_single_label(theirs, ours, tmp_path):
    teacher = run("capsule-bleeding", CLASSIFIER, theirs, tmp_path / "teacher").model
    student = run("capsule-bleeding", CLASSIFIER, bare(ours), tmp_path / "run", teacher=teacher)
    assert read_card(student.model).classes == ("normal", "polyp")
    assert student.history[-1]["val_accuracy"] == 1


def test_the_teacher_outlines_within_boxes_and_never_makes_a_lesion_normal(teacher, ours, tmp_path):
    healthy, lesion = ours[0], ours[1]
    rows = [
        lesion,
        replace(lesion, mask=None),
        replace(healthy, mask=None, label="polyp", boxes=((20, 30, 60, 50),)),
        replace(healthy, mask=None, label=None),
        replace(healthy, mask=None, label="polyp"),
    ]
    kept, boxed, missed, empty = outlined(rows, teacher, tmp_path, torch.device("cpu"), silent)
    assert kept == lesion
    assert dice(stored_mask(boxed), stored_mask(lesion)) > 0.85
    assert not (stored_mask(boxed) & ~stored_mask(lesion)).any()
    assert stored_mask(missed).sum() == pytest.approx(math.pi * 20 * 10, rel=0.1)
    assert not stored_mask(empty).any()


def test_a_resumed_student_equals_an_unbroken_one(teacher, ours, tmp_path):
    def stop(step, done, total):
        if step.startswith("Epoch 2"):
            raise KeyboardInterrupt

    start = ("polyp-fast", SEGMENTER | {"epochs": 2}, bare(ours[:9]) + ours[9:])
    unbroken = run(*start, tmp_path / "unbroken", teacher=teacher)
    with pytest.raises(KeyboardInterrupt):
        run(*start, tmp_path / "broken", teacher=teacher, progress=stop)
    with pytest.raises(InputError, match="another recipe"):
        run(*start, tmp_path / "broken", teacher=unbroken.model)
    resumed = run(*start, tmp_path / "broken", teacher=teacher)
    assert read_card(resumed.model) == read_card(unbroken.model)


def test_raw_video_gives_one_clear_frame_a_second(teacher, ours, tmp_path):
    clear = [load_image(sample) for sample in toy_samples(tmp_path, ["train"] * 3, seed=8)]
    frames = [clear[0]] * 25 + [np.zeros_like(clear[0])] * 35 + [clear[1]] * 15 + [clear[2]] * 25
    video = write_video(tmp_path / "p7.mp4", frames)
    taken = sample_footage([video], tmp_path / "frames", silent)
    assert [sample.group for sample in taken] == ["p7"] * 3
    for sample, frame in zip(taken, clear, strict=True):
        assert np.abs(load_image(sample).astype(int) - frame).mean() < 8
    read_again = []
    assert sample_footage([video], tmp_path / "frames", lambda *s: read_again.append(s)) == taken
    assert not read_again
    other = write_video(tmp_path / "p7.mkv", frames[:25])
    assert len(sample_footage([other], tmp_path / "frames", silent)) == 1

    start = ("polyp-fast", manifest(tmp_path / "data.csv", ours), tmp_path / "run")
    with pytest.raises(InputError, match="--teacher"):
        endolens.train(*start, footage=video)
    student = run(
        "polyp-fast", SEGMENTER | {"epochs": 1}, ours, start[2], teacher=teacher, footage=[video]
    )
    assert {s.name: s.train_images for s in read_card(student.model).data}["footage"] == 3
    assert not list(student.folder.rglob("*.jpg"))

    tested = [*ours[1:], replace(ours[0], group="P7", split="test")]
    with pytest.raises(DatasetError, match="p7"):
        run("polyp-fast", SEGMENTER, tested, tmp_path / "leak", teacher=teacher, footage=[video])


def test_a_teacher_that_cannot_teach_these_rows_is_refused(teacher, ours, tmp_path):
    with pytest.raises(ModelError, match="segmentation model"):
        run("capsule-bleeding", CLASSIFIER, ours, tmp_path, teacher=teacher)
    with pytest.raises(ModelError, match="'ulcer'"):
        rows = [*ours[2:], replace(ours[1], label="ulcer")]
        run("polyp-fast", SEGMENTER, rows, tmp_path, teacher=teacher)
    with pytest.raises(DatasetError, match="No row is annotated"):
        run("polyp-fast", SEGMENTER, bare(ours[:33]), tmp_path, teacher=teacher)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_an_error(ours, tmp_path):
    with pytest.raises(InputError, match="use --device cpu"):
        run("polyp-fast", SEGMENTER, ours, tmp_path, device="cuda")
