"""Where segmenters and classifiers differ in the loop: the loss, and the validation figures."""

from collections.abc import Callable
from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from endolens.core.errors import InputError
from endolens.core.frames import NORMAL
from endolens.evaluation.overlap import dice
from endolens.networks.encoders import resize
from endolens.networks.outputs import Classification, Segmentation
from endolens.training.batches import Batch
from endolens.training.losses import (
    MAP_LOSSES,
    balanced_weights,
    classification_loss,
    segmentation_loss,
)
from endolens.training.plan import Plan

Row = dict[str, float]


def loss_function(plan: Plan, device: torch.device) -> Callable[..., Tensor]:
    """A function of a network's output and its batch."""
    settings, classes = plan.recipe.loss, plan.card.classes
    if plan.recipe.task == "segmentation":
        if settings.kind not in MAP_LOSSES:
            raise InputError(f"loss.kind must be one of: {', '.join(MAP_LOSSES)}.")
        return partial(segmentation_loss, settings=settings)
    labels = [classes.index(sample.label) for sample in plan.train if sample.label]
    weights = balanced_weights(labels, len(classes))
    normal = classes.index(NORMAL) if NORMAL in classes else len(classes)
    return partial(
        classification_loss, settings=settings, class_weights=weights.to(device), normal=normal
    )


def frame_figures(output: Segmentation | Classification, batch: Batch) -> list[Row]:
    """Quick figures for each frame. One that does not apply to a frame is left out."""
    if isinstance(output, Segmentation):
        found = (resize(output.logits.float(), batch.truth) > 0).cpu().numpy()
        return [
            {"val_dice": dice(ours, truth)} if truth.any() else {"val_false_alarms": ours.any()}
            for ours, truth in zip(found, (batch.truth > 127).cpu().numpy(), strict=True)
        ]
    rows = [{"val_accuracy": right} for right in (output.logits.argmax(1) == batch.labels).tolist()]
    for row, box, truth in zip(rows, output.box_cxcywh, batch.truth[:, 0], strict=True):
        if truth.any():
            x, y = (box[:2] * len(truth)).long().clamp(0, len(truth) - 1)
            row["val_box_centre"] = bool(truth[y, x])
    return rows


def averaged(rows: list[Row]) -> Row:
    names = sorted({name for row in rows for name in row})
    return {name: fmean(float(row[name]) for row in rows if name in row) for name in names}
