"""The start of a narrower network: the channels that its parent can least do without.

Each block loses one channel at a time, as in Optimal Brain Surgeon, and the layers that read the
block are fitted to give what they gave from the channels that are left.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timm.models._efficientnet_blocks import InvertedResidual, SqueezeExcite
from torch import Tensor, nn
from torch.nn import functional

from endolens.core.progress import Progress
from endolens.datasets.samples import at_most, load_image
from endolens.media.pictures import still
from endolens.networks.ddpvt.network import DDPVTNet
from endolens.networks.encoders import resize
from endolens.networks.outputs import Segmentation
from endolens.networks.pruning import keep_channels, prunable_blocks
from endolens.runtime.card import read_card
from endolens.runtime.graph import Graph, load_graph
from endolens.runtime.model import preprocess
from endolens.training.colours import recolour
from endolens.training.heap import reusing_memory
from endolens.training.plan import Plan

_FRAMES = 960
_BATCH = 8
_RIDGE = 1e-4


class _Reader:
    """A 1x1 convolution that reads a block's channels, and what it has seen of them."""

    def __init__(self, layer: Any, norm: Any = None) -> None:
        self.layer, self.norm = layer, norm
        self.weight: Tensor = layer.weight.detach().flatten(1).double()
        # Second moments: of its inputs and a constant 1, and of the gradients at its outputs.
        self.inputs = torch.zeros((layer.in_channels + 1,) * 2, dtype=torch.double)
        self.gradients = torch.zeros((layer.out_channels,) * 2, dtype=torch.double)
        layer.register_forward_hook(self._watch)

    def _watch(self, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        def add(gradient: Tensor) -> None:
            x, g = (each.detach().movedim(1, -1).flatten(0, 2) for each in (inputs[0], gradient))
            x = functional.pad(x, (0, 1), value=1)
            self.inputs += (x * g.norm(dim=1, keepdim=True)).T @ x  # most where it matters most
            self.gradients += g.T @ g

        output.register_hook(add)

    def _moments(self) -> Tensor:
        moments = self.inputs / self.inputs[-1, -1].clamp(min=1e-30)
        return moments + torch.eye(len(moments)) * _RIDGE * moments.diag()[:-1].mean().add(_RIDGE)

    def best_channels(self, count: int) -> Tensor:
        """A flag for each input: whether it is among the `count` that stay."""
        inverse, weight = self._moments().inverse(), functional.pad(self.weight, (0, 1))
        kept = torch.ones(len(inverse) - 1, dtype=torch.bool)
        while kept.sum() > count:
            harm = (self.gradients @ weight * weight).sum(0) / inverse.diag()
            least = harm[:-1].where(kept, torch.inf).argmin()
            kept[least] = False
            others = inverse[least] / inverse[least, least]
            weight = weight - weight[:, least].outer(others)
            inverse = inverse - inverse[least].outer(others)
        return kept

    def refit(self, dropped: Tensor) -> None:
        """Give the layer a weight for each input that is left, and make up for the others."""
        moments = self._moments()
        left = torch.ones(len(moments), dtype=torch.bool).index_fill(0, dropped, False)
        fitted = torch.linalg.solve(moments[left][:, left], moments[left, :-1] @ self.weight.T).T
        self.layer.weight.data = fitted[:, :-1, None, None].float()
        if self.norm is None:
            self.layer.bias.data += fitted[:, -1]
        else:
            self.norm.running_mean -= fitted[:, -1]


def pruned_weights(
    folder: Path, network: nn.Module, plan: Plan, progress: Progress
) -> dict[str, Tensor]:
    """The folder's weights, cut to fit. With another `width`, all but the encoder is new."""
    card = read_card(folder)
    parent = load_graph(folder, card)
    ours, theirs = plan.recipe.network.model_dump(mode="json"), card.recipe["network"]
    is_alike = all(ours[name] == theirs.get(name) for name in ("architecture", "encoder"))
    if is_alike and ours["inner_widths"] != theirs.get("inner_widths"):
        _prune(parent, ours["inner_widths"], plan, progress)
    weights = parent.network.state_dict()
    if is_alike and ours["width"] != theirs["width"]:
        weights |= {n: x for n, x in network.state_dict().items() if not n.startswith("encoder.")}
    return weights


def _prune(graph: Graph, widths: Sequence[int], plan: Plan, progress: Progress) -> None:
    blocks = prunable_blocks(graph.network.get_submodule("encoder"))
    readers = [_readers(block, graph.network) for block in blocks]
    _probe(graph, plan, progress)
    for block, width, its_readers in zip(blocks, widths, readers, strict=True):
        kept = its_readers[0].best_channels(width)
        keep_channels(block, kept.nonzero()[:, 0])
        for reader in its_readers:
            reader.refit((~kept).nonzero()[:, 0])


def _readers(block: Any, network: Any) -> list[_Reader]:
    """The first one chooses the channels."""
    if isinstance(block, InvertedResidual):
        gate = [_Reader(block.se.conv_reduce)] if isinstance(block.se, SqueezeExcite) else []
        return [_Reader(block.conv_pwl, block.bn3), *gate]
    heads: list[Any] = (
        [network.reduce]
        if isinstance(network, DDPVTNet)
        else [network.project, network.box_head.lateral]
    )
    return [_Reader(levels[-1][0], levels[-1][1]) for levels in heads]


@reusing_memory()
def _probe(graph: Graph, plan: Plan, progress: Progress) -> None:
    """Send noise back through the network from its outputs, on training frames."""
    rows = at_most(_FRAMES, plan.train)
    graph.to(memory_format=torch.channels_last)
    for start in range(0, len(rows), _BATCH):
        progress("Pruning", start, len(rows))
        frames = (still(load_image(row)) for row in rows[start : start + _BATCH])
        views = np.stack([preprocess(frame, plan.recipe.size) for frame in frames])
        output = graph(recolour(torch.from_numpy(views), plan.recipe.augment))
        if isinstance(output, Segmentation):
            _shaken(output.logits).backward()
        else:
            classes = (output.logits * torch.randn_like(output.logits)).sum()
            (classes + _shaken(output.evidence)).backward()


def _shaken(logits: Tensor) -> Tensor:
    """The sum of maps under smooth noise, which is strongest where they are in doubt."""
    softened = (logits.detach() / 2).sigmoid()
    doubt = softened * (1 - softened)
    doubt /= doubt.sum((1, 2, 3), keepdim=True).clamp(min=20)  # so small lesions count as much
    return (logits * doubt.sqrt() * resize(torch.randn(len(logits), 1, 8, 8), logits)).sum()
