import math

import pytest
import torch
from torch import nn

from endolens.core.errors import ModelError
from endolens.networks.ddpvt.aggregation import Aggregation
from endolens.networks.ddpvt.decoders import reverse_attention
from endolens.networks.ddpvt.network import DDPVTConfig, DDPVTNet
from endolens.networks.encoders import Pyramid
from endolens.training.losses import bce_dice

SMALL = {"encoder": "mobilenetv3_small_050", "weights": False, "width": 8}


def flat(value, side):
    return torch.full((1, 1, side, side), float(value))


def weighted_sum(*weights):
    conv = nn.Conv2d(len(weights), 1, 1, bias=False)
    conv.weight.data = torch.tensor(weights, dtype=torch.float32).view(1, -1, 1, 1)
    return conv


def test_aggregation_follows_equations_1_to_5():
    mfa = Aggregation(1, attention=False)
    mfa.f4_gates_f3, mfa.f4_beside_f21 = weighted_sum(2), weighted_sum(3)
    mfa.f4_gates_f2, mfa.f3_gates_f2 = weighted_sum(0.5), weighted_sum(4)
    mfa.mix_f22, mfa.f22_beside_f31 = weighted_sum(1, 10), weighted_sum(2)
    mfa.mix_f32, mfa.head = weighted_sum(1, 0.5), weighted_sum(0.1)
    features, guide = mfa(flat(2, 8), flat(3, 4), flat(5, 2))
    # f21 = 10 * 3 = 30; f22 = [15, 30]; f31 = 2.5 * 12 * 2 = 60; f32 = [60, 2 * (15 + 300)]
    torch.testing.assert_close(features, flat(60 + 315, 8))
    torch.testing.assert_close(guide, flat(37.5, 8))


def test_reverse_attention_keeps_what_the_map_has_not_claimed():
    # sigmoid(ln 3) = 3/4
    torch.testing.assert_close(reverse_attention(flat(8, 4), flat(math.log(3), 2)), flat(2, 4))


def test_the_loss_is_bce_plus_dice_with_smoothing_one():
    truth = torch.tensor([[[[1.0, 1], [1, 0]]]])
    bce = -(3 * math.log(0.75) + math.log(0.25)) / 4
    dice = 1 - (2 * 2.25 + 1) / (3 + 3 + 1)
    assert bce_dice(flat(math.log(3), 2), truth).item() == pytest.approx(bce + dice)


def test_fusion_is_a_convex_weight_on_the_decoders_logits():
    network = DDPVTNet(DDPVTConfig(**SMALL)).eval()
    network.cnn.forward = lambda *_: [flat(4, 16)]
    network.mlp.forward = lambda _: flat(-8, 8)
    network.fusion.data.fill_(math.log(3))
    torch.testing.assert_close(network(torch.zeros(1, 3, 64, 64)).logits, flat(3 - 2, 16))


@pytest.mark.parametrize(
    "part",
    ["mfa", "mfa_attention", "reverse_attention", "cnn_decoder", "mlp_decoder", "learned_fusion"],
)
def test_each_part_can_be_switched_off(part):
    torch.manual_seed(0)
    images = torch.randn(2, 3, 64, 64)
    whole, ablated = DDPVTNet(DDPVTConfig(**SMALL)), DDPVTNet(DDPVTConfig(**SMALL, **{part: False}))
    whole.fusion.data.fill_(1)
    own = ablated.state_dict()
    shared = {k: v for k, v in whole.state_dict().items() if k in own and own[k].shape == v.shape}
    ablated.load_state_dict(shared, strict=False)
    output = ablated(images)
    assert not torch.allclose(output.logits.mean(), whole(images).logits.mean())
    (output.logits.sum() + output.sides[0].sum()).backward()
    assert all(parameter.grad is not None for parameter in ablated.parameters())


def test_one_decoder_must_stay():
    with pytest.raises(ValueError, match="cnn_decoder or mlp_decoder"):
        DDPVTConfig(cnn_decoder=False, mlp_decoder=False)


def test_the_default_encoder_is_pvtv2_b2():
    with torch.device("meta"):
        encoder = DDPVTNet(DDPVTConfig(weights=False)).encoder
    assert encoder.channels == [64, 128, 320, 512]
    assert sum(parameter.numel() for parameter in encoder.parameters()) == 24_849_856


def test_the_pvtv2_form_learns_to_find_unseen_squares():
    torch.manual_seed(0)

    def squares(count):
        truth = torch.zeros(count, 1, 16, 16)
        for plane, (y, x) in zip(truth, torch.randint(0, 10, (count, 2)), strict=True):
            plane[0, y : y + 6, x : x + 6] = 1
        colour = nn.functional.interpolate(truth, scale_factor=4) * torch.eye(3)[0].view(3, 1, 1)
        return 2 * colour + 0.3 * torch.randn(count, 3, 64, 64), truth

    network = DDPVTNet(DDPVTConfig(encoder="pvt_v2_b0", weights=False, width=16))
    optimiser = torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(40):
        images, truth = squares(4)
        optimiser.zero_grad()
        bce_dice(network(images).logits, truth).backward()
        optimiser.step()
    images, truth = squares(8)
    found = network.eval()(images).logits > 0
    assert 2 * (found * truth).sum() / (found.sum() + truth.sum()) > 0.9


def test_a_plain_transformer_gives_a_pyramid():
    stages = Pyramid("vit_tiny_patch16_224", False)(torch.zeros(1, 3, 64, 96))
    assert [tuple(x.shape[-2:]) for x in stages] == [(16, 24), (8, 12), (4, 6), (2, 3)]


def test_weights_that_cannot_be_loaded_are_an_error_with_a_way_out(tmp_path):
    with pytest.raises(ModelError, match=r"network\.weights=FILE"):
        Pyramid("resnet18", tmp_path / "absent.safetensors")
