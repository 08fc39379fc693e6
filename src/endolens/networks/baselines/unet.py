"""U-Net (Ronneberger et al., 2015), in the usual padded form with batch norm."""

from itertools import pairwise
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from endolens.networks.baselines.blocks import Stages, double_conv
from endolens.networks.blocks import conv
from endolens.networks.encoders import Pyramid, Weights
from endolens.networks.outputs import Segmentation


class UNetConfig(BaseModel, frozen=True, extra="forbid"):
    architecture: Literal["unet"] = "unet"
    encoder: str | None = None  # a timm encoder in place of U-Net's own, to compare like with like
    weights: Weights = True  # of that encoder; U-Net's own always starts at random


class UNet(nn.Module):
    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.encoder: nn.Module
        if config.encoder:
            self.encoder = Pyramid(config.encoder, config.weights)
            widths = self.encoder.channels
        else:
            widths = [64, 128, 256, 512, 1024]
            self.encoder = Stages(double_conv(*pair) for pair in pairwise([3, *widths]))
        steps = list(pairwise(reversed(widths)))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(deep, skip, 2, 2) for deep, skip in steps)
        self.blocks = nn.ModuleList(double_conv(2 * skip, skip) for _, skip in steps)
        self.head = conv(widths[0], 1, 1)

    def forward(self, images: Tensor) -> Segmentation:
        *skips, features = self.encoder(images)
        for up, block in zip(self.ups, self.blocks, strict=True):
            features = block(torch.cat([up(features), skips.pop()], 1))
        return Segmentation(self.head(features))
