"""Learning from a teacher's answers and features, on the same augmented frames."""

from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from endolens.core.errors import InputError
from endolens.networks.encoders import Pyramid
from endolens.networks.outputs import Classification, Segmentation
from endolens.runtime.card import read_card
from endolens.runtime.graph import Graph, load_graph
from endolens.training.recipe import Distil

Output = Segmentation | Classification


class _Tap:
    """Keeps the stages that a graph's encoder gave last."""

    def __init__(self, graph: Graph) -> None:
        encoder = next((part for part in graph.modules() if isinstance(part, Pyramid)), None)
        if encoder is None:
            raise InputError(
                "Features can be distilled only between networks with a timm encoder. "
                "Add --set distil.feature_weight=0."
            )
        self.channels = encoder.channels
        self.stages: list[Tensor] = []
        encoder.body.register_forward_hook(self._keep)

    def _keep(self, module: nn.Module, inputs: Any, stages: list[Tensor]) -> None:
        self.stages = list(stages)


@dataclass(frozen=True)
class _Teacher:
    """Not a module, so that it is never trained, saved or synchronised with its student."""

    graph: Graph
    size: int
    temperature: float  # its own calibration, for a classifier


class Student(nn.Module):
    """A graph, and whatever else learns only while it trains."""

    def __init__(self, graph: Graph, teacher: Path | None, settings: Distil) -> None:
        super().__init__()
        self.graph = graph
        self.settings = settings
        self.projections = nn.ModuleList()
        self.teacher = None
        if teacher:
            card = read_card(teacher)
            taught = load_graph(teacher, card).requires_grad_(False).to(graph.mean.device)
            size = settings.size or card.preprocessing.size
            self.teacher = _Teacher(taught, size, card.calibration.temperature)
            if settings.feature_weight:
                self.ours, self.theirs = _Tap(graph), _Tap(taught)
                wide = self.theirs.channels[-1]
                self.projections.extend(nn.Conv2d(n, wide, 1) for n in self.ours.channels[-2:])

    def forward(self, views: Tensor, plain: Tensor) -> tuple[Output, Tensor]:
        """The graph's output for `views`, and how far it is from the teacher's for `plain`.

        The teacher sees the frames before their colours are changed, where it is surest.
        """
        output: Output = self.graph(views)
        settings, teacher = self.settings, self.teacher
        if teacher is None or not (settings.weight or settings.feature_weight):
            return output, views.new_zeros((), dtype=torch.float)
        # A classifier's unlabelled frames have nothing else to learn from, so all are shown.
        rows = slice(
            ceil(settings.share * len(views)) if isinstance(output, Segmentation) else None
        )
        with torch.no_grad():
            shown = _resized(plain[rows].permute(0, 3, 1, 2).float(), (teacher.size,) * 2)
            said = teacher.graph(shown.permute(0, 2, 3, 1)).logits.float()
        ours = output.logits[rows].float()
        if isinstance(output, Classification):
            gap = class_divergence(ours, said / teacher.temperature, settings.temperature)
        else:
            gap = map_divergence(ours, said, settings.temperature)
        loss = settings.weight * gap
        if settings.feature_weight:
            for project, stage in zip(self.projections, self.ours.stages[-2:], strict=True):
                distance = feature_distance(project(stage[rows]), self.theirs.stages[-1])
                loss = loss + settings.feature_weight * distance / 2
        return output, loss


def class_divergence(ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
    """Hinton's soft targets: the divergence of softened classes, along the second axis."""
    ours, theirs = ((logits / temperature).log_softmax(1) for logits in (ours, theirs))
    divergence = functional.kl_div(ours, theirs, reduction="none", log_target=True)
    return temperature**2 * divergence.sum(1).mean()


def map_divergence(ours: Tensor, theirs: Tensor, temperature: float) -> Tensor:
    """The same at each place of a map, whose classes are lesion and none."""
    maps = (ours, _resized(theirs, ours.shape[-2:]))
    ours, theirs = (torch.cat([logits, torch.zeros_like(logits)], 1) for logits in maps)
    return class_divergence(ours, theirs, temperature)


def feature_distance(ours: Tensor, theirs: Tensor) -> Tensor:
    """One less the cosine at each place. What all the teacher's places share is taken out first."""
    theirs = theirs.float()
    spread, mean = torch.std_mean(theirs, (0, 2, 3), correction=0, keepdim=True)
    theirs = _resized((theirs - mean) / (spread + 1e-5), ours.shape[-2:])
    return 1 - functional.cosine_similarity(ours.float(), theirs).mean()


def _resized(maps: Tensor, size_hw: tuple[int, ...]) -> Tensor:
    if maps.shape[-2:] == size_hw:
        return maps
    return functional.interpolate(maps, size_hw, mode="bilinear", antialias=True)
