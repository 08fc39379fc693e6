"""DDANet (Tomar et al., 2021): a decoder that rebuilds the grey image gates the mask's decoder."""

from itertools import pairwise
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from endolens.networks.baselines.blocks import Stages, squeeze_excite
from endolens.networks.blocks import conv, conv_bn
from endolens.networks.outputs import Segmentation


class DDANetConfig(BaseModel, frozen=True, extra="forbid"):
    architecture: Literal["ddanet"] = "ddanet"


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            conv_bn(inputs, outputs, bias=True, relu=True), conv_bn(outputs, outputs, bias=True)
        )
        self.shortcut = conv_bn(inputs, outputs, 1, bias=True).append(squeeze_excite(outputs, 16))

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.main(features) + self.shortcut(features))


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_Residual(inputs, outputs), _Residual(outputs, outputs))


class _DecoderStep(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(2 * width, width, 4, 2, 1)
        self.stage = _stage(3 * width, width)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        decoded: Tensor = self.stage(torch.cat([self.up(features), skip], 1))
        return decoded


class DDANet(nn.Module):
    def __init__(self, config: DDANetConfig) -> None:
        super().__init__()
        stages = (_stage(*pair) for pair in pairwise((3, 32, 64, 128, 256)))
        self.encoder = Stages([*stages, nn.Identity()])
        widths = (128, 64, 32, 16)
        self.mask_decoder = nn.ModuleList(map(_DecoderStep, widths))
        self.grey_decoder = nn.ModuleList(map(_DecoderStep, widths))
        self.gates = nn.ModuleList(conv(width, 1, 1) for width in widths)
        self.mask_head, self.grey_head = conv(16, 1, 1), conv(16, 1, 1)

    def forward(self, images: Tensor) -> Segmentation:
        *skips, mask = self.encoder(images)
        grey = mask
        steps = zip(self.mask_decoder, self.grey_decoder, self.gates, reversed(skips), strict=True)
        for mask_step, grey_step, gate, skip in steps:
            grey = grey_step(grey, skip)
            mask = mask_step(mask, skip) * gate(grey).sigmoid()
        return Segmentation(self.mask_head(mask), reconstruction=self.grey_head(grey))
