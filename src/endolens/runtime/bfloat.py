"""Changes to a network that will only infer, in bfloat16 under autocast, with fewer kernels."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from timm.layers import BatchNormAct2d  # type: ignore[attr-defined]
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from endolens.networks.encoders import Pyramid


def narrow(network: nn.Module) -> None:
    """Convert the weights once, where autocast would do it for every batch.

    Autocast also widens each layer norm, and so all of a transformer's tokens, to float32.
    """
    encoders = [part for part in network.modules() if isinstance(part, Pyramid)]
    encoding = {part for encoder in encoders for part in encoder.modules()}
    for part in network.modules():
        if isinstance(part, nn.Conv2d | nn.Linear) or (
            part in encoding and not isinstance(part, nn.BatchNorm2d)
        ):
            for parameter in part.parameters(recurse=False):
                parameter.data = parameter.data.bfloat16()
        if isinstance(part, nn.LayerNorm) and part in encoding:
            part.forward = partial(_outside_autocast, part.forward)  # type: ignore[method-assign]
        elif type(part) is nn.Conv2d and _is_pointwise(part):
            part.forward = partial(_as_product, part)  # type: ignore[method-assign]


def fold_norms(network: nn.Module) -> None:
    """Fold each batch norm into the convolution that is declared just before it.

    A block could call them in another order, so the result must pass a parity check.
    """
    for block in list(network.modules()):
        if not (isinstance(block, nn.Sequential) or block.__module__.startswith("timm.")):
            continue
        for (first, conv), (second, norm) in pairwise(list(block.named_children())):
            plain = type(norm) in (nn.BatchNorm2d, BatchNormAct2d)
            if isinstance(conv, nn.Conv2d) and plain and conv.out_channels == norm.num_features:
                setattr(block, first, fuse_conv_bn_eval(conv, norm))  # type: ignore[arg-type]
                setattr(block, second, getattr(norm, "act", nn.Identity()))


def _outside_autocast(forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return forward(x.bfloat16())


def _is_pointwise(conv: nn.Conv2d) -> bool:
    return conv.kernel_size == conv.stride == (1, 1) and conv.groups == 1 and conv.padding == (0, 0)


def _as_product(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """A matrix product adds its bias itself, where a convolution launches another kernel."""
    pixels = x.permute(0, 2, 3, 1)
    return functional.linear(pixels, conv.weight.flatten(1), conv.bias).permute(0, 3, 1, 2)
