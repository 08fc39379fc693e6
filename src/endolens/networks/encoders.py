"""Four-stage feature pyramids from timm."""

import logging
from collections.abc import Sequence
from operator import gt
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models._efficientnet_blocks import ConvBnAct
from torch import Tensor, nn
from torch.nn import functional

from endolens.core.errors import ModelError
from endolens.networks.pruning import inner_width, keep_channels, prunable_blocks

# It warns of the classifier's weights that an encoder leaves unused.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)

Weights = bool | Path
"""ImageNet weights from the hub (`True`), from a local file, or none (`False`)."""


def create_backbone(name: str, weights: Weights, **options: object) -> Any:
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


def is_plain(encoder: str) -> bool:
    """Whether this is a vision transformer with one stride."""
    return encoder.startswith("vit_")


class Pyramid(nn.Module):
    """Features at strides 4, 8, 16 and 32, whose widths are `channels`.

    A plain vision transformer has one stride only, so four of its depths are resampled to these.
    `unsampled` gives those depths as they are.
    """

    def __init__(
        self, name: str, weights: Weights, inner_widths: Sequence[int] = (), **options: object
    ) -> None:
        super().__init__()
        self.plain = is_plain(name)
        stages = (-10, -7, -4, -1) if self.plain else (-4, -3, -2, -1)
        if self.plain:
            # The positions are stored for this size, and interpolated for any other.
            options |= {"img_size": 256, "dynamic_img_size": True}
        self.body = create_backbone(
            name, weights, features_only=True, out_indices=stages, **options
        )
        self.channels: list[int] = self.body.feature_info.channels()
        if inner_widths:
            self._cut_to(inner_widths)

    def _cut_to(self, widths: Sequence[int]) -> None:
        """Give a MobileNet's blocks these inner widths, for weights that were pruned to them."""
        blocks = prunable_blocks(self.body)
        full = list(map(inner_width, blocks))
        if len(widths) != len(full) or any(map(gt, widths, full)):
            raise ModelError(
                f"network.inner_widths needs a width for each of the encoder's {len(full)} "
                f"MobileNet blocks, of at most {full}."
            )
        for block, width in zip(blocks, widths, strict=True):
            keep_channels(block, torch.arange(width))
        if isinstance(blocks[-1], ConvBnAct):
            self.channels[-1] = widths[-1]

    def forward(self, images: Tensor) -> list[Tensor]:
        if not self.plain:
            return list(self.body(images))
        height, width = images.shape[-2:]
        stages = self.unsampled(images)
        return [_resample(x, height >> n, width >> n) for n, x in enumerate(stages, 2)]

    def unsampled(self, images: Tensor) -> list[Tensor]:
        patch = self.body.feature_info.reduction()[-1]
        height, width = (side // patch * patch for side in images.shape[-2:])
        return list(self.body(_resample(images, height, width)))


def resize(maps: Tensor, like: Tensor) -> Tensor:
    """`maps` at the height and width of `like`."""
    return _resample(maps, *like.shape[-2:])


def _resample(maps: Tensor, height: int, width: int) -> Tensor:
    if maps.shape[-2:] == (height, width):
        return maps
    return functional.interpolate(maps, size=(height, width), mode="bilinear")
