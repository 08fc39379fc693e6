"""Rounding, parity, int8 and the check of a GPU, on a tiny network with random weights."""

from importlib.util import find_spec
from unittest import mock

import onnx
import pytest
import torch
from support.toy_models import toy_frame
from support.training_data import TINY, manifest, toy_samples
from timm.layers import LayerScale
from timm.models.vision_transformer import VisionTransformer
from torch import nn

import endolens
from endolens.api.export import _divide
from endolens.core.errors import DatasetError, InputError, ModelError
from endolens.core.files import file_digest
from endolens.core.progress import silent
from endolens.networks.outputs import Segmentation
from endolens.networks.registry import build_network
from endolens.runtime.card import WEIGHTS, Card, Preprocessing, read_card, write_card
from endolens.runtime.gpu import gpu_backend
from endolens.runtime.graph import Graph, save_weights
from endolens.runtime.model import has_int8
from endolens.training import parity
from endolens.training.export import write_graph
from endolens.training.recipe import load_recipe
from endolens.training.rounding import round_for_bf16

with_nncf = pytest.mark.skipif(not find_spec("nncf"), reason="needs the int8 extra")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return toy_samples(tmp_path_factory.mktemp("frames"), ["train"] * 4 + ["val"] * 6 + ["test"])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A DuDeM that flags every frame, so no rounding changes a decision."""
    monkeypatch.setattr(parity, "ENOUGH_FRAMES", 6)
    monkeypatch.setattr(parity, "_TURN_S", 0.01)
    torch.manual_seed(0)
    recipe = load_recipe("capsule-bleeding", TINY | {"network.box_width": 16})
    save_weights(build_network(recipe.network, 2, pretrained=False), tmp_path / "model")
    card = Card(
        name="tiny",
        task="classification",
        classes=("normal", "polyp"),
        preprocessing=Preprocessing(size=64),
        threshold=0.01,
        recipe=recipe.model_dump(mode="json"),
        fingerprint=file_digest(tmp_path / "model" / WEIGHTS),
    )
    write_card(tmp_path / "model", card)
    return tmp_path / "model"


def test_folding_and_rounding_a_rounded_layer_changes_nothing():
    torch.manual_seed(0)
    conv, norm, scaled, scale, last = network = nn.Sequential(
        nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.Linear(8, 8), LayerScale(8), nn.Linear(8, 2)
    )
    for each in (norm.weight, norm.running_var, scale.gamma):
        each.data = (torch.rand(8) + 0.1).half().float()
    scale.gamma.data[0] = 0
    round_for_bf16(network)
    folded = nn.utils.fuse_conv_bn_eval(conv.eval(), norm.eval()).weight
    for weight in (folded, scaled.weight * scale.gamma[:, None], last.weight):
        torch.testing.assert_close(weight, weight.bfloat16().float(), rtol=1e-6, atol=0)


def test_a_transformers_graph_does_not_resize_its_positions(tmp_path):
    class Tokens(VisionTransformer):
        def forward(self, images):
            return Segmentation(self.forward_features(images))

    network = Tokens(32, embed_dim=8, depth=1, num_heads=1, dynamic_img_size=True)
    save_weights(network, tmp_path)
    write_graph(Graph(network, Preprocessing(size=64)).eval(), 64, tmp_path / "model.onnx")
    kinds = {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    assert kinds & {"Resize", "Softmax"} == {"Softmax"}


@pytest.mark.parametrize("rows", [slice(None), slice(4), slice(4, None)])
def test_int8_is_checked_on_rows_that_did_not_calibrate_it_and_never_on_test_rows(samples, rows):
    checked, calibration = map(set, _divide(samples[rows], int8=True))
    assert checked and calibration and not checked & calibration
    assert checked | calibration == set(samples[rows]) - {samples[-1]}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_gpus_check_needs_no_graph_and_reads_each_frame_once(
    folder, samples, monkeypatch, device
):
    if device == "cpu":  # it stands in for the GPU
        monkeypatch.setattr(parity, "native_precisions", lambda _: ("bf16", "f32"))
        monkeypatch.setattr(parity, "gpu_backend", lambda f, c, _, p: gpu_backend(f, c, "cpu", p))
    elif not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    reader = mock.Mock(wraps=parity.load_image)
    monkeypatch.setattr(parity, "load_image", reader)
    found = parity.check_gpu(folder, samples[4:10], "cuda", silent).precisions
    assert found == read_card(folder).precisions
    assert set(found) <= {"cuda-f32", "cuda-bf16"}
    assert found["cuda-f32"].passed
    assert all(each.speedup > 0 for each in found.values())
    assert reader.call_count == 6
    assert not (folder / "model.onnx").exists()


@with_nncf
def test_int8_is_kept_only_while_it_passes(folder, samples, tmp_path, monkeypatch, capsys):
    if not has_int8():
        pytest.skip("needs VNNI or AMX")
    with pytest.raises(DatasetError, match="leave 2"):
        endolens.export(folder, data=manifest(tmp_path / "few.csv", samples[:6]), int8=True)
    data = manifest(tmp_path / "data.csv", samples)
    monkeypatch.setattr(parity, "_BOX_TOLERANCE", 1)  # random weights put the box anywhere
    found = endolens.export(folder, data=data, int8=True).precisions["int8"]
    assert (found.passed, found.frames, capsys.readouterr().out) == (True, 6, "")
    model = endolens.load(folder, precision="int8")
    exact = endolens.load(folder, precision="f32").predict(toy_frame()).score
    assert 0 < abs(model.predict(toy_frame()).score - exact) < 0.05
    layers = model._backend._for_latency.get_runtime_model().get_ops()
    kernels = [layer.get_rt_info()["primitiveType"].astype(str) for layer in layers]
    assert any("conv" in name and name.lower().endswith("i8") for name in kernels)

    (folder / "int8.bin").write_bytes(b"another model's")
    with pytest.raises(ModelError, match="export --int8"):
        endolens.load(folder, precision="int8")
    monkeypatch.setattr(parity, "_BOX_TOLERANCE", -1)
    assert not endolens.export(folder, data=data, int8=True).precisions["int8"].passed
    assert {file.name for file in folder.iterdir()} == {"card.json", "model.onnx", WEIGHTS}


def test_int8_without_frames_is_refused(folder):
    with pytest.raises(InputError, match="Give --data"):
        endolens.export(folder, int8=True)
