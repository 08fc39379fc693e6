"""A feature pyramid that is learned from a plain vision transformer's tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from endolens.networks.blocks import conv_bn
from endolens.networks.encoders import resize

_SPLITS = (4, 2, 1, 1)  # the cells that each level makes along a token's side


class TokenPyramid(nn.Module):
    """Every level is a projection of all four depths, so the deepest also reaches the finest.

    A token is wider than a lesion's edge, so the finest level also takes a shallow look at the
    pixels.
    """

    def __init__(self, depths: list[int], width: int) -> None:
        super().__init__()
        self.channels = [width] * 4
        self.widths = [width * split**2 for split in _SPLITS]
        # A few of a transformer's channels are far larger than the rest, until they are normed.
        self.mix = nn.Sequential(
            nn.BatchNorm1d(sum(depths)),
            nn.Linear(sum(depths), 8 * width),
            nn.Linear(8 * width, sum(self.widths)),
        )
        self.pixels = nn.Sequential(
            conv_bn(3, 16, 3, stride=2, relu=True),
            conv_bn(16, 32, 3, stride=2, relu=True),
            nn.Conv2d(32, width, 1),
        )

    def forward(self, depths: list[Tensor], images: Tensor) -> list[Tensor]:
        normed = [functional.layer_norm(x.permute(0, 2, 3, 1), x.shape[1:2]) for x in depths]
        tokens = torch.cat(normed, -1)
        mixed = self.mix(tokens.flatten(0, 2)).unflatten(0, tokens.shape[:3])
        levels = list(map(_spread, mixed.split(self.widths, -1), _SPLITS))
        levels[0] = levels[0] + resize(self.pixels(images), levels[0])
        levels[3] = functional.avg_pool2d(levels[3], 2, ceil_mode=True)
        return levels


def _spread(tokens: Tensor, split: int) -> Tensor:
    """A pixel shuffle that keeps the channels last in memory, where convolutions want them."""
    count, rows, columns, _ = tokens.shape
    cells = torch.unflatten(tokens, -1, (split, -1)).transpose(2, 3)
    return cells.reshape(count, rows * split, columns * split, -1).contiguous().permute(0, 3, 1, 2)
