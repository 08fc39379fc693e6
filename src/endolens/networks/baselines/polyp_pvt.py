"""Polyp-PVT (Dong et al., 2023): a transformer's deep maps, joined to its fine one by a graph."""

from typing import Literal

from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from endolens.networks.baselines.pranet import WIDTH, PartialDecoder
from endolens.networks.blocks import ChannelSpatialGate, conv, conv_bn
from endolens.networks.encoders import Pyramid, Weights
from endolens.networks.outputs import Segmentation

_NODES = _FEATURES = 16


class PolypPVTConfig(BaseModel, frozen=True, extra="forbid"):
    architecture: Literal["polyp-pvt"] = "polyp-pvt"
    encoder: str = "pvt_v2_b2.in1k"
    weights: Weights = True


class _Similarity(nn.Module):
    """SAM: pixels are pooled into nodes, which exchange features and hand them back."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key = conv(WIDTH, _FEATURES, 1), conv(WIDTH, _FEATURES, 1)
        self.across_nodes = nn.Linear(_NODES, _NODES)
        self.across_features = nn.Conv1d(_FEATURES, _FEATURES, 1, bias=False)
        self.extend = conv(_FEATURES, WIDTH, 1, bias=False)

    def forward(self, semantic: Tensor, detail: Tensor) -> Tensor:
        keys = self.key(semantic)
        pooled = functional.adaptive_avg_pool2d(keys * detail.softmax(1)[:, 1:2], 6)
        anchors = pooled[..., 1:-1, 1:-1].flatten(2)
        assignment = (anchors.mT @ keys.flatten(2)).softmax(1)  # (N, nodes, pixels)
        nodes = self.query(semantic).flatten(2) @ assignment.mT  # (N, features, nodes)
        nodes = self.across_features(self.across_nodes(nodes) - nodes).relu()
        joined: Tensor = semantic + self.extend((nodes @ assignment).reshape_as(keys))
        return joined


class PolypPVT(nn.Module):
    def __init__(self, config: PolypPVTConfig) -> None:
        super().__init__()
        self.encoder = Pyramid(config.encoder, config.weights, drop_path_rate=0.1)
        finest, *deeper = self.encoder.channels
        self.reduce = nn.ModuleList(conv_bn(inputs, WIDTH, 1) for inputs in deeper)
        self.decoder, self.narrow = PartialDecoder(), conv_bn(3 * WIDTH, WIDTH)  # CFM
        self.camouflage = nn.Sequential(  # CIM
            ChannelSpatialGate(finest),
            conv_bn(finest, WIDTH, 1),
            nn.UpsamplingBilinear2d(scale_factor=0.5),
        )
        self.similarity = _Similarity()
        self.first_head, self.second_head = conv(WIDTH, 1, 1), conv(WIDTH, 1, 1)

    def forward(self, images: Tensor) -> Segmentation:
        finest, *deeper = self.encoder(images)
        reduced = (reduce(level) for reduce, level in zip(self.reduce, deeper, strict=True))
        semantic = self.narrow(self.decoder(*reduced))
        first = self.first_head(semantic)
        second = self.second_head(self.similarity(semantic, self.camouflage(finest)))
        return Segmentation(first + second, sides=(first, second))
