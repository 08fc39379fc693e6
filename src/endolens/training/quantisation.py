"""A model's graph in int8, by NNCF's post-training quantisation."""

import logging
from collections.abc import Sequence
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import nncf
import openvino

from endolens.core.progress import Progress
from endolens.datasets.samples import Sample, load_image
from endolens.media.pictures import still
from endolens.runtime.model import preprocess

_LAYERS = ("Convolution", "GroupConvolution", "ConvolutionBackpropData", "MatMul")
_SUMS = ("MatMul", "ReduceSum")


def write_int8(
    graph: Path, size: int, samples: Sequence[Sample], path: Path, progress: Progress
) -> None:
    """Measure each layer's range on `samples`, and write `path` with its `.bin` file."""
    views = []
    for sample in samples:
        views.append(preprocess(still(load_image(sample)), size)[None])
        progress("Reading frames for int8", len(views), len(samples))
    progress("Calibrating int8", 0, None)
    model = openvino.Core().read_model(graph)
    transformer = any(node.get_type_name() == "MVN" for node in model.get_ops())  # layer norm
    nncf.set_log_level(logging.ERROR)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # of a missing CUDA
    with redirect_stdout(StringIO()):  # NNCF draws progress bars of its own
        quantised = nncf.quantize(
            model,
            nncf.Dataset(views),
            subset_size=len(views),
            preset=nncf.QuantizationPreset.MIXED,
            model_type=nncf.ModelType.TRANSFORMER if transformer else None,
            ignored_scope=nncf.IgnoredScope(names=_kept_in_float(model), validate=False),
        )
    openvino.save_model(quantised, path, compress_to_fp16=False)


def _kept_in_float(model: Any) -> list[str]:
    """All but the layers and what joins them: the heads, box voting, routing and attention.

    These cost little, and their rounding would go straight into the scores.
    """
    nodes = model.get_ordered_ops()
    fixed: set[str] = set()  # the weights, and what is made of them alone
    for node in nodes:
        if node.get_type_name() != "Parameter" and fixed.issuperset(_sources(node)):
            fixed.add(node.get_name())
    kept, feeds_a_layer = [], set()
    for node in reversed(nodes):
        kind, inner = node.get_type_name(), node.get_name() in feeds_a_layer
        layer = kind in _LAYERS and _sources(node)[1] in fixed
        if layer or inner:
            feeds_a_layer.update(_sources(node))
        if not inner or (kind in _SUMS and not layer):
            kept.append(node.get_friendly_name())
    return kept


def _sources(node: Any) -> list[str]:
    return [value.get_node().get_name() for value in node.input_values()]
