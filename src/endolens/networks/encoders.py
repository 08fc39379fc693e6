"""Four-stage feature pyramids from timm."""

from pathlib import Path

import timm
from torch import Tensor, nn
from torch.nn import functional

from endolens.core.errors import ModelError

Weights = bool | Path
"""ImageNet weights from the hub (`True`), from a local file, or none (`False`)."""


def create_backbone(name: str, weights: Weights, **options: object) -> nn.Module:
    """A timm network. A failed download is an error, never a start from random weights."""
    if not timm.is_model(name):
        raise ModelError(f"timm has no encoder named {name!r}.")
    if isinstance(weights, Path):
        options["pretrained_cfg_overlay"] = {"file": str(weights)}
    try:
        return timm.create_model(name, pretrained=bool(weights), **options)  # type: ignore[arg-type]
    except Exception as error:
        if not weights:
            raise
        raise ModelError(
            f"The pretrained weights of {name} could not be loaded ({type(error).__name__}). "
            f"Copy model.safetensors from huggingface.co/timm/{name} and add "
            "--set network.weights=FILE, or train from scratch with --set network.weights=false."
        ) from error


class Pyramid(nn.Module):
    """Features at strides 4, 8, 16 and 32, whose widths are `channels`."""

    def __init__(self, name: str, weights: Weights) -> None:
        super().__init__()
        self.body = create_backbone(name, weights, features_only=True, out_indices=(-4, -3, -2, -1))
        self.channels: list[int] = self.body.feature_info.channels()  # type: ignore[union-attr,operator]

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.body(images))


def resize(maps: Tensor, like: Tensor) -> Tensor:
    """`maps` at the height and width of `like`."""
    return functional.interpolate(maps, size=like.shape[-2:], mode="bilinear")
