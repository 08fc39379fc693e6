"""Faster gradients of depthwise convolutions on a CPU.

oneDNN has no vectorised kernel for a strided one's input gradient in bfloat16, nor for the weight
gradient of a filter wider than 3. Those two take half of a MobileNet's training step, so each is
rewritten here in terms of the cases that oneDNN does vectorise.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(x, weight)
        context.stride = stride
        return functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2, 1, len(weight))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = context.saved_tensors
        gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        stride, channels, side = context.stride, len(weight), weight.shape[-1]
        reach = side // 2

        spread = gradient
        if stride > 1:
            spread = torch.zeros_like(x)
            spread[..., ::stride, ::stride] = gradient
        of_input = functional.conv2d(spread, weight.flip(2, 3), None, 1, reach, 1, channels)

        of_weight = torch.empty_like(weight)
        padded, margin = (x, 1) if side == 3 else (functional.pad(x, (reach, reach)), 0)
        for first in range(0, side - 2, 2):  # overlapping strips of three columns
            strip = padded[..., first : padded.shape[-1] - (side - 3 - first)]
            of_weight[..., first : first + 3] = conv2d_weight(
                strip.contiguous(memory_format=torch.channels_last),
                (channels, 1, side, 3),
                gradient,
                stride,
                (reach, margin),
                groups=channels,
            )
        return of_input, of_weight, None


def _forward(conv: nn.Conv2d, x: Tensor) -> Tensor:
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    y: Tensor = _Depthwise.apply(x.to(dtype), conv.weight.to(dtype), conv.stride[0])
    return y


def speed_up_depthwise(network: nn.Module) -> None:
    """Give the faster gradients to every layer that they suit. The results stay the same."""
    for conv in network.modules():
        if type(conv) is not nn.Conv2d or conv.bias is not None or conv.dilation != (1, 1):
            continue
        side, stride = conv.kernel_size[0], conv.stride[0]
        if (
            1 < conv.groups == conv.in_channels == conv.out_channels
            and (conv.kernel_size, conv.stride) == ((side, side), (stride, stride))
            and conv.padding == (side // 2, side // 2)
            and (side in (5, 7) or (side == 3 and stride > 1))
        ):
            conv.forward = partial(_forward, conv)  # type: ignore[method-assign]
