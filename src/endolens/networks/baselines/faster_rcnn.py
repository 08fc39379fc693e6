"""Faster R-CNN (Ren et al., 2015) cut down to a classifier, as the DuDeM paper compares with it."""

from collections import OrderedDict
from typing import Literal

from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.ops import FeaturePyramidNetwork

from endolens.networks.blocks import conv
from endolens.networks.dudem.box_head import BoxHead
from endolens.networks.encoders import Pyramid, Weights
from endolens.networks.outputs import Classification

_WIDTH, _GRID, _HIDDEN = 256, 7, 1024


class FasterRCNNConfig(BaseModel, frozen=True, extra="forbid"):
    architecture: Literal["faster-rcnn"] = "faster-rcnn"
    encoder: str = "resnet50.a1_in1k"
    weights: Weights = True
    box_width: int = 48


class FasterRCNN(nn.Module):
    """The whole frame is the one region, with its pixels weighted by their objectness."""

    def __init__(self, config: FasterRCNNConfig, classes: int) -> None:
        super().__init__()
        self.encoder = Pyramid(config.encoder, config.weights)
        self.pyramid = FeaturePyramidNetwork(self.encoder.channels, _WIDTH)
        self.objectness = nn.Sequential(conv(_WIDTH, _WIDTH), nn.ReLU(), conv(_WIDTH, 1, 1))
        self.class_head = nn.Sequential(
            TwoMLPHead(_WIDTH * _GRID**2, _HIDDEN), nn.Linear(_HIDDEN, classes)
        )
        self.box_head = BoxHead([_WIDTH], config.box_width)

    def forward(self, images: Tensor) -> Classification:
        levels = list(self.pyramid(OrderedDict(enumerate(self.encoder(images)))).values())
        region = sum(
            functional.adaptive_avg_pool2d(level * self.objectness(level).sigmoid(), _GRID)
            for level in levels
        )
        return Classification(self.class_head(region), *self.box_head(levels[2:3]))
