"""DuDeM as a whole. The paper's ablations are settings of `DuDeMConfig`."""

from typing import Literal

import torch
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

from endolens.networks.dudem.box_head import BoxHead
from endolens.networks.dudem.capsules import CapsuleBranch
from endolens.networks.dudem.fusion import AttentionFusion, ConcatFusion, SumFusion
from endolens.networks.encoders import Pyramid, Weights, resize
from endolens.networks.outputs import Classification


class DuDeMConfig(BaseModel, frozen=True, extra="forbid"):
    """The defaults are the paper's network, A0."""

    architecture: Literal["dudem"] = "dudem"
    encoder: str = "resnet50.a1_in1k"
    weights: Weights = True
    inner_widths: tuple[PositiveInt, ...] = ()  # of a pruned MobileNet's blocks
    width: PositiveInt = 512  # of the fused maps and of the class head's hidden layer
    box_width: PositiveInt = 192
    capsule_types: PositiveInt = 32
    primary_dim: PositiveInt = 8
    class_dim: PositiveInt = 16
    routing_rounds: PositiveInt = 3
    alpha: float = Field(0.5, ge=0, le=1)  # the CNN's share of the weighted average
    dropout: float = Field(0.2, ge=0, lt=1)
    capsules: bool = True  # A1: false
    shallow_stem: bool = False  # A2: true, which leaves `encoder` and `weights` unused
    fusion: Literal["attention", "sum", "concat"] = "attention"  # A3: sum, A4: concat
    pooling: Literal["average", "max"] = "average"  # A5: max
    head_layers: PositiveInt = 2  # A6: 1


class ShallowStem(nn.Module):
    """Three convolutions that stand in for the encoder, with maps at strides 16 and 32."""

    channels = (128, 256)

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            Conv2dNormActivation(3, 64, 7, stride=4),
            nn.MaxPool2d(2),
            Conv2dNormActivation(64, 128, stride=2),
        )
        self.coarse = Conv2dNormActivation(128, 256, stride=2)

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = self.fine(images)
        return [fine, self.coarse(fine)]


def _fusion(config: DuDeMConfig) -> nn.Module:
    if config.fusion == "attention":
        return AttentionFusion(config.width, config.alpha)
    return SumFusion() if config.fusion == "sum" else ConcatFusion(config.width)


class DuDeM(nn.Module):
    """Nothing that the class scores depend on is in `box_head`, so it can be tuned alone."""

    def __init__(self, config: DuDeMConfig, classes: int) -> None:
        super().__init__()
        width = config.width
        self.encoder = (
            ShallowStem()
            if config.shallow_stem
            else Pyramid(config.encoder, config.weights, config.inner_widths)
        )
        channels = self.encoder.channels[-2:]
        self.project = nn.ModuleList(Conv2dNormActivation(each, width, 1) for each in channels)
        self.capsules: CapsuleBranch | None = None
        if config.capsules:
            self.capsules = CapsuleBranch(
                width,
                classes,
                types=config.capsule_types,
                primary_dim=config.primary_dim,
                class_dim=config.class_dim,
                rounds=config.routing_rounds,
            )
            self.fuse_fine, self.fuse_coarse = _fusion(config), _fusion(config)
        self.pool = torch.mean if config.pooling == "average" else torch.amax
        self.class_head = nn.Sequential()
        features = 2 * width
        for _ in range(config.head_layers - 1):
            self.class_head.extend([nn.Linear(features, width), nn.ReLU()])
            features = width
        self.class_head.extend([nn.Dropout(config.dropout), nn.Linear(features, classes)])
        self.box_head = BoxHead([each + width for each in channels], config.box_width)

    def forward(self, images: Tensor) -> Classification:
        stages = self.encoder(images)[-2:]
        fine, coarse = (project(each) for project, each in zip(self.project, stages, strict=True))
        if self.capsules is not None:
            pose = self.capsules(coarse)
            fine, coarse = self.fuse_fine(fine, resize(pose, fine)), self.fuse_coarse(coarse, pose)
        logits = self.class_head(torch.cat([self.pool(fine, (2, 3)), self.pool(coarse, (2, 3))], 1))
        # The encoder's own maps go along: the fused ones keep little but the classes they were
        # trained for, which is too little when the box alone is tuned to another kind of lesion.
        maps = [torch.cat(pair, 1) for pair in zip(stages, (fine, coarse), strict=True)]
        return Classification(logits, *self.box_head(maps))
