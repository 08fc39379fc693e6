"""Layers that several of the comparison models use."""

from collections.abc import Iterable

from timm.layers.squeeze_excite import SEModule
from torch import Tensor, nn
from torch.nn import functional

from endolens.networks.blocks import conv_bn


def double_conv(inputs: int, outputs: int, *, bias: bool = False) -> nn.Sequential:
    return nn.Sequential(
        conv_bn(inputs, outputs, bias=bias, relu=True),
        conv_bn(outputs, outputs, bias=bias, relu=True),
    )


def squeeze_excite(channels: int, ratio: int) -> nn.Module:
    return SEModule(channels, rd_channels=channels // ratio, bias=False)


def upsample(maps: Tensor, *, align_corners: bool = True) -> Tensor:
    """Twice the size, bilinearly."""
    return functional.interpolate(
        maps, scale_factor=2, mode="bilinear", align_corners=align_corners
    )


class Stages(nn.Module):
    """A chain of stages that returns every stage's map, with 2x2 max pooling between them."""

    def __init__(self, stages: Iterable[nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps: list[Tensor] = []
        for stage in self.stages:
            maps.append(stage(functional.max_pool2d(maps[-1], 2) if maps else images))
        return maps
