"""Multi-scale feature aggregation (MFA): the paper's equations 1 to 5."""

import torch
from torch import Tensor, nn

from endolens.networks.blocks import ChannelSpatialGate, conv_bn
from endolens.networks.encoders import resize


class Aggregation(nn.Module):
    """Joins the last three stages, all `width` wide, into one map at the stride of f2."""

    def __init__(self, width: int, *, attention: bool) -> None:
        super().__init__()
        self.f4_gates_f3 = conv_bn(width, width, 3)
        self.f4_beside_f21 = conv_bn(width, width, 3)
        self.f4_gates_f2 = conv_bn(width, width, 3)
        self.f3_gates_f2 = conv_bn(width, width, 3)
        self.mix_f22 = conv_bn(2 * width, width, 3)
        self.f22_beside_f31 = conv_bn(width, width, 3)
        self.attention = ChannelSpatialGate(2 * width) if attention else nn.Identity()
        self.mix_f32 = nn.Sequential(conv_bn(2 * width, width, 3), nn.ReLU())
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, f2: Tensor, f3: Tensor, f4: Tensor) -> tuple[Tensor, Tensor]:
        """The global features, and their one-channel map."""
        up4 = resize(f4, f3)
        f21 = self.f4_gates_f3(up4) * f3  # (1)
        f22 = torch.cat([self.f4_beside_f21(up4), f21], 1)  # (2)
        # The paper prints f4 in the second factor too, where its stride cannot fit.
        f31 = self.f4_gates_f2(resize(up4, f2)) * self.f3_gates_f2(resize(f3, f2)) * f2  # (3)
        f32 = torch.cat([f31, self.f22_beside_f31(resize(self.mix_f22(f22), f2))], 1)  # (4)
        features = self.mix_f32(self.attention(f32))
        return features, self.head(features)  # (5)
