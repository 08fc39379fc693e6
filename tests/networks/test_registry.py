"""The contract that every network keeps, swept over the recipes of the papers' models."""

import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from endolens.core.errors import ModelError
from endolens.networks.baselines.classifier import AlexNet
from endolens.networks.registry import CLASSIFIERS, SEGMENTERS, build_network
from endolens.runtime.card import Preprocessing
from endolens.runtime.cpu import CpuBackend
from endolens.runtime.graph import Graph, TorchBackend, save_weights
from endolens.training.batches import Batch
from endolens.training.export import write_graph
from endolens.training.losses import classification_loss, segmentation_loss
from endolens.training.recipe import load_recipe

PUBLISHED_PARAMETERS = {
    "unet": 31_037_633,
    "resunetpp": 4_062_993,
    "doubleunet": 29_290_274,
    "ddanet": 6_835_638,
    "pranet": 30_498_319,
    "polyp-pvt": 25_107_604,
}
RECIPES = [
    *PUBLISHED_PARAMETERS,
    *("resnet50", "vgg16", "alexnet", "mobilenetv2"),
    *("yolov5", "faster-rcnn", "cnn-transformer", "mobilevit"),
    *("ddpvt-paper", "dudem-paper"),
]
SIZE = 64  # the smallest that AlexNet takes
every_export = pytest.mark.skipif(
    "ENDOLENS_EXPORT_ALL" not in os.environ, reason="set ENDOLENS_EXPORT_ALL: it takes minutes"
)


def graph_of(recipe):
    torch.manual_seed(0)
    return Graph(build_network(recipe.network, 3, pretrained=False), Preprocessing(size=SIZE))


def make_batch():
    views = torch.from_numpy(
        np.random.default_rng(0).integers(0, 256, (2, SIZE, SIZE, 3), np.uint8)
    )
    truth = torch.zeros(2, 1, SIZE, SIZE, dtype=torch.uint8)
    truth[0, 0, 16:48, 8:24] = 255
    boxes = torch.tensor([[0.25, 0.5, 0.25, 0.5], [0, 0, 0, 0]])
    return Batch(views, truth, torch.tensor([1, 0]), boxes)


def test_the_sweep_covers_the_registry():
    assert {load_recipe(name).network.architecture for name in RECIPES} == {
        *SEGMENTERS,
        *CLASSIFIERS,
    }


@pytest.mark.parametrize(("name", "count"), PUBLISHED_PARAMETERS.items())
def test_parameter_count_is_the_published_one(name, count):
    with torch.device("meta"):
        network = build_network(load_recipe(name).network, 2, pretrained=False)
    assert sum(each.numel() for each in network.parameters()) == count


@pytest.mark.parametrize("name", RECIPES)
def test_shapes_fit_and_the_recipes_loss_reaches_every_parameter(name):
    recipe, batch = load_recipe(name), make_batch()
    graph = graph_of(recipe)
    output = graph(batch.views)
    if recipe.task == "segmentation":
        maps = (output.logits, *output.sides)
        loss = segmentation_loss(output, batch, recipe.loss)
    else:
        maps = (output.evidence,)
        assert (output.logits.shape, output.box_cxcywh.shape) == ((2, 3), (2, 4))
        assert ((output.box_cxcywh >= 0) & (output.box_cxcywh <= 1)).all()
        loss = classification_loss(output, batch, recipe.loss, torch.ones(3), normal=0)
    loss.backward()

    assert all(each.shape[:2] == (2, 1) and SIZE % each.shape[2] == 0 for each in maps)
    assert loss.isfinite()
    assert [name for name, each in graph.named_parameters() if each.grad is None] == []


@pytest.mark.parametrize(
    "name",
    [name if name == "resunetpp" else pytest.param(name, marks=every_export) for name in RECIPES],
)
def test_the_exported_graph_agrees_with_pytorch(name, tmp_path):
    graph, views = graph_of(load_recipe(name)), make_batch().views
    with torch.no_grad():  # as training would, this keeps the maps from fading or growing
        torch.optim.swa_utils.update_bn([views], graph)
    save_weights(graph.network, tmp_path)
    graph.network.load_state_dict(load_file(tmp_path / "weights.safetensors"))

    write_graph(graph.eval(), SIZE, tmp_path / "model.onnx")

    exported = CpuBackend(tmp_path / "model.onnx", "f32", 1).run(views[0].numpy())
    for key, expected in TorchBackend(graph).run(views[0].numpy()).items():
        np.testing.assert_allclose(exported[key], expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["unet", "pranet", "polyp-pvt"])
def test_a_segmenter_takes_another_encoder(name):
    graph = graph_of(load_recipe(name, {"network.encoder": "test_resnet"}))
    assert graph.network.encoder.channels == [32, 48, 192, 96]
    assert graph(make_batch().views).logits.shape[2:] == ((16, 16) if name == "unet" else (8, 8))


def test_alexnet_never_starts_at_random_when_its_weights_are_missing(tmp_path):
    with torch.device("meta"), pytest.raises(ModelError, match=r"network\.weights=false"):
        AlexNet(tmp_path / "absent.pth")
