"""The two decoders: convolutions for the edge, and fully connected layers for the region."""

from collections.abc import Sequence

from torch import Tensor, nn

from endolens.networks.blocks import conv_bn
from endolens.networks.encoders import resize


def reverse_attention(features: Tensor, guide: Tensor) -> Tensor:
    """RA = f * (1 - sigmoid(Up(g))): what the map so far has not claimed."""
    return features * (1 - resize(guide, features).sigmoid())


class SeparableResidual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)
        self.pointwise = conv_bn(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        refined: Tensor = x + self.pointwise(self.depthwise(x))
        return refined.relu()


class CnnDecoder(nn.Module):
    """Refines the global map level by level, from stride 32 down to stride 4."""

    def __init__(self, width: int, *, reverse: bool) -> None:
        super().__init__()
        self.reverse = reverse
        self.blocks = nn.ModuleList(
            nn.Sequential(SeparableResidual(width), SeparableResidual(width)) for _ in range(4)
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1) for _ in range(4))

    def forward(self, skips: Sequence[Tensor], features: Tensor, guide: Tensor) -> list[Tensor]:
        """The map of each level, coarsest first."""
        maps = []
        x = features
        for skip, block, head in zip(reversed(skips), self.blocks, self.heads, strict=True):
            x = resize(x, skip) + skip
            if self.reverse:
                x = x + reverse_attention(skip, guide)
            if skip is skips[1]:
                x = x + features  # their own stride: the detail that the way down has lost
            x = block(x)
            guide = resize(guide, skip) + head(x)
            maps.append(guide)
        return maps


class MlpDecoder(nn.Module):
    """Fully connected layers at each position, which also see the pooled features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = nn.Conv2d(width, 2 * width, 1)
        self.context = nn.Conv2d(width, 2 * width, 1, bias=False)
        self.layers = nn.Sequential(
            nn.ReLU(), nn.Conv2d(2 * width, width, 1), nn.ReLU(), nn.Conv2d(width, 1, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        pooled = features.mean((2, 3), keepdim=True)
        logits: Tensor = self.layers(self.local(features) + self.context(pooled))
        return logits
