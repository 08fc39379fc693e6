"""PraNet (Fan et al., 2020): a coarse global map, refined by reverse attention."""

from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from endolens.networks.baselines.blocks import upsample
from endolens.networks.blocks import conv, conv_bn
from endolens.networks.encoders import Pyramid, Weights, resize
from endolens.networks.outputs import Segmentation

WIDTH = 32


class PraNetConfig(BaseModel, frozen=True, extra="forbid"):
    architecture: Literal["pranet"] = "pranet"
    encoder: str = "res2net50d.in1k"
    weights: Weights = True


class _ReceptiveField(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList([conv_bn(inputs, WIDTH, 1)])
        self.branches.extend(
            nn.Sequential(
                conv_bn(inputs, WIDTH, 1),
                conv_bn(WIDTH, WIDTH, (1, reach)),
                conv_bn(WIDTH, WIDTH, (reach, 1)),
                conv_bn(WIDTH, WIDTH, dilation=reach),
            )
            for reach in (3, 5, 7)
        )
        self.mix = conv_bn(4 * WIDTH, WIDTH)
        self.shortcut = conv_bn(inputs, WIDTH, 1)

    def forward(self, features: Tensor) -> Tensor:
        branches = torch.cat([branch(features) for branch in self.branches], 1)
        return torch.relu(self.mix(branches) + self.shortcut(features))


class PartialDecoder(nn.Module):
    """From maps of `WIDTH` channels at strides 8, 16 and 32 to one of `3 * WIDTH` at stride 8."""

    def __init__(self) -> None:
        super().__init__()
        self.coarse_gates_middle, self.coarse_gates_fine, self.middle_gates_fine, self.coarse = (
            conv_bn(WIDTH, WIDTH) for _ in range(4)
        )
        self.join_middle, self.carry = (conv_bn(2 * WIDTH, 2 * WIDTH) for _ in range(2))
        self.join_fine = conv_bn(3 * WIDTH, 3 * WIDTH)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        coarse = upsample(coarse)
        fine = fine * self.coarse_gates_fine(upsample(coarse))
        fine = fine * self.middle_gates_fine(upsample(middle))
        middle = middle * self.coarse_gates_middle(coarse)
        middle = self.join_middle(torch.cat([middle, self.coarse(coarse)], 1))
        joined: Tensor = self.join_fine(torch.cat([fine, self.carry(upsample(middle))], 1))
        return joined


def _refiner(inputs: int, width: int, *, kernel: int, depth: int, last_kernel: int) -> nn.Module:
    middle = (conv_bn(width, width, kernel, relu=True) for _ in range(depth))
    return nn.Sequential(conv_bn(inputs, width, 1), *middle, conv_bn(width, 1, last_kernel))


class PraNet(nn.Module):
    def __init__(self, config: PraNetConfig) -> None:
        super().__init__()
        self.encoder = Pyramid(config.encoder, config.weights)
        _, fine, middle, coarse = self.encoder.channels
        self.fields = nn.ModuleList(map(_ReceptiveField, (fine, middle, coarse)))
        self.decoder = PartialDecoder()
        self.global_map = nn.Sequential(conv_bn(3 * WIDTH, 3 * WIDTH), conv(3 * WIDTH, 1, 1))
        self.refiners = nn.ModuleList([_refiner(coarse, 256, kernel=5, depth=3, last_kernel=1)])
        self.refiners.extend(
            _refiner(inputs, 64, kernel=3, depth=2, last_kernel=3) for inputs in (middle, fine)
        )

    def forward(self, images: Tensor) -> Segmentation:
        levels = self.encoder(images)[1:]
        reduced = (field(level) for field, level in zip(self.fields, levels, strict=True))
        maps = [self.global_map(self.decoder(*reduced))]
        for refiner, level in zip(self.refiners, reversed(levels), strict=True):
            guess = resize(maps[-1], level)
            maps.append(guess + refiner(level * (1 - guess.sigmoid())))
        return Segmentation(maps[-1], sides=tuple(maps[:-1]))
