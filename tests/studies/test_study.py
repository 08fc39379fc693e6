"""Whole studies, on tiny networks and data."""

import json
import shutil

import pytest
import torch
from support.studying import make_samples, write_data
from typer.testing import CliRunner

import endolens
from endolens.cli.main import app
from endolens.core.errors import DatasetError, InputError
from endolens.datasets.manifest import write_manifest
from endolens.runtime.card import Preprocessing
from endolens.runtime.graph import Graph
from endolens.studies.runs import count_flops

TINY = {
    "size": 32,
    "epochs": 2,
    "batch_size": 16,
    "network.encoder": "test_resnet",
    "network.weights": False,
    "network.width": 8,
}
PAIR = ["A0 full", "A1 no capsules"]


def ablate(data, out, only=PAIR, seeds=(0, 1), **changes):
    return endolens.study(
        "dudem-ablation", data, out, only=only, seeds=seeds, settings=TINY | changes
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"), "frames")


@pytest.fixture(scope="module")
def ablation(data, tmp_path_factory):
    return ablate(data, tmp_path_factory.mktemp("study"))


@pytest.fixture
def copy(ablation, tmp_path):
    return shutil.copytree(ablation.page.parent, tmp_path / "copy")


def test_the_tables_hold_what_each_runs_own_files_say(ablation):
    folder = ablation.page.parent / "frames"
    runs = [folder / "a1-no-capsules" / f"seed-{seed}" for seed in (0, 1)]
    scores = [json.loads((run / "evaluation/metrics.json").read_text()) for run in runs]
    cards = [json.loads((run / "model/card.json").read_text()) for run in runs]
    mean = sum(each["overall"]["accuracy"]["value"] for each in scores) / 2

    assert (
        f"| A1 no capsules | random weights | 2 | {mean:.3f} ± "
        in (folder / "scores.md").read_text()
    )
    assert [each["overall"]["accuracy"]["n"] for each in scores] == [8, 8]
    assert cards[0]["fingerprint"] != cards[1]["fingerprint"]
    assert cards[0]["data"] == cards[1]["data"]
    for plot in ("accuracy", "training_loss", "validation_accuracy", "latency_ms"):
        assert f'src="frames/{plot}.svg"' in ablation.page.read_text()
        assert "A1 no capsules" in (folder / f"{plot}.svg").read_text()
    assert not [*folder.rglob("checkpoint.pt"), *folder.rglob("*.npy")]


def test_a_resumed_study_repeats_only_what_it_lacks_and_ends_the_same(ablation, data, copy):
    kept = copy / "frames/a0-full/seed-0/result.json"
    written = kept.stat().st_mtime_ns
    shutil.rmtree(copy / "frames/a0-full/seed-1")

    resumed = ablate(data, copy)

    assert kept.stat().st_mtime_ns == written
    for name in ("scores", "significance", "runs"):
        assert resumed.tables["frames"][name] == ablation.tables["frames"][name]


def test_runs_with_other_settings_or_data_are_never_mixed_in(data, copy, tmp_path):
    with pytest.raises(InputError, match="other settings or other data"):
        ablate(data, copy, epochs=3)
    with pytest.raises(InputError, match="other settings or other data"):
        ablate(write_data(tmp_path, "frames", seed=5), copy)


def test_a_failed_run_is_named_in_every_table_and_in_the_exit_code(data, copy, tmp_path):
    study = tmp_path / "mine.toml"
    study.write_text(
        'metrics = ["accuracy"]\n'
        'models = [{ name = "<b>Lost", recipe = "resnet50", set.network.weights = "absent.bin" },\n'
        '  { name = "A0 full", recipe = "dudem-paper" }]'
    )
    settings = [f"--set={key}={json.dumps(value)}" for key, value in TINY.items()]
    command = ["study", str(study), "--data", str(data), "-o", str(copy), "--seeds=1", *settings]

    result = CliRunner().invoke(app, command)

    assert result.exit_code == 3
    assert "could not be loaded" in result.stderr
    for name in ("scores", "cost", "runs"):
        assert "These runs failed: <b>Lost, seed 0" in (copy / f"frames/{name}.csv").read_text()
    assert "<b>" not in (copy / "study.html").read_text()
    assert not (copy / "frames/significance.csv").exists()


def test_secondary_training_on_two_data_sets_starts_from_the_given_model(ablation, tmp_path):
    parent = ablation.page.parent / "frames/a0-full/seed-0"
    data = [write_data(tmp_path, name, 20, lesion=name, seed=7) for name in ("ulcer", "polyp")]
    with pytest.raises(InputError, match="--from"):
        endolens.study("dudem-secondary", data, tmp_path / "out")

    outcome = endolens.study(
        "dudem-secondary",
        data,
        tmp_path / "out",
        seeds=[0],
        start_from=parent,
        settings={"epochs": 1},
    )

    [before], [after] = outcome.results["ulcer"].values()
    fingerprint = json.loads((parent / "model/card.json").read_text())["fingerprint"]
    assert (before.metrics.fingerprint, before.history) == (fingerprint, [])
    assert fingerprint[:12] in after.start
    assert (after.metrics.classes, after.size) == (("normal", "ulcer"), 32)
    assert "| ulcer | polyp |" in (tmp_path / "out/overview.md").read_text()


def test_segmenters_run_in_other_processes_by_pranets_protocol(tmp_path):
    rows = make_samples(tmp_path, 20, source="kvasir", split="train")
    rows += make_samples(tmp_path, 4, source="kvasir", split="test", seed=1)
    write_manifest(tmp_path / "seen.csv", rows)
    data = [tmp_path / "seen.csv", write_data(tmp_path, "etis", 4, source="etis", seed=2)]
    options = {"only": ["ddpvt-net"], "seeds": [0], "settings": TINY, "jobs": 2}

    outcome = endolens.study("ddpvt-comparison-pranet", data, tmp_path / "out", **options)

    titles = [table.title for table in outcome.tables["data"].values()]
    assert "Scores on etis (4 images, unseen in training)" in titles
    assert "PraNet mDice" in outcome.tables["data"]["scores"].header


def test_a_leak_stops_the_study_before_anything_trains(tmp_path):
    rows = make_samples(tmp_path / "a", 20, split="train") + make_samples(
        tmp_path / "b", 2, split="test"
    )
    write_manifest(tmp_path / "leaky.csv", rows)
    with pytest.raises(DatasetError, match="two splits"):
        ablate(tmp_path / "leaky.csv", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_flops_are_twice_the_multiply_adds():
    graph = Graph(torch.nn.Conv2d(3, 5, 3, padding=1), Preprocessing(size=8))
    assert count_flops(graph, 8) == 2 * (8 * 8) * (3 * 3 * 3) * 5
