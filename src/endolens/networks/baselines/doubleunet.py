"""DoubleU-Net (Jha et al., 2020): a second U-Net refines the image that the first has masked."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from endolens.networks.baselines.blocks import Stages, double_conv, squeeze_excite, upsample
from endolens.networks.blocks import conv, conv_bn
from endolens.networks.encoders import Weights, create_backbone
from endolens.networks.outputs import Segmentation

_WIDTHS = (32, 64, 128, 256)
_VGG_WIDTHS = (64, 128, 256, 512)


class DoubleUNetConfig(BaseModel, frozen=True, extra="forbid"):
    architecture: Literal["doubleunet"] = "doubleunet"
    encoder: Literal["vgg19.tv_in1k"] = "vgg19.tv_in1k"
    weights: Weights = True


def _block(inputs: int, outputs: int) -> nn.Sequential:
    return double_conv(inputs, outputs, bias=True).append(squeeze_excite(outputs, 8))


class _ASPP(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.pooled = conv_bn(inputs, 64, 1, bias=True, relu=True)
        self.branches = nn.ModuleList(
            conv_bn(inputs, 64, kernel, dilation=dilation, relu=True)
            for kernel, dilation in ((1, 1), (3, 6), (3, 12), (3, 18))
        )
        self.mix = conv_bn(320, 64, 1, relu=True)

    def forward(self, features: Tensor) -> Tensor:
        # Spread before the batch norm, which cannot train on the single value of a batch of one.
        pooled = self.pooled(features.mean((2, 3), keepdim=True).expand_as(features))
        mixed: Tensor = self.mix(
            torch.cat([pooled, *(each(features) for each in self.branches)], 1)
        )
        return mixed


class _Decoder(nn.Module):
    def __init__(self, bottom: int, skips: Sequence[int]) -> None:
        super().__init__()
        self.aspp = _ASPP(bottom)
        steps = zip(pairwise((64, *reversed(_WIDTHS))), reversed(skips), strict=True)
        self.blocks = nn.ModuleList(_block(below + skip, width) for (below, width), skip in steps)
        self.head = conv(_WIDTHS[0], 1, 1)

    def forward(self, bottom: Tensor, *encoders: Sequence[Tensor]) -> Tensor:
        features = self.aspp(bottom)
        for block, *skips in zip(self.blocks, *map(reversed, encoders), strict=True):
            features = block(torch.cat([upsample(features, align_corners=False), *skips], 1))
        logits: Tensor = self.head(features)
        return logits


class DoubleUNet(nn.Module):
    def __init__(self, config: DoubleUNetConfig) -> None:
        super().__init__()
        self.encoder = create_backbone(
            config.encoder, config.weights, features_only=True, out_indices=(0, 1, 2, 3, 4)
        )
        self.first_decoder = _Decoder(512, _VGG_WIDTHS)
        blocks = (_block(*pair) for pair in pairwise((3, *_WIDTHS)))
        self.second_encoder = Stages([*blocks, nn.Identity()])
        self.second_decoder = _Decoder(
            256, [a + b for a, b in zip(_VGG_WIDTHS, _WIDTHS, strict=True)]
        )

    def forward(self, images: Tensor) -> Segmentation:
        *skips, bottom = self.encoder(images)
        first = self.first_decoder(bottom, skips)
        *second_skips, bottom = self.second_encoder(images * first.sigmoid())
        return Segmentation(self.second_decoder(bottom, skips, second_skips), sides=(first,))
