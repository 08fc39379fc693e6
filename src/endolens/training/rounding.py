"""Weights that a bfloat16 runtime keeps as they are."""

from itertools import pairwise
from typing import cast

import torch
from torch import nn


@torch.no_grad()
def round_for_bf16(network: nn.Module) -> None:
    """Round each convolution to the weights that a bfloat16 runtime would make of it.

    A runtime folds batch norm into the convolution before it and then rounds, which is the larger
    part of bfloat16's error. Rounded here, every CPU runs the network that was calibrated.
    """
    layers = [m for m in network.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
    for conv, norm in pairwise(layers):
        if isinstance(conv, nn.Conv2d) and getattr(norm, "num_features", 0) == conv.out_channels:
            gain, variance = (
                norm.state_dict()[n].half().float() for n in ("weight", "running_var")
            )
            scale = (gain / (variance + cast("float", norm.eps)).sqrt()).view(-1, 1, 1, 1)
            rounded = (conv.weight * scale).bfloat16() / scale
            conv.weight.copy_(rounded.where(rounded.isfinite(), conv.weight))
