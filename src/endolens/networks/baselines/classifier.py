"""A stock image classifier with its last layer replaced. It is also DuDeM's plain encoder."""

from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torchvision import models

from endolens.core.errors import ModelError
from endolens.networks.dudem.box_head import BoxHead
from endolens.networks.encoders import Weights, create_backbone
from endolens.networks.outputs import Classification


class ClassifierConfig(BaseModel, frozen=True, extra="forbid"):
    architecture: Literal["classifier"] = "classifier"
    encoder: str = "resnet50.a1_in1k"  # a timm network whose features are a map, or `alexnet`
    weights: Weights = True
    box_width: int = 48


class AlexNet(nn.Module):
    """torchvision's network, which timm lacks, behind timm's interface."""

    num_features, head_hidden_size = 256, 4096

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        try:
            self.body = models.alexnet(weights="IMAGENET1K_V1" if weights is True else None)
            if isinstance(weights, Path):
                self.body.load_state_dict(torch.load(weights, weights_only=True))
        except Exception as error:
            raise ModelError(
                f"The pretrained weights of alexnet could not be loaded ({type(error).__name__}). "
                f"Copy {models.AlexNet_Weights.IMAGENET1K_V1.url} and add "
                "--set network.weights=FILE, or train from scratch with "
                "--set network.weights=false."
            ) from error
        del self.body.classifier[-1]

    def forward_features(self, images: Tensor) -> Any:
        return self.body.features(images)

    def forward_head(self, features: Tensor) -> Any:
        return self.body.classifier(self.body.avgpool(features).flatten(1))


class Classifier(nn.Module):
    """It has DuDeM's box head on its last map, so that it trains and scans as DuDeM does."""

    def __init__(self, config: ClassifierConfig, classes: int) -> None:
        super().__init__()
        encoder: Any = (
            AlexNet(config.weights)
            if config.encoder == "alexnet"
            else create_backbone(config.encoder, config.weights, num_classes=0)
        )
        self.encoder = encoder
        self.class_head = nn.Linear(encoder.head_hidden_size, classes)
        self.box_head = BoxHead([encoder.num_features], config.box_width)

    def forward(self, images: Tensor) -> Classification:
        features = self.encoder.forward_features(images)
        logits = self.class_head(self.encoder.forward_head(features))
        return Classification(logits, *self.box_head([features]))
