"""ResUNet++ (Jha et al., 2019), at the width of its authors' model."""

from itertools import pairwise
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from endolens.networks.baselines.blocks import squeeze_excite
from endolens.networks.blocks import conv, conv_bn
from endolens.networks.outputs import Segmentation


class ResUNetPPConfig(BaseModel, frozen=True, extra="forbid"):
    architecture: Literal["resunetpp"] = "resunetpp"


def _preactivated(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(), conv(inputs, outputs, stride=stride))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, *, stem: bool = False) -> None:
        super().__init__()
        first = conv(inputs, outputs) if stem else _preactivated(inputs, outputs, stride)
        self.main = nn.Sequential(first, _preactivated(outputs, outputs))
        self.shortcut = conv_bn(inputs, outputs, 1, stride=stride, bias=True)
        self.excite = squeeze_excite(outputs, 8)

    def forward(self, features: Tensor) -> Tensor:
        excited: Tensor = self.excite(self.main(features) + self.shortcut(features))
        return excited


class _ASPP(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            conv_bn(inputs, outputs, dilation=dilation, bias=True) for dilation in (1, 6, 12, 18)
        )
        self.mix = conv(outputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        mixed: Tensor = self.mix(sum(branch(features) for branch in self.branches))
        return mixed


class _DecoderStep(nn.Module):
    def __init__(self, inputs: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.from_skip = _preactivated(skip, inputs).append(nn.MaxPool2d(2))
        self.from_below = _preactivated(inputs, inputs)
        self.gate = _preactivated(inputs, inputs)  # no sigmoid follows, as published
        self.block = _Residual(inputs + skip, outputs)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        gated = features * self.gate(self.from_skip(skip) + self.from_below(features))
        doubled = functional.interpolate(gated, scale_factor=2, mode="nearest")
        decoded: Tensor = self.block(torch.cat([doubled, skip], 1))
        return decoded


class ResUNetPP(nn.Module):
    def __init__(self, config: ResUNetPPConfig) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([_Residual(3, 16, stem=True)])
        self.encoder.extend(_Residual(*pair, stride=2) for pair in pairwise((16, 32, 64, 128)))
        self.bridge = _ASPP(128, 256)
        self.decoder = nn.ModuleList(
            _DecoderStep(4 * skip, skip, 2 * skip) for skip in (64, 32, 16)
        )
        self.head = nn.Sequential(_ASPP(32, 16), conv(16, 1, 1))

    def forward(self, images: Tensor) -> Segmentation:
        maps = [images]
        for stage in self.encoder:
            maps.append(stage(maps[-1]))
        features = self.bridge(maps.pop())
        for step in self.decoder:
            features = step(features, maps.pop())
        return Segmentation(self.head(features))
