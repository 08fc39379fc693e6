import copy
import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from support.toy_models import toy_frame
from torch import nn

from endolens.core.errors import InputError
from endolens.datasets.samples import Sample
from endolens.evaluation.calibration import choose_threshold, fit_temperature, operating_points
from endolens.evaluation.overlap import dice
from endolens.networks.outputs import Classification
from endolens.runtime.card import find_model, read_card
from endolens.training.appearance import restyle
from endolens.training.batches import Batch, Course, size_in_epoch
from endolens.training.colours import recolour
from endolens.training.depthwise import speed_up_depthwise
from endolens.training.examples import Example, Examples
from endolens.training.geometry import hide_border, warp
from endolens.training.grafts import erase, paste, transplant
from endolens.training.learner import scheduled_rate
from endolens.training.losses import balanced_weights, classification_loss, presence_loss
from endolens.training.recipe import Augment, Loss, load_recipe, recipe_names
from endolens.training.stains import stain

seeds = strategies.integers(0, 2**32).map(np.random.default_rng)


def example(*boxes):
    view = toy_frame(*boxes, size_hw=(200, 200))
    return Example(view, (view[..., 2] > 160).astype(np.uint8) * 255)


def blue(view):
    return view[..., 2].astype(int) - view[..., 0] > 25


@given(seeds)
def test_the_truth_moves_with_the_picture(rng):
    how = Augment(
        flip=0.5, vertical_flip=0.5, centre_crop=0.5, elastic=0.5, affine=0.5, padding=4
    ).model_copy(update={"lesion_crop": 0.2})
    view, truth = warp(example((50, 80, 110, 130)), 128, how, rng, soft=True)
    assert dice(blue(view), truth > 127) > 0.97


@given(seeds)
def test_a_lesion_free_crop_holds_none_of_the_lesion(rng):
    how = Augment(lesion_free_crop=1)
    view, truth = warp(example((20, 30, 90, 80)), 64, how, rng, soft=True)
    assert not blue(view).any()
    assert truth.max() < 128


@given(seeds)
def test_a_pasted_lesion_brings_its_truth(rng):
    view, truth = paste(example(), example((50, 80, 110, 130)), rng)
    assert dice(blue(view), truth > 0) > 0.85
    assert not paste(example(), example(), rng).truth.any()


@given(seeds)
def test_an_erased_lesion_leaves_both_the_picture_and_the_truth(rng):
    view, truth = erase(example((20, 20, 50, 50)), rng)
    assert np.array_equal(blue(view), truth > 0)


def test_a_transplant_is_a_smaller_lesion_with_its_truth_or_else_healthy_mucosa():
    host, donor, rng = example(), example((20, 20, 80, 80)), np.random.default_rng(0)
    results = [transplant(host, donor, rng) for _ in range(40)]
    lesions = [(view, truth > 127) for view, truth in results if truth.any()]
    assert 15 < len(lesions) < 35
    assert all(dice(blue(view), truth) > 0.85 and truth.sum() < 60**2 for view, truth in lesions)
    assert not any(blue(view).any() for view, truth in results if not truth.any())
    assert not host.truth.any()


@given(seeds, strategies.sampled_from([(), ((0, 20, 50, 80),), ((150, 150, 200, 200),)]))
def test_only_a_whole_lesion_is_transplanted(rng, boxes):
    host = example()
    assert transplant(host, example(*boxes), rng) is host


@given(seeds)
def test_blood_is_marked_where_it_reddens_and_bile_never_is(rng):
    plain = example()
    view, truth = stain(plain, rng, blood=True)
    redness, before = (v[..., 0] / v[..., 1].clip(1) for v in (view, plain.view))
    assert (redness[truth > 0] > 1.1 * before[truth > 0]).all()
    assert truth.any() or np.array_equal(view, plain.view)
    assert not stain(plain, rng, blood=False).truth.any()


def test_no_augmentation_changes_nothing():
    rng, plain = np.random.default_rng(0), example((50, 80, 110, 130))
    changed = restyle(warp(plain, 200, Augment(), rng, soft=True), Augment(), rng)
    assert all(map(np.array_equal, changed, plain))
    views = torch.from_numpy(plain.view)[None]
    torch.testing.assert_close(
        recolour(views, Augment(light=1e-9)), views.float(), atol=0.01, rtol=0
    )


def test_each_frame_of_a_batch_gets_its_own_light_and_keeps_its_shapes():
    torch.manual_seed(0)
    view, truth = example((50, 80, 110, 130))
    changed = recolour(torch.from_numpy(np.stack([view] * 8)), Augment(light=0.3, colour=0.2))
    assert len({round(each.mean().item(), 2) for each in changed}) == 8
    assert 0 <= changed.min() <= changed.max() <= 255
    for blues in changed[..., 2].numpy():
        assert blues[truth > 0].min() > blues[truth == 0].max()


def test_the_presence_loss_presses_on_the_worst_fold_and_the_lesions_best_place():
    truth = torch.zeros(1, 1, 32, 32)
    truth[..., 4:8, 4:8] = 1
    logits = torch.full_like(truth, -5)
    logits[..., 5, 5], logits[..., 8, 8], logits[..., 20, 20], logits[..., 28, 3] = 1, 4, 2, 1
    (gradient,) = torch.autograd.grad(presence_loss(logits.requires_grad_(), truth), logits)
    assert gradient[0, 0].nonzero().tolist() == [[5, 5], [20, 20]]
    assert gradient[0, 0, 5, 5] < 0 < gradient[0, 0, 20, 20]


@pytest.mark.parametrize("name", [name for name in Augment.model_fields if name != "zoom"])
def test_each_augmentation_changes_the_picture(name):
    rng, how = np.random.default_rng(1), Augment(**{name: 1})
    plain = example((50, 80, 110, 130))
    if name == "paste":
        changed = paste(plain, plain, rng)
    elif name == "transplant":
        changed = transplant(plain, plain, rng)
    elif name == "stain":
        changed = stain(plain, rng, blood=False)
    elif name == "erase":
        changed = erase(plain := example((20, 20, 50, 50)), rng)
    elif name in ("light", "colour", "noise", "permute_channels"):
        torch.manual_seed(0)
        changed = Example(
            recolour(torch.from_numpy(plain.view)[None], how)[0].round().numpy(), None
        )
    else:
        changed = restyle(warp(plain, 200, how, rng, soft=True), how, rng)
    assert not np.array_equal(changed.view, plain.view)


def test_a_hidden_border_leaves_no_trace_of_its_shape():
    y, x = np.abs(np.indices((200, 200)) - 99.5)
    circle, octagon = example().view, example().view
    circle[np.hypot(x, y) > 98] = 0
    octagon[x + y > 160] = 0
    assert np.array_equal(hide_border(circle), hide_border(octagon))


@pytest.mark.parametrize(("side", "stride"), [(3, 2), (5, 1), (5, 2), (7, 1)])
def test_faster_depthwise_gradients_equal_pytorchs(side, stride):
    torch.manual_seed(0)
    plain = nn.Conv2d(16, 16, side, stride, side // 2, groups=16, bias=False)
    fast = copy.deepcopy(plain)
    speed_up_depthwise(fast)
    x = torch.randn(2, 16, 11, 14, requires_grad=True)
    assert type(fast(x).grad_fn) is not type(plain(x).grad_fn)
    ours, theirs = (torch.autograd.grad(c(x).square().sum(), (x, c.weight)) for c in (fast, plain))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_dudems_loss_on_paper():
    logits = torch.tensor([[math.log(3), 0], [0, 0]])
    boxes = torch.tensor([[0, 0, 0, 0], [0.5, 0.5, 0.2, 0.2]])
    output = Classification(logits, torch.full((2, 4), 0.5), torch.zeros(2, 1, 2, 2))
    batch = Batch(None, torch.zeros(2, 1, 4, 4), torch.tensor([0, 1]), boxes)
    weights = balanced_weights([0, 0, 0, 1], 2)  # 2/3 and 2
    loss = classification_loss(output, batch, Loss(box_weight=2, evidence_weight=0), weights, 0)
    entropy = (-math.log(0.75) - 3 * math.log(0.5)) / 4
    assert loss.item() == pytest.approx(entropy + 2 * (2 * 0.5 * 0.3**2) / 4)


def test_temperature_scaling_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 2, (5000, 3))
    labels = (honest + rng.gumbel(size=honest.shape)).argmax(1)
    assert fit_temperature(2.5 * honest, labels).temperature == pytest.approx(2.5, rel=0.06)


def test_thresholds_on_paper():
    scores = np.array([0.9, 0.8, 0.7, 0.6, 0.4, 0.3, 0.2, 0.1])
    points = operating_points(scores, np.array([1, 1, 1, 0, 0, 1, 0, 0], bool))
    assert 0.6 < choose_threshold(points, None) < 0.7
    assert 0.2 < choose_threshold(points, 0.9) < 0.3
    assert (points[-1].sensitivity, points[-1].specificity) == (1, 0.5)


def test_the_papers_recipes_hold_the_papers_numbers():
    ddpvt, dudem = load_recipe("ddpvt-paper"), load_recipe("dudem-paper")
    assert (ddpvt.size, ddpvt.batch_size, ddpvt.epochs, ddpvt.optimiser.rate) == (352, 8, 200, 1e-4)
    used = set(ddpvt.augment.model_dump(exclude_defaults=True)) - {"vertical_flip"}
    assert used == {"flip", "centre_crop", "elastic", "noise", "permute_channels"}
    assert (dudem.size, dudem.batch_size, dudem.epochs, dudem.patience) == (224, 32, 100, 10)
    rates = [scheduled_rate(dudem.optimiser, step, 100) for step in (0, 50, 100)]
    assert rates == pytest.approx([0.005, 0.002505, 1e-5])


@pytest.mark.parametrize("name", recipe_names())
def test_every_built_in_recipe_loads(name):
    assert load_recipe(name).name == name


def test_a_recipe_file_builds_on_another(tmp_path):
    path = tmp_path / "ours.toml"
    path.write_text('base = "polyp-fast"\n[optimiser]\nrate = 0.5\n', encoding="utf-8-sig")
    recipe = load_recipe(path, {"network.mfa": False})
    assert (recipe.name, recipe.optimiser.rate, recipe.optimiser.kind) == ("ours", 0.5, "adamw")
    assert not recipe.network.mfa


@pytest.mark.parametrize("setting", [{"epohcs": 3}, {"size": 100}, {"optimiser.rate": "fast"}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        load_recipe("polyp-fast", setting)


def test_settling_restarts_the_schedule_on_milder_frames():
    recipe = load_recipe("polyp-fast", {"epochs": 5, "settle_epochs": 2})
    assert recipe.phase(4) == (recipe, 4)
    settled, epoch = recipe.phase(6)
    assert (settled.epochs, epoch, size_in_epoch(settled, 0)) == (2, 1, recipe.size)
    assert settled.optimiser.rate == recipe.optimiser.rate / 4
    assert (settled.augment.erase, settled.augment.flip) == (recipe.augment.erase / 2, 0.5)


@pytest.fixture
def numbered(tmp_path):
    """Six examples, each filled with its own number. The first is normal."""
    path, labels = tmp_path / "rows.npy", ["normal"] + ["polyp"] * 5
    np.save(path, np.arange(6, dtype=np.uint8).repeat(4 * 128**2).reshape(6, 4, 128, 128))
    samples = [Sample(tmp_path, label=label) for label in labels]
    return Examples(path, samples, read_card(find_model("polyp-fast")))


def test_each_epoch_shows_each_frame_as_often_as_the_recipe_says(numbered):
    settings = {"epochs": 2, "settle_epochs": 1, "repeats": 2, "normal_repeats": 3, "size": 32}
    recipe = load_recipe("polyp-fast", settings | {"batch_size": 4})
    course = Course(numbered, recipe.model_copy(update={"augment": Augment()}))
    shown = np.array([course[step].views[:, 16, 16, 0] for step in range(len(course))])
    epochs = shown.reshape(3, 16)
    assert [np.bincount(each).tolist() for each in epochs] == [[6, 2, 2, 2, 2, 2]] * 3
    assert len(np.unique(epochs, axis=0)) == 3
    assert course[5].views[:, 16, 16, 0].tolist() == shown[5].tolist()


def test_a_worker_is_sent_the_path_and_not_the_pixels(numbered):
    assert numbered[3].view.max() == 3
    sent = pickle.dumps(numbered)
    assert len(sent) < 2000
    assert pickle.loads(sent)[4].view.max() == 4
