"""The capsule branch: primary capsules, routing by agreement, and the pose-aware map."""

import torch
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation


def squash(vectors: Tensor, dim: int) -> Tensor:
    """v = |s|^2 / (1 + |s|^2) * s / |s|, with a finite gradient at s = 0."""
    squared = (vectors * vectors).sum(dim, keepdim=True)
    return vectors * ((squared + 1e-12).sqrt() / (1 + squared))


def route(primary: Tensor, transforms: Tensor, rounds: int) -> Tensor:
    """Routing by agreement, which returns the coupling-weighted votes at each position.

    `primary` is (N, types, d, positions) and `transforms` is (classes, e, types, d). The result is
    (N, classes, e, positions), and its sum over positions, squashed, is the class capsules.

    A vote is linear in its capsule, so the capsules are pooled before they are transformed and
    the class capsules are carried back to be compared. The votes themselves are never built.
    """
    _, types, depth, positions = primary.shape
    classes = transforms.shape[0]
    matrices = transforms.flatten(2)  # (classes, e, types * d)
    coupling = torch.full_like(primary[:, :, :1], 1 / classes).expand(-1, -1, classes, -1)
    expected: Tensor | float = 0.0  # the class capsules so far, summed, in the primaries' terms
    for _ in range(rounds - 1):
        pooled = (coupling @ primary.mT).transpose(1, 2).reshape(-1, classes, types * depth, 1)
        capsules = squash(matrices @ pooled, 2)  # v_j = squash(sum_i c_ij W_ij u_i)
        expected = expected + matrices.mT @ capsules
        agreement = expected.reshape(-1, classes, types, depth).transpose(1, 2) @ primary
        coupling = agreement.softmax(2)  # c_ij = softmax_j(b_ij), b_ij += (W_ij u_i) . v_j
    weighted = coupling.transpose(1, 2).unsqueeze(3) * primary.unsqueeze(1)
    return matrices @ weighted.reshape(-1, classes, types * depth, positions)


class CapsuleBranch(nn.Module):
    """From a feature map to the pose-aware map, of the same shape."""

    def __init__(
        self, width: int, classes: int, *, types: int, primary_dim: int, class_dim: int, rounds: int
    ) -> None:
        super().__init__()
        self.rounds = rounds
        self.primary = nn.Conv2d(width, types * primary_dim, 3, padding=1)
        shape = (classes, class_dim, types, primary_dim)
        self.transforms = nn.Parameter(torch.randn(shape) * class_dim**-0.5)  # keeps lengths
        self.align = Conv2dNormActivation(classes * class_dim, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        classes, class_dim, types, primary_dim = self.transforms.shape
        height, width = features.shape[-2:]
        primary = self.primary(features).reshape(-1, types, primary_dim, height * width)
        with torch.autocast(features.device.type, enabled=False):
            votes = route(squash(primary.float(), 2), self.transforms, self.rounds)
        pose: Tensor = self.align(votes.reshape(-1, classes * class_dim, height, width))
        return pose
