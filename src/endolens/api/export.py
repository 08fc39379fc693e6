"""Make a model's graph, check its precisions, or write it as one ONNX file."""

from collections.abc import Sequence
from pathlib import Path

from endolens.core.errors import DatasetError, InputError, ModelError, require_extra
from endolens.core.progress import Progress, silent
from endolens.datasets.load import Data, load_dataset
from endolens.datasets.samples import Sample
from endolens.runtime.card import GRAPH, Card, find_model, read_card, shipped_names
from endolens.runtime.model import has_int8, native_precisions


def export(
    model: str | Path,
    *,
    data: Data = (),
    onnx: str | Path | None = None,
    int8: bool = False,
    device: str = "cpu",
    progress: Progress = silent,
) -> Card:
    """Export a model folder, and return its card.

    With `data`, the graph is made anew, and each precision that this CPU has is checked against
    PyTorch on the validation rows, and timed. `int8` adds that precision, calibrated on other rows.
    With a GPU as `device`, its precisions are checked instead, and no graph is made.
    `onnx` names a self-contained file for other runtimes.
    """
    require_extra("train")
    if not data and not onnx:
        raise InputError("Give --data to make and check the graph, or --onnx FILE to copy it out.")
    if not data and (int8 or device != "cpu"):
        raise InputError("--int8 and --device need frames to check on. Give --data.")
    if data and model in shipped_names():
        raise InputError(
            f"--data would rewrite the installed {model}. Copy {find_model(model)}, and give that."
        )
    if onnx and Path(onnx).is_dir():
        raise InputError(f"{onnx} is a folder. Give --onnx the name of a file.")
    native_precisions(device)  # refuses a GPU that is not there
    if int8:
        _check_int8_possible(device)
    from endolens.training.export import write_plain_onnx
    from endolens.training.parity import ENOUGH_FRAMES, check_gpu, export_checked

    folder = find_model(model)
    if data:
        checked, calibration = _divide(load_dataset(data).samples, int8)
        if int8 and len(checked) < ENOUGH_FRAMES:
            raise DatasetError(
                f"int8 must pass on at least {ENOUGH_FRAMES} frames that did not calibrate it, "
                f"and these data leave {len(checked)}. Give more validation rows."
            )
        if device == "cpu":
            export_checked(folder, checked, progress, int8_from=calibration)
        else:
            check_gpu(folder, checked, device, progress)
    if onnx:
        if not (folder / GRAPH).exists():
            raise ModelError(f"{folder} has no graph yet. Add --data with its validation rows.")
        write_plain_onnx(folder, Path(onnx))
    return read_card(folder)


def _check_int8_possible(device: str) -> None:
    if device != "cpu":
        raise InputError("int8 is for CPUs. Give either --int8 or --device.")
    require_extra("int8")
    if not has_int8():
        raise InputError("This CPU cannot check int8: it needs an x86 CPU with VNNI or AMX.")


def _divide(samples: Sequence[Sample], int8: bool) -> tuple[list[Sample], list[Sample]]:
    """The rows to check on, and others that calibrate int8. Neither holds a test row."""
    val = [sample for sample in samples if sample.split == "val"]
    train = [sample for sample in samples if sample.split not in ("val", "test")]
    checked = val or train
    if not checked:
        raise DatasetError("Test rows cannot choose a precision. Give validation rows.")
    if not int8:
        return checked, []
    if val and train:
        return val, train
    return [sample for row, sample in enumerate(checked) if row % 4], checked[::4]
