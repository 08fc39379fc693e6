"""What the networks return. Each takes a normalised batch of shape (N, 3, H, W)."""

from typing import NamedTuple

from torch import Tensor


class Segmentation(NamedTuple):
    logits: Tensor  # (N, 1, h, w), at any stride
    sides: tuple[Tensor, ...] = ()  # further logit maps that a loss may supervise
    reconstruction: Tensor | None = None  # logits of the grey picture, for DDANet's loss


class Classification(NamedTuple):
    logits: Tensor  # (N, classes)
    box_cxcywh: Tensor  # (N, 4), as shares of the input's sides
    evidence: Tensor  # (N, 1, h, w), logits of where the lesion is
