"""MobileNets with fewer channels inside their blocks."""

from typing import Any

from timm.models._efficientnet_blocks import ConvBnAct, InvertedResidual, SqueezeExcite
from torch import Tensor, nn


def prunable_blocks(encoder: nn.Module) -> list[Any]:
    """The inverted residual blocks, and the convolution that ends a MobileNetV3."""
    return [part for part in encoder.modules() if type(part) in (InvertedResidual, ConvBnAct)]


def inner_width(block: Any) -> int:
    return int(block.bn1.num_features)


def keep_channels(block: Any, kept: Tensor) -> None:
    """Drop the block's other inner channels, from the layers that make them and that read them."""
    if isinstance(block, ConvBnAct):
        makers, readers = [block.conv, block.bn1], []
    else:
        makers, readers = [block.conv_pw, block.bn1, block.conv_dw, block.bn2], [block.conv_pwl]
        block.conv_dw.in_channels = block.conv_dw.groups = len(kept)
        if isinstance(block.se, SqueezeExcite):
            makers.append(block.se.conv_expand)
            readers.append(block.se.conv_reduce)
    for layer in makers:
        setattr(
            layer, "out_channels" if isinstance(layer, nn.Conv2d) else "num_features", len(kept)
        )
        for tensor in (*layer.parameters(), *layer.buffers()):
            if tensor.dim():
                tensor.data = tensor.data[kept]
    for layer in readers:
        layer.in_channels = len(kept)
        layer.weight.data = layer.weight.data[:, kept]
