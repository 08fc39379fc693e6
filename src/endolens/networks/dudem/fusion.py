"""The ways to join the CNN's map and the pose-aware map, which have the same shape."""

import torch
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation


class AttentionFusion(nn.Module):
    """alpha F_cnn + (1 - alpha) F_caps, gated by channel and position from [F_cnn; F_caps]."""

    def __init__(self, width: int, alpha: float) -> None:
        super().__init__()
        self.alpha = alpha
        hidden = max(width // 8, 8)
        self.squeeze = nn.Conv2d(2 * width, hidden, 1)
        self.channel = nn.Conv2d(hidden, width, 1)
        self.spatial = nn.Conv2d(2 * width, 1, 1)
        for gate in (self.channel, self.spatial):
            nn.init.constant_(gate.get_parameter("bias"), 2.0)  # the gates start nearly open

    def forward(self, cnn: Tensor, pose: Tensor) -> Tensor:
        both = torch.cat([cnn, pose], 1)
        channel = self.channel(self.squeeze(both.mean((2, 3), keepdim=True)).relu())
        average = self.alpha * cnn + (1 - self.alpha) * pose
        return average * torch.sigmoid(channel) * torch.sigmoid(self.spatial(both))


class SumFusion(nn.Module):
    def forward(self, cnn: Tensor, pose: Tensor) -> Tensor:
        return cnn + pose


class ConcatFusion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce = Conv2dNormActivation(2 * width, width, 1)

    def forward(self, cnn: Tensor, pose: Tensor) -> Tensor:
        fused: Tensor = self.reduce(torch.cat([cnn, pose], 1))
        return fused
