import platform
import resource

import numpy as np
import pytest
import torch
from support.training_data import TINY, toy_samples

import endolens
from endolens.core.errors import InputError, ModelError
from endolens.core.files import file_digest
from endolens.core.progress import silent
from endolens.datasets.samples import load_image
from endolens.media.pictures import still
from endolens.networks.pruning import inner_width, prunable_blocks
from endolens.runtime.card import WEIGHTS, read_card, write_card
from endolens.runtime.graph import load_graph, save_weights
from endolens.runtime.model import preprocess
from endolens.training.heap import reusing_memory
from endolens.training.learner import starting_graph
from endolens.training.plan import make_plan
from endolens.training.recipe import load_recipe
from endolens.training.run import train_model

MOBILE = TINY | {"network.encoder": "mobilenetv3_small_050", "epochs": 6}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return toy_samples(tmp_path_factory.mktemp("data"), ["train"] * 48 + ["val"] * 9)


@pytest.fixture(scope="module", params=["polyp-fast", "capsule-bleeding"])
def parent(request, samples, tmp_path_factory):
    out = tmp_path_factory.mktemp("parent")
    return train_model(load_recipe(request.param, MOBILE), samples, out, export=False).model


def blocks_of(graph):
    return prunable_blocks(graph.network.encoder)


def halved(parent):
    return [inner_width(b) // 2 for b in blocks_of(load_graph(parent, read_card(parent)))]


def recipe_for(parent, widths, **settings):
    card = read_card(parent)
    return load_recipe(card.name, MOBILE | {"network.inner_widths": widths} | settings, parent=card)


def start_of(recipe, samples, parent):
    return starting_graph(make_plan(recipe, samples, parent, None, silent, checked=True)).eval()


@torch.no_grad()
def answers(graph, samples):
    views = [preprocess(still(load_image(sample)), 64) for sample in samples]
    return graph(torch.from_numpy(np.stack(views))).logits


def test_pruning_drops_the_channels_that_say_nothing(parent, samples, tmp_path):
    card = read_card(parent)
    graph = load_graph(parent, card)
    with torch.no_grad():  # every other channel becomes a constant, which the readers must absorb
        for block in blocks_of(graph):
            norm = getattr(block, "bn2", block.bn1)
            norm.weight[::2], norm.bias[::2] = 0, -4
        norm.bias[::2] = 0.5  # the last block has no gate that would make it vary
    save_weights(graph.network, tmp_path)
    card = card.model_copy(update={"fingerprint": file_digest(tmp_path / WEIGHTS)})
    write_card(tmp_path, card)
    sparse = load_graph(tmp_path, card)
    pruned = start_of(recipe_for(tmp_path, halved(parent)), samples, tmp_path)
    assert list(map(inner_width, blocks_of(pruned))) == halved(parent)
    ours, theirs = answers(pruned, samples[-9:]), answers(sparse, samples[-9:])
    assert (ours - theirs).abs().max() < 0.05 * theirs.std()


def test_a_pruned_model_trains_exports_and_is_tuned_as_it_is(parent, samples, tmp_path):
    recipe = recipe_for(parent, halved(parent), **{"network.width": 8, "epochs": 1})
    run = train_model(recipe, samples, tmp_path, start_from=parent, teacher=parent)
    card = endolens.load(run.model).card
    assert card.precisions["f32"].passed
    assert card.parameters < 0.6 * read_card(parent).parameters
    tuning = load_recipe(read_card(parent).name, parent=card)
    again, stored = start_of(tuning, samples, run.model), load_graph(run.model, card)
    assert torch.equal(answers(again, samples[:2]), answers(stored, samples[:2]))


def test_a_resumed_run_does_not_prune_again(parent, samples, tmp_path):
    def stop(step, done, total):
        if step.startswith("Epoch 2"):
            raise KeyboardInterrupt

    def run(name, progress=silent):
        recipe = recipe_for(parent, halved(parent), epochs=2)
        options = {"start_from": parent, "export": False, "progress": progress}
        return read_card(train_model(recipe, samples, tmp_path / name, **options).model)

    steps = set()
    with pytest.raises(KeyboardInterrupt):
        run("broken", stop)
    assert run("broken", lambda step, *_: steps.add(step)) == run("unbroken")
    assert "Pruning" not in steps


def test_widths_that_cannot_be_reached_are_refused(parent, samples):
    widths = halved(parent)
    for wrong in (widths[1:], [4 * width for width in widths]):
        with pytest.raises(ModelError, match=f"each of the encoder's {len(widths)}"):
            start_of(recipe_for(parent, wrong), samples, parent)
    with pytest.raises(InputError, match="--from"):
        start_of(recipe_for(parent, widths), samples, None)


def test_a_recipe_can_keep_its_own_network_and_size():
    card = endolens.load("polyp-accurate").card
    assert load_recipe("polyp-fast", parent=card).size == card.preprocessing.size
    assert load_recipe("polyp-fast", {"inherit": False}, parent=card).size == 256
    assert load_recipe("polyp-fast-pruned", parent=card) == load_recipe("polyp-fast-pruned")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told to keep memory")
def test_training_reuses_freed_memory_and_then_gives_it_back():
    def faults():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        torch.ones(64 << 20, dtype=torch.uint8)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    with reusing_memory():
        reused = min(faults() for _ in range(12))
    assert reused < faults() / 10
