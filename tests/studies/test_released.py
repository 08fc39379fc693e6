"""Results that earlier releases stored: `Full` is by version 0.1.0, and `Settled` by 0.2.0."""

import json
import shutil
from pathlib import Path

import pytest
from pydantic import create_model

import endolens
from endolens.core.errors import InputError
from endolens.studies.protocols import Data
from endolens.studies.runs import Job
from endolens.training.recipe import Augment, Recipe

STORED = Path(__file__).parents[1] / "support" / "released_study"
KEYS = json.loads((STORED / "keys.json").read_bytes())  # by 0.1.0, for each network's `plain`


def plain(architecture, kind=Recipe, **settings):
    network = {"architecture": architecture}
    return kind(name="plain", size=32, epochs=1, batch_size=2, **{"network": network} | settings)


def key(recipe):
    data = Data("data", [], "key", "test")
    return Job(Path(), data, "model", 0, recipe, None, None, None, None).key


def resume(folder, **options):
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    data, out = folder / "frames.csv", folder / "out"
    return endolens.study(folder / "study.toml", data, out, seeds=[0], **options)


def test_a_released_study_resumes_without_training_even_if_its_models_were_deleted(tmp_path):
    outcome = resume(tmp_path)

    assert not outcome.failures and not list(tmp_path.rglob("history.csv"))
    for name in ("Full", "Settled"):
        path = Path("out/frames", name.lower(), "seed-0/result.json")
        stored = json.loads((STORED / path).read_bytes())
        [run] = outcome.results["frames"][name]
        assert (run.history, run.latency_ms) == (stored["history"], stored["latency_ms"])
        assert (tmp_path / path).read_bytes() == (STORED / path).read_bytes()


@pytest.mark.parametrize("change", [{"augment.blur": 0.5}, {"settle_epochs": 1}])
def test_a_released_study_is_refused_under_other_settings(tmp_path, change):
    with pytest.raises(InputError, match="other settings"):
        resume(tmp_path, settings=change)


@pytest.mark.parametrize("architecture", KEYS)
def test_every_network_keeps_its_released_key(architecture):
    assert key(plain(architecture)) == KEYS[architecture]


def test_a_later_setting_counts_only_when_it_is_changed():
    # `width` is also the name of a released setting, of other networks.
    network = create_model("Network", __base__=type(plain("unet").network), width=(int, 8))
    augment = create_model("Augment", __base__=Augment, fog=(float, 0.5))
    later = create_model(
        "Later",
        __base__=Recipe,
        rounds=(int, 1),
        network=(network, ...),
        augment=(augment, augment()),
        second_augment=(augment, augment()),
    )
    changes = [
        {"rounds": 0},
        {"network": {"width": 16}},
        {"augment": {"fog": 0}},
        {"second_augment": {"fog": 0}},
    ]
    keys = [key(plain("unet", later, **change)) for change in [{}, {"rounds": 1}, *changes]]

    assert keys[:2] == [KEYS["unet"]] * 2
    assert len(set(keys)) == 1 + len(changes)
