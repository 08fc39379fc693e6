"""The whole network, with a switch for each of its parts."""

from typing import Literal, Self

import torch
from pydantic import BaseModel, ConfigDict, PositiveInt, model_validator
from torch import Tensor, nn

from endolens.networks.blocks import conv_bn
from endolens.networks.ddpvt.aggregation import Aggregation
from endolens.networks.ddpvt.decoders import CnnDecoder, MlpDecoder
from endolens.networks.encoders import Pyramid, Weights, is_plain, resize
from endolens.networks.outputs import Segmentation
from endolens.networks.tokens import TokenPyramid


class DDPVTConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: Literal["ddpvt"] = "ddpvt"
    encoder: str = "pvt_v2_b2.in1k"
    weights: Weights = True
    width: PositiveInt = 64
    inner_widths: tuple[PositiveInt, ...] = ()  # of a pruned MobileNet's blocks
    token_pyramid: bool = False  # learn a plain transformer's levels, instead of resampling them
    mfa: bool = True  # without it, the global features are the last stage's
    mfa_attention: bool = True
    reverse_attention: bool = True
    cnn_decoder: bool = True
    mlp_decoder: bool = True
    learned_fusion: bool = True  # without it, the decoders weigh the same

    @model_validator(mode="after")
    def _has_a_decoder(self) -> Self:
        if not (self.cnn_decoder or self.mlp_decoder):
            raise ValueError("keep cnn_decoder or mlp_decoder on")
        return self


class DDPVTNet(nn.Module):
    def __init__(self, config: DDPVTConfig) -> None:
        super().__init__()
        width = config.width
        learned = config.token_pyramid and is_plain(config.encoder)
        self.encoder = Pyramid(config.encoder, config.weights, config.inner_widths)
        self.pyramid = TokenPyramid(self.encoder.channels, width) if learned else None
        levels = (self.pyramid or self.encoder).channels
        self.stages = 4 if config.cnn_decoder else 3 if config.mfa else 1
        self.reduce = nn.ModuleList(conv_bn(each, width, 1) for each in levels[-self.stages :])
        self.mfa = Aggregation(width, attention=config.mfa_attention) if config.mfa else None
        self.plain_head = None if config.mfa else nn.Conv2d(width, 1, 1)
        self.cnn = (
            CnnDecoder(width, reverse=config.reverse_attention) if config.cnn_decoder else None
        )
        self.mlp = MlpDecoder(width) if config.mlp_decoder else None
        both = config.cnn_decoder and config.mlp_decoder
        self.fusion = nn.Parameter(torch.zeros(1)) if both and config.learned_fusion else None

    def forward(self, images: Tensor) -> Segmentation:
        if self.pyramid is None:
            stages = self.encoder(images)
        else:
            stages = self.pyramid(self.encoder.unsampled(images), images)
        skips = [cut(x) for cut, x in zip(self.reduce, stages[-self.stages :], strict=True)]
        if self.plain_head is not None:
            features = resize(skips[-1], stages[1])
            guide = self.plain_head(features)
        elif self.mfa is not None:
            features, guide = self.mfa(*skips[-3:])
        decoded = [] if self.cnn is None else self.cnn(skips, features, guide)[-1:]
        if self.mlp is not None:
            decoded.append(self.mlp(features))
        if len(decoded) == 1:
            return Segmentation(decoded[0], (guide,))
        fine, region = decoded
        weight = 0.5 if self.fusion is None else self.fusion.sigmoid()
        return Segmentation(weight * fine + (1 - weight) * resize(region, fine), (guide,))
