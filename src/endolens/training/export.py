"""The ONNX graph of a model folder."""

import json
import logging
import warnings
from pathlib import Path

import onnx_ir as ir
import onnxscript.optimizer
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from endolens.core.errors import InputError
from endolens.core.files import replacing
from endolens.runtime.card import CARD, GRAPH, INT8_FILES, WEIGHTS, checked_weights, read_card
from endolens.runtime.graph import Graph, named_outputs

_PARTS = (CARD, GRAPH, WEIGHTS, *INT8_FILES)
_STORED_TYPES = {"F16": ir.DataType.FLOAT16, "F32": ir.DataType.FLOAT}


class _Flat(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.inner = graph

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(named_outputs(self.inner(image)).values())


def write_graph(graph: Graph, size: int, path: Path) -> None:
    """Write a graph that holds no weights of its own, but points into the file beside it."""
    image = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    for part in graph.modules():
        if isinstance(part, VisionTransformer):
            # Runtimes interpolate otherwise than PyTorch, so the graph gets the finished positions.
            part.set_input_size((size, size))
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
    stored = _stored_tensors(path.parent)
    # While the weights are inputs, the optimiser cannot fold them into copies.
    weights = [
        _as_input(model.graph, value, stored[name])
        for full_name, value in list(model.graph.initializers.items())
        if (name := full_name.removeprefix("inner.network.")) in stored
        and stored[name].shape == value.shape
    ]
    _drop_idle_resizes(model.graph)
    onnxscript.optimizer.optimize_ir(model)
    del model.graph.inputs[1:]
    for value in weights:
        if value.uses():
            value.const_value = stored[str(value.name)]
            model.graph.register_initializer(value)
    ClearMetadataAndDocStringPass()(model)  # stack traces, with this computer's paths
    ir.save(model, path)


def write_plain_onnx(folder: Path, path: Path) -> None:
    """One file with its float32 weights inside, and the card in its metadata."""
    if path.resolve().parent == folder.resolve() and path.name in _PARTS:
        raise InputError(f"{path} is a part of the model. Choose another name.")
    card = read_card(folder)
    checked_weights(folder, card)
    model = ir.external_data.load_to_model(ir.load(folder / GRAPH))
    onnxscript.optimizer.optimize_ir(model, input_size_limit=2**31, output_size_limit=2**31)
    model.metadata_props["endolens_card"] = card.model_dump_json()
    with replacing(path) as partial:
        ir.save(model, partial, format="protobuf")


def _drop_idle_resizes(graph: ir.Graph) -> None:
    """timm resizes a transformer's positions to their own size, which adds seconds to a load."""
    for node in graph:
        if node.op_type == "Resize":
            source, result = node.inputs[0], node.outputs[0]
            if source is not None and source.shape is not None and source.shape == result.shape:
                result.replace_all_uses_with(source)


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
