"""Augmentation that touches every pixel, done to a whole batch on the device that trains."""

import torch
from torch import Tensor

from endolens.training.recipe import Augment

_LUMA = torch.tensor([[0.299, 0.587, 0.114]] * 3)
_HUE = torch.tensor([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / 3**0.5


def recolour(views: Tensor, how: Augment) -> Tensor:
    """Views of shape (N, H, W, 3), from 0 to 255, in another light and with a sensor's noise.

    The choices are drawn on the CPU, so that a GPU is never waited for.
    """
    if not (how.light or how.colour or how.noise or how.permute_channels):
        return views
    count = len(views)
    gain, gamma, contrast = (_between(3, count, 1, 1) * how.light).exp()
    saturation, hue = _between(2, count, 1, 1) * how.colour
    cast = (0.3 * how.colour * _between(count, 1, 3)).exp()
    mix = _LUMA + saturation.exp() * (torch.eye(3) - _LUMA) + 0.4 * hue * _HUE
    for row in _chosen(count, how.permute_channels):
        mix[row] = mix[row, torch.randperm(3)]
    slope = contrast**0.6
    scale, shift = (255 * gain * cast * part for part in (slope, 0.4 * (1 - slope)))
    mix, gamma, scale, shift = (
        part.to(views.device, non_blocking=True) for part in (mix.mT / 255, gamma, scale, shift)
    )
    # A row of pixels at a time, since a last axis of three is too short to vectorise.
    scale, shift = (part.repeat(1, 1, views.shape[2]) for part in (scale, shift))
    rows: Tensor = (views.flatten(1, 2).float() @ mix).view(count, views.shape[1], -1)
    rows.clamp_(1e-6, 1).log_().mul_(gamma).exp_().mul_(scale).add_(shift)
    for row in _chosen(count, how.noise):
        rows[row].add_(torch.randn_like(rows[row]), alpha=2 + 8 * torch.rand(()).item())
    return rows.clamp_(0, 255).view(views.shape)


def _between(*shape: int) -> Tensor:
    """Uniform from -1 to 1."""
    return 2 * torch.rand(shape) - 1


def _chosen(count: int, chance: float) -> list[int]:
    return (torch.rand(count) < chance).nonzero()[:, 0].tolist()
