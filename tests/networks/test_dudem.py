import itertools

import pytest
import torch

from endolens.networks.dudem.box_head import pool_box
from endolens.networks.dudem.capsules import CapsuleBranch, route, squash
from endolens.networks.dudem.fusion import AttentionFusion
from endolens.networks.dudem.network import DuDeM, DuDeMConfig

SMALL = {
    "encoder": "test_resnet",
    "weights": False,
    "width": 16,
    "box_width": 8,
    "capsule_types": 2,
}
ABLATIONS = [
    {},
    {"capsules": False},
    {"shallow_stem": True},
    {"fusion": "sum"},
    {"fusion": "concat"},
    {"pooling": "max"},
    {"head_layers": 1},
]


def small(classes=3, **settings):
    torch.manual_seed(0)
    return DuDeM(DuDeMConfig(**SMALL | settings), classes)


def literal_routing(primary, transforms, rounds):
    """Procedure 1 of Sabour et al. (2017) for one image, a capsule at a time."""
    classes = range(len(transforms))
    inputs = list(itertools.product(range(primary.shape[0]), range(primary.shape[2])))
    votes = {(t, p, j): transforms[j, :, t] @ primary[t, :, p] for t, p in inputs for j in classes}
    logits = dict.fromkeys(votes, torch.tensor(0.0, dtype=primary.dtype))
    for _ in range(rounds):
        coupling = {
            (t, p, j): logits[t, p, j].exp() / sum(logits[t, p, k].exp() for k in classes)
            for t, p, j in votes
        }
        sums = [sum(coupling[t, p, j] * votes[t, p, j] for t, p in inputs) for j in classes]
        capsules = [s.norm() ** 2 / (1 + s.norm() ** 2) * s / s.norm() for s in sums]
        logits = {key: logits[key] + votes[key] @ capsules[key[2]] for key in votes}
    pose = torch.zeros(*transforms.shape[:2], primary.shape[2], dtype=primary.dtype)
    for t, p, j in votes:
        pose[j, :, p] += coupling[t, p, j] * votes[t, p, j]
    return pose, torch.stack(capsules)


@pytest.mark.parametrize(("classes", "rounds"), [(3, 1), (3, 3), (1, 3), (2, 4)])
def test_routing_and_its_gradients_equal_the_literal_procedure(classes, rounds):
    torch.manual_seed(1)
    primary = torch.randn(2, 4, 5, 6, dtype=torch.float64, requires_grad=True)
    transforms = torch.randn(classes, 7, 4, 5, dtype=torch.float64, requires_grad=True)
    literal = [literal_routing(each, transforms, rounds) for each in primary]
    poses, capsules = map(torch.stack, zip(*literal, strict=True))

    routed = route(primary, transforms, rounds)

    torch.testing.assert_close(routed, poses)
    torch.testing.assert_close(squash(routed.sum(3), 2), capsules)
    torch.testing.assert_close(
        torch.autograd.grad(routed.square().sum(), (primary, transforms)),
        torch.autograd.grad(poses.square().sum(), (primary, transforms)),
    )


def test_squash_keeps_direction_and_is_smooth_at_zero():
    vectors = torch.tensor([[3.0, 4.0], [0.0, 0.0]], requires_grad=True)
    squashed = squash(vectors, 1)
    squashed.sum().backward()
    torch.testing.assert_close(squashed, torch.tensor([[15 / 26, 20 / 26], [0, 0]]))
    assert vectors.grad.isfinite().all()


def test_routing_stays_in_float32_under_autocast():
    branch = CapsuleBranch(8, 3, types=2, primary_dim=4, class_dim=4, rounds=3)
    seen = []
    branch.align.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].dtype))
    with torch.autocast("cpu", torch.bfloat16):
        branch(torch.randn(2, 8, 2, 2))
    assert seen == [torch.float32]


def test_open_gates_leave_the_weighted_average():
    fusion = AttentionFusion(4, alpha=0.75)
    for gate in (fusion.channel, fusion.spatial):
        torch.nn.init.constant_(gate.bias, 100)
    fused = fusion(torch.full((1, 4, 2, 2), 4.0), torch.full((1, 4, 2, 2), 8.0))
    torch.testing.assert_close(fused, torch.full_like(fused, 5.0))


def test_the_box_settles_on_one_of_two_equal_lesions_and_takes_its_size():
    evidence, shapes = torch.full((1, 1, 10, 20), -8.0), torch.zeros(1, 4, 10, 20)
    evidence[0, 0, 2, 3] = evidence[0, 0, 7, 16] = 5
    shapes[0, 2:, 2, 3] = torch.tensor([0.2, 0.3]).logit()
    box = pool_box(evidence, shapes)
    torch.testing.assert_close(box, torch.tensor([[0.175, 0.25, 0.2, 0.3]]), atol=1e-3, rtol=0)


def test_the_centre_falls_between_the_cells_of_one_lesion():
    evidence = torch.full((1, 1, 14, 14), -8.0)
    evidence[0, 0, 4:6, 8:10] = 5
    centre = pool_box(evidence, torch.zeros(1, 4, 14, 14))[0, :2]
    torch.testing.assert_close(centre, torch.tensor([9 / 14, 5 / 14]), atol=0.006, rtol=0)


def test_each_ablation_is_another_network_whose_parameters_all_learn():
    images = torch.randn(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    scores = set()
    for settings in ABLATIONS:
        network = small(**settings)
        output = network(images)
        assert [tuple(each.shape) for each in output] == [(2, 3), (2, 4), (2, 1, 4, 6)]
        (output.logits.sum() + output.box_cxcywh.sum()).backward()
        assert [name for name, each in network.named_parameters() if each.grad is None] == []
        scores.add(output.logits.sum().item())
    assert len(scores) == len(ABLATIONS)


def test_class_scores_do_not_depend_on_the_box_head():
    network = small()
    network(torch.randn(2, 3, 32, 32)).logits.sum().backward()
    assert all(each.grad is None for each in network.box_head.parameters())


def test_new_classes_change_only_the_tensors_that_count_them():
    before, after = small(2).state_dict(), small(5).state_dict()
    assert {name for name in before if before[name].shape != after[name].shape} == {
        "capsules.transforms",
        "capsules.align.0.weight",
        "class_head.3.weight",
        "class_head.3.bias",
    }


@pytest.mark.parametrize(("classes", "millions"), [(3, 28), (100, 29)])
def test_size_is_the_papers(classes, millions):
    with torch.device("meta"):
        network = DuDeM(DuDeMConfig(weights=False), classes)
    assert round(sum(each.numel() for each in network.parameters()) / 1e6) == millions
