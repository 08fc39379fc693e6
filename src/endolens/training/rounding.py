"""Weights that a bfloat16 runtime keeps as they are."""

from itertools import pairwise

import torch
from timm.models.vision_transformer import LayerScale  # type: ignore[attr-defined]
from torch import Tensor, nn


@torch.no_grad()
def round_for_bf16(network: nn.Module) -> None:
    """Round each convolution and linear layer to the weights that OpenVINO would make of it.

    It folds a batch norm or layer scale into the layer before it and then rounds, which is a large
    part of bfloat16's error. Rounded here, every CPU runs the network that was calibrated.
    """
    kinds = nn.Conv2d | nn.Linear | nn.BatchNorm2d | LayerScale
    parts = [part for part in network.modules() if isinstance(part, kinds)]
    for layer, following in pairwise([*parts, None]):
        if isinstance(layer, nn.Conv2d | nn.Linear):
            scale = _folded_scale(layer, following).view(-1, *[1] * (layer.weight.dim() - 1))
            rounded = (layer.weight * scale).bfloat16() / scale
            layer.weight.copy_(rounded.where(rounded.isfinite(), layer.weight))


def _folded_scale(layer: nn.Conv2d | nn.Linear, following: nn.Module | None) -> Tensor:
    """What each output is multiplied by, from the float16 values that the folder will hold."""
    scale = ones = layer.weight.new_ones(len(layer.weight))
    if isinstance(following, LayerScale):
        scale = following.gamma.half().float()
    elif isinstance(following, nn.BatchNorm2d) and isinstance(layer, nn.Conv2d):
        gain, variance = (
            following.state_dict()[n].half().float() for n in ("weight", "running_var")
        )
        scale = gain / (variance + following.eps).sqrt()
    return scale if scale.shape == ones.shape else ones
