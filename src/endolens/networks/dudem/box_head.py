"""The head that says where the lesion is. It keeps the map, since pooling would lose position."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

from endolens.networks.encoders import resize

_PEAK_RADIUS = 0.1  # of the window around the strongest cell, as a share of the input's side


def pool_box(evidence: Tensor, shapes: Tensor) -> Tensor:
    """One cxcywh box from (N, 1, h, w) logits and each cell's (N, 4, h, w) offset and size logits.

    Cells vote under a spatial softmax. A Gaussian window on the strongest cell keeps the box on one
    of two lesions, where a plain softmax would put it between them. A cell's offset stays within
    its own box, so the box and the heat map show the same place.
    """
    rows, columns = (
        (torch.arange(side, device=evidence.device) + 0.5) / side for side in evidence.shape[-2:]
    )
    cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1)  # (2, cells)
    logits = evidence.float().flatten(2)
    away = cells - cells.T[logits[:, 0].argmax(1)].unsqueeze(2)
    weights = (logits - (away * away).sum(1, keepdim=True) / (2 * _PEAK_RADIUS**2)).softmax(2)
    offset, size = shapes.float().flatten(2).sigmoid().chunk(2, 1)
    boxes = torch.cat([cells + (offset - 0.5) * size, size], 1)
    return (boxes * weights).sum(2).clamp(0, 1)


class BoxHead(nn.Module):
    """From maps of the given `channels`, finest first, to a box and the evidence for it."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(Conv2dNormActivation(each, width, 1) for each in channels)
        self.context = nn.Sequential(
            Conv2dNormActivation(width, width, 5, groups=width),
            Conv2dNormActivation(width, width, 1),
        )
        self.out = nn.Conv2d(width, 5, 1)
        with torch.no_grad():  # most cells hold no lesion, and most lesions are small
            self.out.get_parameter("bias").copy_(torch.tensor([-2.0, 0.0, 0.0, -1.0, -1.0]))

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        merged, *coarser = (lateral(each) for lateral, each in zip(self.lateral, maps, strict=True))
        for each in coarser:
            merged = merged + resize(each, merged)
        evidence, shapes = self.out(merged + self.context(merged)).split([1, 4], 1)
        return pool_box(evidence, shapes), evidence
