"""Checking an exported graph against PyTorch, at each precision, on real frames."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from endolens.core.errors import EndolensError
from endolens.core.files import replacing
from endolens.core.progress import Progress, silent
from endolens.datasets.samples import Sample, load_image, load_mask
from endolens.evaluation.overlap import dice
from endolens.media.pictures import still
from endolens.runtime.card import GRAPH, Card, Parity, read_card, write_card
from endolens.runtime.cpu import CpuBackend, cpu_precisions
from endolens.runtime.graph import TorchBackend, load_graph
from endolens.runtime.model import Model
from endolens.training.export import write_graph

SAME_DECISION = 0.995
DICE_TOLERANCE = 0.005
_F32_TOLERANCE = 1e-3  # on a score: float32 differs only by the order of its sums
_ENOUGH_FRAMES = 200  # fewer cannot show that 99.5% of decisions stay the same
_MOST_FRAMES = 1000


def export_checked(folder: Path, samples: Sequence[Sample], progress: Progress = silent) -> Card:
    """Write the folder's graph, and record in its card which precisions agree with PyTorch."""
    card = read_card(folder)
    graph = load_graph(folder, card)
    samples = samples[:: -(-len(samples) // _MOST_FRAMES)]
    reference = _answers(Model(folder, card, "f32", TorchBackend(graph)), samples, progress)
    precisions = {}
    progress("Exporting", 0, None)
    with replacing(folder / GRAPH) as draft:
        write_graph(graph, card.preprocessing.size, draft)
        for name in cpu_precisions():
            model = Model(folder, card, name, CpuBackend(draft, name, None))
            precisions[name] = _parity(name, _answers(model, samples, progress), reference)
        if not precisions["f32"].passed:
            raise EndolensError(f"The exported graph disagrees with PyTorch: {precisions['f32']}.")
    card = card.model_copy(update={"precisions": card.precisions | precisions})
    write_card(folder, card)
    return card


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
