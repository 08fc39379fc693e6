"""The PyTorch backend. Tests of a GPU are skipped without one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from support.toy_models import toy_frame, toy_segmenter

import endolens
from endolens.core import errors
from endolens.core.errors import InputError, ModelError
from endolens.networks.registry import build_network
from endolens.runtime.bfloat import fold_norms
from endolens.runtime.capture import needs_host
from endolens.runtime.card import Parity, Preprocessing, find_model, read_card
from endolens.runtime.gpu import gpu_backend
from endolens.runtime.graph import Graph, TorchBackend, load_graph
from endolens.runtime.model import choose_precision
from endolens.training.recipe import load_recipe

on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=on_gpu)]
FOLDER = find_model("capsule-bleeding")
CARD = read_card(FOLDER)
VIEWS = [toy_frame((4 * n, 8, 4 * n + 20, 40), size_hw=(64, 64), seed=n) for n in range(8)]
PASSED = Parity(frames=200, same_decision=1, score_difference=0, dice_difference=0, passed=True)


@pytest.fixture(scope="module")
def expected():
    with torch.no_grad():
        return load_graph(FOLDER, CARD)(torch.tensor(np.stack(VIEWS))).logits.numpy()


def norms(network):
    return [part for part in network.modules() if isinstance(part, torch.nn.BatchNorm2d)]


def logits(outputs):
    return np.array([each["logits"] for each in outputs])


@pytest.mark.parametrize("device", DEVICES)
def test_batches_keep_their_order_through_padding_reuse_and_threads(device, expected):
    backend = TorchBackend(load_graph(FOLDER, CARD).to(device), batch_size=3)
    same = partial(np.testing.assert_allclose, atol=1e-3)
    next(backend.run_many(VIEWS))  # a stream that its reader leaves
    for count in (8, 6, 1):
        same(logits(list(backend.run_many(VIEWS[:count]))), expected[:count])
    assert list(backend.run_many([])) == []
    forwards, backwards = zip(
        *zip(backend.run_many(VIEWS), backend.run_many(VIEWS[::-1]), strict=True), strict=True
    )
    same(logits(forwards), expected)
    same(logits(backwards), expected[::-1])
    with ThreadPoolExecutor(3) as pool:
        same(logits(pool.map(backend.run, VIEWS)), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_close_and_comes_back_as_float32(device, expected):
    found = logits([gpu_backend(FOLDER, CARD, device, "bf16").run(view) for view in VIEWS[:2]])
    assert found.dtype == np.float32
    assert 1e-4 < np.abs(found - expected[:2]).max() < 0.5


@pytest.mark.parametrize("name", ["polyp-fast", "ddpvt-paper", "dudem", "pranet", "resunetpp"])
def test_folding_the_norms_keeps_the_answer(name):
    network = build_network(load_recipe(name).network, 3, pretrained=False).eval()
    for norm in norms(network):
        norm.running_mean.normal_(0, 0.1)
        norm.running_var.uniform_(1, 2)
    image, before = torch.randn(1, 3, 64, 64), len(norms(network))
    with torch.no_grad():
        expected = network(image).logits
        fold_norms(network)
        torch.testing.assert_close(network(image).logits, expected, atol=1e-4, rtol=1e-3)
    assert len(norms(network)) < before


@pytest.mark.parametrize("device", DEVICES)
def test_a_transformers_tokens_stay_in_bfloat16(device):
    folder, kinds = find_model("polyp-accurate"), set()
    graph = load_graph(folder, read_card(folder)).to(device)
    expected = TorchBackend(graph).run(VIEWS[0])["logits"]
    for block in graph.network.encoder.body.model.blocks:
        block.register_forward_hook(lambda _, __, tokens: kinds.add(tokens.dtype))
    found = TorchBackend(graph, precision="bf16").run(VIEWS[0])["logits"]
    assert kinds == {torch.bfloat16}
    np.testing.assert_allclose(found, expected, atol=0.75)


def test_tf32_is_off_in_the_network_and_the_callers_setting_comes_back():
    graph, seen, conv = load_graph(FOLDER, CARD), [], torch.backends.cudnn.conv
    graph.register_forward_hook(lambda *_: seen.append(conv.fp32_precision))
    TorchBackend(graph).run(VIEWS[0])
    assert (seen, conv.fp32_precision, torch.backends.cudnn.allow_tf32) == (["ieee"], "tf32", True)


@pytest.mark.parametrize("name", ["polyp-fast", "polyp-accurate", "ddpvt-paper", "dudem-paper"])
def test_a_network_can_be_captured_in_a_cuda_graph(name, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # `meta` has none
    with torch.device("meta"):
        network = build_network(load_recipe(name).network, 3, pretrained=False)
    graph = Graph(network, Preprocessing(size=64)).to("meta").eval()
    image = torch.zeros(1, 64, 64, 3, dtype=torch.uint8, device="meta")
    assert not needs_host(lambda: graph(image), image.device)


def test_what_no_graph_can_hold_is_noticed():
    x, far = torch.ones(2), torch.ones(2, device="meta")
    assert needs_host(lambda: x * x.max().item(), x.device)
    assert needs_host(lambda: x[x > 0], x.device)
    assert needs_host(lambda: x * x.new_tensor([1, 2]), x.device)
    assert needs_host(lambda: far + torch.ones(2).to(far), far.device)


def test_each_backend_needs_its_own_parity(monkeypatch):
    monkeypatch.setattr("endolens.runtime.model.native_precisions", lambda _: ("bf16", "f32"))
    for key, chosen in {"bf16": ["bf16", "f32"], "cuda-bf16": ["f32", "bf16"]}.items():
        card = CARD.model_copy(update={"precisions": {key: PASSED}})
        assert [choose_precision(card, "auto", on) for on in ("cpu", "cuda:1")] == chosen
    with pytest.raises(ModelError, match="parity"):
        choose_precision(CARD, "bf16", "cuda")


def test_a_missing_gpu_is_explained(tmp_path, monkeypatch):
    def refused(device, cause):
        with pytest.raises(InputError, match=cause):
            endolens.load(toy_segmenter(tmp_path), device=device)

    refused("gpu", "cpu, cuda or cuda:N")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    refused("cuda", "built without CUDA")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    refused("cuda", "no NVIDIA GPU")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    refused("cuda:1", "no cuda:1. Choose from: cpu, cuda:0")
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    refused("cuda", r"PyTorch.*\[gpu\]")


@on_gpu
@pytest.mark.parametrize("name", ["polyp-fast", "capsule-bleeding"])
def test_a_gpu_scores_as_the_cpu_does(name):
    rgb = toy_frame((40, 60, 140, 150))
    there, here = (endolens.load(name, device=on, precision="f32") for on in ("cuda:0", "cpu"))
    assert there.predict(rgb).score == pytest.approx(here.predict(rgb).score, abs=1e-3)
