"""Every network that a recipe can name."""

from typing import Annotated, Literal

from pydantic import Field
from torch import nn

from endolens.networks.baselines.classifier import Classifier, ClassifierConfig
from endolens.networks.baselines.ddanet import DDANet, DDANetConfig
from endolens.networks.baselines.doubleunet import DoubleUNet, DoubleUNetConfig
from endolens.networks.baselines.faster_rcnn import FasterRCNN, FasterRCNNConfig
from endolens.networks.baselines.polyp_pvt import PolypPVT, PolypPVTConfig
from endolens.networks.baselines.pranet import PraNet, PraNetConfig
from endolens.networks.baselines.resunetpp import ResUNetPP, ResUNetPPConfig
from endolens.networks.baselines.unet import UNet, UNetConfig
from endolens.networks.ddpvt.network import DDPVTConfig, DDPVTNet
from endolens.networks.dudem.network import DuDeM, DuDeMConfig

SEGMENTERS: dict[str, type[nn.Module]] = {
    "ddpvt": DDPVTNet,
    "unet": UNet,
    "resunetpp": ResUNetPP,
    "doubleunet": DoubleUNet,
    "ddanet": DDANet,
    "pranet": PraNet,
    "polyp-pvt": PolypPVT,
}
"""Each is built from its config."""

CLASSIFIERS: dict[str, type[nn.Module]] = {
    "dudem": DuDeM,
    "classifier": Classifier,
    "faster-rcnn": FasterRCNN,
}
"""Each is built from its config and the number of classes."""

NetworkConfig = Annotated[
    DDPVTConfig
    | DuDeMConfig
    | UNetConfig
    | ResUNetPPConfig
    | DoubleUNetConfig
    | DDANetConfig
    | PraNetConfig
    | PolypPVTConfig
    | ClassifierConfig
    | FasterRCNNConfig,
    Field(discriminator="architecture"),
]


def task_of(config: NetworkConfig) -> Literal["segmentation", "classification"]:
    return "segmentation" if config.architecture in SEGMENTERS else "classification"


def build_network(config: NetworkConfig, classes: int, *, pretrained: bool = True) -> nn.Module:
    """A new network. Without `pretrained` nothing is downloaded: its weights are to be loaded."""
    if not pretrained:
        config = config.model_copy(update={"weights": False})
    if config.architecture in SEGMENTERS:
        return SEGMENTERS[config.architecture](config)
    return CLASSIFIERS[config.architecture](config, classes)
