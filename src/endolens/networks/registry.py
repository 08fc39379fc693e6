"""Every network that a recipe can name."""

from typing import Annotated, Literal

from pydantic import Field
from torch import nn

from endolens.networks.ddpvt.network import DDPVTConfig, DDPVTNet
from endolens.networks.dudem.network import DuDeM, DuDeMConfig

SEGMENTERS: dict[str, type[nn.Module]] = {"ddpvt": DDPVTNet}
"""Each is built from its config."""

CLASSIFIERS: dict[str, type[nn.Module]] = {"dudem": DuDeM}
"""Each is built from its config and the number of classes."""

NetworkConfig = Annotated[DDPVTConfig | DuDeMConfig, Field(discriminator="architecture")]


def task_of(config: NetworkConfig) -> Literal["segmentation", "classification"]:
    return "segmentation" if config.architecture in SEGMENTERS else "classification"


def build_network(config: NetworkConfig, classes: int, *, pretrained: bool = True) -> nn.Module:
    """A new network. Without `pretrained` nothing is downloaded: its weights are to be loaded."""
    if not pretrained:
        config = config.model_copy(update={"weights": False})
    if config.architecture in SEGMENTERS:
        return SEGMENTERS[config.architecture](config)
    return CLASSIFIERS[config.architecture](config, classes)
