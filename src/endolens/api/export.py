"""Make a model's graph, check its precisions, or write it as one ONNX file."""

from pathlib import Path

from endolens.core.errors import DatasetError, InputError, ModelError, require_extra
from endolens.core.progress import Progress, silent
from endolens.datasets.load import Data, load_dataset
from endolens.runtime.card import GRAPH, Card, find_model, read_card, shipped_names


def export(
    model: str | Path,
    *,
    data: Data = (),
    onnx: str | Path | None = None,
    progress: Progress = silent,
) -> Card:
    """Export a model folder, and return its card.

    With `data`, the graph is made anew, and each precision that this CPU has is checked against
    PyTorch on the validation rows. `onnx` names a self-contained file for other runtimes.
    """
    require_extra("train")
    if not data and not onnx:
        raise InputError("Give --data to make and check the graph, or --onnx FILE to copy it out.")
    if data and model in shipped_names():
        raise InputError(
            f"--data would rewrite the installed {model}. Copy {find_model(model)}, and give that."
        )
    if onnx and Path(onnx).is_dir():
        raise InputError(f"{onnx} is a folder. Give --onnx the name of a file.")
    from endolens.training.export import write_plain_onnx
    from endolens.training.parity import export_checked

    folder = find_model(model)
    if data:
        samples = load_dataset(data).samples
        usable = [sample for sample in samples if sample.split != "test"]
        if not usable:
            raise DatasetError("Test rows cannot choose a precision. Give validation rows.")
        export_checked(folder, [s for s in usable if s.split == "val"] or usable, progress)
    if onnx:
        if not (folder / GRAPH).exists():
            raise ModelError(f"{folder} has no graph yet. Add --data with its validation rows.")
        write_plain_onnx(folder, Path(onnx))
    return read_card(folder)
