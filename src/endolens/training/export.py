"""The ONNX graph of a model folder, and its check against PyTorch."""

import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
import onnxscript.optimizer
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from endolens.core.errors import EndolensError
from endolens.core.files import replacing
from endolens.core.progress import Progress, silent
from endolens.datasets.samples import Sample, load_image, load_mask
from endolens.evaluation.overlap import dice
from endolens.media.pictures import still
from endolens.runtime.card import GRAPH, WEIGHTS, Card, Parity, read_card, write_card
from endolens.runtime.cpu import CpuBackend, supported_precisions
from endolens.runtime.graph import Graph, TorchBackend, load_graph, named_outputs
from endolens.runtime.model import Model

SAME_DECISION = 0.995
DICE_TOLERANCE = 0.005
_F32_TOLERANCE = 1e-3  # on a score: float32 differs only by the order of its sums
_ENOUGH_FRAMES = 200  # fewer cannot show that 99.5% of decisions stay the same
_MOST_FRAMES = 1000
_STORED_TYPES = {"F16": ir.DataType.FLOAT16, "F32": ir.DataType.FLOAT}


def export_model(folder: Path, samples: Sequence[Sample], progress: Progress = silent) -> Card:
    """Write the folder's graph, and record in its card which precisions agree with PyTorch."""
    card = read_card(folder)
    graph = load_graph(folder, card)
    progress("Exporting", 0, None)
    write_graph(graph, card.preprocessing.size, folder)
    samples = samples[:: -(-len(samples) // _MOST_FRAMES)]
    reference = _answers(Model(folder, card, "f32", TorchBackend(graph)), samples, progress)
    precisions = {}
    for name in supported_precisions():
        model = Model(folder, card, name, CpuBackend(folder, name, None))
        precisions[name] = _parity(name, _answers(model, samples, progress), reference)
    if not precisions["f32"].passed:
        (folder / GRAPH).unlink()
        raise EndolensError(f"The exported graph disagrees with PyTorch: {precisions['f32']}.")
    card = card.model_copy(update={"precisions": precisions})
    write_card(folder, card)
    return card


class _Flat(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.inner = graph

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(named_outputs(self.inner(image)).values())


def write_graph(graph: Graph, size: int, folder: Path) -> None:
    """Write a graph that holds no weights of its own, but points into the safetensors file."""
    image = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    with torch.no_grad():
        names = list(named_outputs(graph(image)))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Flat(graph).eval(),
            (image,),
            input_names=["image"],
            output_names=names,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model
    stored = _stored_tensors(folder)
    # While the weights are inputs, the optimiser cannot fold them into copies.
    weights = [
        _as_input(model.graph, value, stored[name])
        for full_name, value in list(model.graph.initializers.items())
        if (name := full_name.removeprefix("inner.network.")) in stored
    ]
    onnxscript.optimizer.optimize_ir(model)
    del model.graph.inputs[1:]
    for value in weights:
        if value.uses():
            value.const_value = stored[str(value.name)]
            model.graph.register_initializer(value)
    ClearMetadataAndDocStringPass()(model)  # stack traces, with this computer's paths
    with replacing(folder / GRAPH) as partial:
        ir.save(model, partial)


def _stored_tensors(folder: Path) -> dict[str, ir.ExternalTensor]:
    """Where each tensor lies in the safetensors file, which opens with a JSON table of them."""
    with (folder / WEIGHTS).open("rb") as file:
        table = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    return {
        name: ir.ExternalTensor(
            WEIGHTS,
            start + entry["data_offsets"][0],
            entry["data_offsets"][1] - entry["data_offsets"][0],
            _STORED_TYPES[entry["dtype"]],
            shape=ir.Shape(entry["shape"]),
            name=name,
            base_dir=folder,
        )
        for name, entry in table.items()
        if entry.get("dtype") in _STORED_TYPES
    }


def _as_input(graph: ir.Graph, weight: ir.Value, stored: ir.ExternalTensor) -> ir.Value:
    """Replace a float32 weight by an input of the stored type and a cast."""
    value = ir.Value(name=stored.name, type=ir.TensorType(stored.dtype), shape=stored.shape)
    cast = ir.node("Cast", [value], {"to": ir.DataType.FLOAT})
    cast.outputs[0].type, cast.outputs[0].shape = weight.type, weight.shape
    graph.insert_before(graph[0], cast)
    weight.replace_all_uses_with(cast.outputs[0])
    del graph.initializers[str(weight.name)]
    graph.inputs.append(value)
    return value


class _Answer(NamedTuple):
    scores: list[float]
    decision: str | None
    dice: float | None


def _answers(model: Model, samples: Sequence[Sample], progress: Progress) -> list[_Answer]:
    answers: list[_Answer] = []
    results = model.stream(still(load_image(sample)) for sample in samples)
    for sample, (_, said) in zip(samples, results, strict=True):
        assert said is not None
        truth = load_mask(sample, said.size_hw) if model.card.task == "segmentation" else None
        overlap = dice(said.mask(), truth) if truth is not None and truth.any() else None
        decision = said.best.label if said.flagged else None
        answers.append(_Answer(list(said.class_scores.values()), decision, overlap))
        progress(f"Checking the export in {model.precision}", len(answers), len(samples))
    return answers


def _parity(precision: str, answers: list[_Answer], reference: list[_Answer]) -> Parity:
    pairs = list(zip(answers, reference, strict=True))
    same = fmean(a.decision == b.decision for a, b in pairs)
    furthest = max(float(np.abs(np.subtract(a.scores, b.scores)).max()) for a, b in pairs)
    changes = [a.dice - b.dice for a, b in pairs if a.dice is not None and b.dice is not None]
    change = fmean(changes) if changes else None
    close = abs(change or 0) <= DICE_TOLERANCE and same >= SAME_DECISION
    return Parity(
        frames=len(pairs),
        same_decision=same,
        score_difference=furthest,
        dice_difference=change,
        passed=furthest <= _F32_TOLERANCE
        if precision == "f32"
        else close and len(pairs) >= _ENOUGH_FRAMES,
    )
