"""Checking each way to run a model against PyTorch in float32, on real frames, and timing it."""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, takewhile
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from endolens.core.errors import EndolensError
from endolens.core.files import replacing
from endolens.core.frames import Frame, Mask, Pixels, box_iou
from endolens.core.predictions import Prediction
from endolens.core.progress import Progress, silent
from endolens.datasets.samples import Sample, at_most, load_image, load_mask
from endolens.evaluation.overlap import dice
from endolens.media.pictures import still
from endolens.runtime.card import (
    GRAPH,
    INT8_GRAPH,
    Card,
    Parity,
    int8_digest,
    parity_key,
    read_card,
    write_card,
)
from endolens.runtime.decode import decode
from endolens.runtime.gpu import gpu_backend
from endolens.runtime.graph import TorchBackend, load_graph
from endolens.runtime.model import Backend, native_precisions, preprocess

SAME_DECISION = 0.995
DICE_TOLERANCE = 0.005
ENOUGH_FRAMES = 200  # fewer cannot show that 99.5% of decisions stay the same
_BOX_TOLERANCE = 0.02  # wider, since a box jumps whole between two lesions of like evidence
_F32_TOLERANCE = 1e-3  # on a score: float32 differs only by the order of its sums
_MOST_FRAMES = 1000
_CALIBRATION_FRAMES = 300
_HELD_FRAMES = 32
_TURN_S = 0.25


def export_checked(
    folder: Path,
    samples: Sequence[Sample],
    progress: Progress = silent,
    *,
    int8_from: Sequence[Sample] = (),
) -> Card:
    """Write the folder's graph, and record in its card how each precision does on this CPU.

    With `int8_from`, an int8 graph is calibrated on those rows, and kept if it passes.
    """
    from endolens.runtime.cpu import CpuBackend
    from endolens.training.export import write_graph

    card = read_card(folder)
    size = card.preprocessing.size
    progress("Exporting", 0, None)
    with replacing(folder / GRAPH) as draft, TemporaryDirectory(".int8", ".", folder) as spare:
        write_graph(load_graph(folder, card), size, draft)
        backends = {name: CpuBackend(draft, name, None) for name in native_precisions("cpu")}
        if int8_from:
            from endolens.training.quantisation import write_int8

            rows = at_most(_CALIBRATION_FRAMES, int8_from)
            write_int8(draft, size, rows, Path(spare, INT8_GRAPH), progress)
            backends["int8"] = CpuBackend(Path(spare, INT8_GRAPH), "int8", None)
        # CPU time, unlike the clock's, holds while other programs are busy.
        found = _check(folder, card, backends, samples, time.process_time, progress)
        del backends  # they have the files open
        if int8_from:
            for file in Path(spare).iterdir():
                if found["int8"].passed:
                    file.replace(folder / file.name)
                else:
                    (folder / file.name).unlink(missing_ok=True)
            if found["int8"].passed:
                digest = int8_digest(folder)
                found["int8"] = found["int8"].model_copy(update={"fingerprint": digest})
    return _record(folder, card, found, "cpu")


def check_gpu(folder: Path, samples: Sequence[Sample], device: str, progress: Progress) -> Card:
    """Record in the folder's card how each precision does on this GPU."""
    card = read_card(folder)
    backends = {name: gpu_backend(folder, card, device, name) for name in native_precisions(device)}
    found = _check(folder, card, backends, samples, time.perf_counter, progress)
    return _record(folder, card, found, device)


def _record(folder: Path, card: Card, found: dict[str, Parity], device: str) -> Card:
    keyed = {parity_key(name, device): parity for name, parity in found.items()}
    card = card.model_copy(update={"precisions": card.precisions | keyed})
    write_card(folder, card)
    return card


class _Answer(NamedTuple):
    scores: list[float]
    decision: str | None
    dice: float | None


def _check(
    folder: Path,
    card: Card,
    backends: Mapping[str, Backend],
    samples: Sequence[Sample],
    clock: Callable[[], float],
    progress: Progress,
) -> dict[str, Parity]:
    """Each frame is read once, for every backend and for the reference."""
    samples = at_most(_MOST_FRAMES, samples)
    everyone = {"reference": TorchBackend(load_graph(folder, card), 1), **backends}
    answers: dict[str, list[_Answer]] = {name: [] for name in everyone}
    for start in range(0, len(samples), _HELD_FRAMES):
        progress("Checking parity", start, len(samples))
        rows = samples[start : start + _HELD_FRAMES]
        frames = [still(load_image(sample)) for sample in rows]
        views = [preprocess(frame, card.preprocessing.size) for frame in frames]
        truths = [_outline(row, frame, card) for row, frame in zip(rows, frames, strict=True)]
        for name, backend in everyone.items():
            for at, outputs in enumerate(backend.run_many(views)):
                said = decode(outputs, views[at], frames[at], card)
                answers[name].append(_answer(said, rows[at], truths[at]))
    found = {name: _parity(name, card, answers[name], answers["reference"]) for name in backends}
    if not found["f32"].passed:
        raise EndolensError(f"The export disagrees with PyTorch on the CPU: {found['f32']}.")
    if len(samples) >= ENOUGH_FRAMES and len(backends) > 1:
        progress("Timing", 0, None)
        for name, speedup in _speedups(backends, views, clock).items():
            found[name] = found[name].model_copy(update={"speedup": speedup})
    return found


def _outline(sample: Sample, frame: Frame, card: Card) -> Mask | None:
    truth = load_mask(sample, frame.picture.size_hw) if card.task == "segmentation" else None
    return truth if truth is not None and truth.any() else None


def _answer(said: Prediction, sample: Sample, outline: Mask | None) -> _Answer:
    overlap = None if outline is None else dice(said.mask(), outline)
    if said.level is None and sample.boxes:  # a classifier, whose Dice is its box's
        iou = max(box_iou(said.best.box_xyxy, box) for box in sample.boxes)
        overlap = 2 * iou / (1 + iou)
    decision = said.best.label if said.flagged else None
    return _Answer(list(said.class_scores.values()), decision, overlap)


def _parity(precision: str, card: Card, answers: list[_Answer], reference: list[_Answer]) -> Parity:
    pairs = list(zip(answers, reference, strict=True))
    same = fmean(a.decision == b.decision for a, b in pairs)
    furthest = max(float(np.abs(np.subtract(a.scores, b.scores)).max()) for a, b in pairs)
    changes = [a.dice - b.dice for a, b in pairs if a.dice is not None and b.dice is not None]
    change = fmean(changes) if changes else None
    tolerance = DICE_TOLERANCE if card.task == "segmentation" else _BOX_TOLERANCE
    close = abs(change or 0) <= tolerance and same >= SAME_DECISION
    return Parity(
        frames=len(pairs),
        same_decision=same,
        score_difference=furthest,
        dice_difference=change,
        passed=furthest <= _F32_TOLERANCE
        if precision == "f32"
        else close and len(pairs) >= ENOUGH_FRAMES,
    )


def _speedups(
    backends: Mapping[str, Backend], views: list[Pixels], clock: Callable[[], float]
) -> dict[str, float]:
    """Each rate over float32's. The backends take turns, and each counts its best of three."""

    def rate(backend: Backend) -> float:
        started = clock()
        supply = takewhile(lambda _: clock() - started < _TURN_S, cycle(views))
        return sum(1 for _ in backend.run_many(supply)) / (clock() - started)

    turns = [{name: rate(backend) for name, backend in backends.items()} for _ in range(3)]
    best = {name: max(turn[name] for turn in turns) for name in backends}
    return {name: round(best[name] / best["f32"], 2) for name in backends}
