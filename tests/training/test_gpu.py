"""Training on an NVIDIA GPU. These tests are skipped without one."""

import pytest
import torch
from support.training_data import TINY, toy_samples

from endolens.runtime.capture import captured
from endolens.training import loop, replay
from endolens.training.recipe import load_recipe, recipe_names
from endolens.training.run import train_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

# Slow enough to learn that two runs do not drift apart by the order of their sums.
STEADY = TINY | {"epochs": 3, "size": 96, "start_size": 32, "optimiser.rate": 1e-3, "workers": 0}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return toy_samples(tmp_path_factory.mktemp("data"), ["train"] * 24 + ["val"] * 9)


def losses(run):
    return [row[name] for row in run.history for name in ("train_loss", "val_loss")]


@pytest.mark.parametrize(
    ("name", "changes"), [("polyp-fast", {}), ("capsule-bleeding", {"network.dropout": 0})]
)
def test_replayed_steps_learn_what_plain_steps_do(name, changes, samples, tmp_path, monkeypatch):
    recipe, graphs = load_recipe(name, STEADY | changes), []

    def watched(work, stream):
        graphs.append((launch := captured(work, stream)) is not work)
        return launch

    monkeypatch.setattr(replay, "captured", watched)
    replayed = train_model(recipe, samples, tmp_path / "replayed", export=False)
    monkeypatch.setattr(loop, "Replayed", lambda learn, network: learn)
    plain = train_model(recipe, samples, tmp_path / "plain", export=False)
    assert graphs == [True, True]  # one for each size
    assert losses(replayed) == pytest.approx(losses(plain), rel=0.02)


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_trains(name, samples, tmp_path, monkeypatch):
    monkeypatch.setattr(loop.Trainer, "_save", lambda _: None)  # some are gigabytes
    monkeypatch.setattr("endolens.training.finish.finish_model", lambda *_: None)
    small = {"size": 128, "start_size": None, "batch_size": 8, "workers": 0}
    if hasattr(load_recipe(name).network, "weights"):
        small["network.weights"] = False
    recipe = load_recipe(name, small | {"epochs": 2, "settle_epochs": 0})
    first, second = train_model(recipe, samples[:8] + samples[-2:], tmp_path).history
    assert first["val_loss"] != second["val_loss"]
