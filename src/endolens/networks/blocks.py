"""Small parts that several networks share."""

import torch
from torch import Tensor, nn


def conv(
    inputs: int,
    outputs: int,
    kernel: int | tuple[int, int] = 3,
    *,
    stride: int = 1,
    dilation: int = 1,
    bias: bool = True,
) -> nn.Conv2d:
    """A convolution that keeps the size, apart from its stride."""
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (rows // 2 * dilation, columns // 2 * dilation)
    return nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=bias)


def conv_bn(
    inputs: int,
    outputs: int,
    kernel: int | tuple[int, int] = 3,
    *,
    stride: int = 1,
    dilation: int = 1,
    bias: bool = False,
    relu: bool = False,
) -> nn.Sequential:
    """A convolution and batch norm, by default with no bias and no activation."""
    convolution = conv(inputs, outputs, kernel, stride=stride, dilation=dilation, bias=bias)
    layers = nn.Sequential(convolution, nn.BatchNorm2d(outputs))
    return layers.append(nn.ReLU()) if relu else layers


class ChannelSpatialGate(nn.Module):
    """Weighs the channels by their average and maximum, then the positions likewise."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 16, 4)
        self.channel = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, bias=False),
            nn.ReLU(),
            nn.Conv2d(hidden, channels, 1, bias=False),
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        average, peak = x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
        x = x * torch.sigmoid(self.channel(average) + self.channel(peak))
        summary = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * torch.sigmoid(self.spatial(summary))
