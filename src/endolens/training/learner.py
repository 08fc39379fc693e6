"""A network set up to learn: its start, the parts that are frozen, and its optimiser."""

import math
from pathlib import Path

import torch
from torch import nn

from endolens.core.errors import InputError
from endolens.core.progress import Progress, silent
from endolens.networks.registry import build_network
from endolens.runtime.card import read_card
from endolens.runtime.graph import Graph, load_weights
from endolens.training.plan import Plan
from endolens.training.pruning import pruned_weights
from endolens.training.recipe import Optimiser

_OPTIMISERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "nadam": torch.optim.NAdam}
_FEW_FRAMES = 200  # too few to estimate batch norm's statistics better than the parent has


def starting_graph(plan: Plan, progress: Progress = silent, *, resumed: bool = False) -> Graph:
    """A `resumed` run's weights come from its checkpoint, so nothing is downloaded or pruned."""
    torch.manual_seed(plan.recipe.seed)
    if _is_pruned(plan) and not plan.parent:
        raise InputError("network.inner_widths prunes a trained model. Name one with --from.")
    pretrained = not (plan.parent or resumed)
    network = build_network(plan.recipe.network, len(plan.card.classes), pretrained=pretrained)
    if plan.parent and not resumed:
        _inherit(network, plan.parent, plan, progress)
    return Graph(network, plan.card.preprocessing)


def _is_pruned(plan: Plan) -> bool:
    return bool(getattr(plan.recipe.network, "inner_widths", ()))


def _inherit(network: nn.Module, parent: Path, plan: Plan, progress: Progress) -> None:
    classes = plan.card.classes
    weights = (
        pruned_weights(parent, network, plan, progress)
        if _is_pruned(plan)
        else load_weights(parent)
    )
    if read_card(parent).classes != classes:
        # The tensors that belong to the classes are those that change with their number.
        with torch.device("meta"):
            other = build_network(plan.recipe.network, len(classes) + 1, pretrained=False)
        fresh, shapes = network.state_dict(), other.state_dict()
        weights |= {name: x for name, x in fresh.items() if x.shape != shapes[name].shape}
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"The network's settings no longer fit the weights of {parent}. "
            "Leave them as they are, or train without --from."
        ) from error


def freeze(network: nn.Module, plan: Plan) -> list[nn.Module]:
    """Stop the recipe's frozen parts from learning. Returns the parts to keep in eval mode."""
    modules = dict(network.named_modules())
    names = list(plan.recipe.frozen)
    if plan.recipe.box_head_only:
        if "box_head" not in modules:
            raise InputError(f"{plan.recipe.network.architecture} has no box head to train alone.")
        names += [name for name, _ in network.named_children() if name != "box_head"]
    # A name that this encoder lacks is passed over, so that `network.encoder` can be set alone.
    frozen = [modules[name].requires_grad_(False) for name in names if name in modules]
    for name, parameter in network.named_parameters():
        if name in names:
            parameter.requires_grad_(False)
    if plan.parent and len(plan.train) < _FEW_FRAMES:
        frozen += [each for each in modules.values() if isinstance(each, nn.BatchNorm2d)]
    return frozen


def make_optimiser(student: nn.Module, plan: Plan) -> torch.optim.Optimizer:
    """Each group of parameters has a `scale` on the scheduled rate."""
    settings = plan.recipe.optimiser
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in student.named_parameters():
        if parameter.requires_grad:
            scale = settings.encoder_scale if name.startswith("graph.network.encoder.") else 1.0
            scale *= settings.finetune_scale if plan.parent else 1.0
            exempt = settings.kind == "adamw" and parameter.ndim < 2  # biases and norms
            groups.setdefault((scale, 0 if exempt else settings.weight_decay), []).append(parameter)
    if not groups:
        raise InputError("The recipe freezes the whole network.")
    optimiser: torch.optim.Optimizer = _OPTIMISERS[settings.kind](
        [{"params": each, "scale": key[0], "weight_decay": key[1]} for key, each in groups.items()],
        **({} if settings.kind == "nadam" else {"fused": True}),
    )
    return optimiser


def scheduled_rate(settings: Optimiser, step: int, steps: int) -> float:
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return settings.rate * (step + 1) / warmup
    if settings.schedule == "constant":
        return settings.rate
    left = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    return settings.final_rate + (settings.rate - settings.final_rate) * left
