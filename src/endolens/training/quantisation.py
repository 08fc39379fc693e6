"""A model's graph in int8, by NNCF's post-training quantisation."""

import logging
from collections.abc import Sequence
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import nncf
import openvino

from endolens.core.progress import Progress
from endolens.datasets.samples import Sample, load_image
from endolens.media.pictures import still
from endolens.runtime.model import preprocess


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
    with redirect_stdout(StringIO()):  # NNCF draws progress bars of its own
        quantised = nncf.quantize(
            model,
            nncf.Dataset(views),
            subset_size=len(views),
            preset=nncf.QuantizationPreset.MIXED,
            model_type=nncf.ModelType.TRANSFORMER if transformer else None,
        )
    openvino.save_model(quantised, path, compress_to_fp16=False)
