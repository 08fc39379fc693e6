"""The losses of both tasks."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2.functional import rgb_to_grayscale

from endolens.networks.encoders import resize
from endolens.networks.outputs import Classification, Segmentation
from endolens.training.batches import Batch
from endolens.training.recipe import Loss

_bce = functional.binary_cross_entropy_with_logits


def dice_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """1 - (2 |X and Y| + 1) / (|X| + |Y| + 1), for each picture, averaged."""
    return _dice_losses(logits, truth).mean()


def _dice_losses(logits: Tensor, truth: Tensor) -> Tensor:
    found = logits.sigmoid()
    shared, total = (found * truth).sum((1, 2, 3)), (found + truth).sum((1, 2, 3))
    return 1 - (2 * shared + 1) / (total + 1)


def bce_dice(logits: Tensor, truth: Tensor) -> Tensor:
    """DDPVT-Net's loss."""
    return _bce(logits, truth) + dice_loss(logits, truth)


def bce_lesion_dice(logits: Tensor, truth: Tensor) -> Tensor:
    """Dice only where there is a lesion: on an empty mask it rewards ever more negative logits."""
    lesion = truth.flatten(1).amax(1) > 0.5
    return _bce(logits, truth) + _mean_over(_dice_losses(logits, truth), lesion)


def bce_batch_dice(logits: Tensor, truth: Tensor) -> Tensor:
    """DDANet's loss, whose Dice takes the whole batch as one picture."""
    return bce_dice(logits.transpose(0, 1), truth.transpose(0, 1))


def structure_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """PraNet's loss as its published scores were trained: only the IoU is weighted at edges."""
    local = functional.avg_pool2d(truth, (31, 1), 1, (15, 0))
    weight = 1 + 5 * (functional.avg_pool2d(local, (1, 31), 1, (0, 15)) - truth).abs()
    found = logits.sigmoid()
    shared, total = ((weight * each).sum((1, 2, 3)) for each in (found * truth, found + truth))
    return _bce(logits, truth) + (1 - (shared + 1) / (total - shared + 1)).mean()


MAP_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "bce_dice": bce_dice,
    "bce_lesion_dice": bce_lesion_dice,
    "bce": _bce,
    "dice": dice_loss,
    "bce_batch_dice": bce_batch_dice,
    "structure": structure_loss,
}


def segmentation_loss(output: Segmentation, batch: Batch, settings: Loss) -> Tensor:
    truth = batch.truth / 255
    map_loss = MAP_LOSSES[settings.kind]
    logits = resize(output.logits.float(), truth)
    if settings.stack_sides:
        logits = torch.cat([logits, *(resize(side.float(), truth) for side in output.sides)], 1)
    loss = settings.final_weight * map_loss(logits, truth.expand_as(logits))
    if output.reconstruction is not None:
        grey = rgb_to_grayscale(batch.views.permute(0, 3, 1, 2) / 255)
        loss = loss + _bce(output.reconstruction.float(), grey)
    if settings.side_weight:
        for side in output.sides:
            loss = loss + settings.side_weight * map_loss(resize(side.float(), truth), truth)
    if settings.presence_weight:
        loss = loss + settings.presence_weight * presence_loss(output.logits.float(), truth)
    return loss


def presence_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Raise the map's peak on the lesion, and lower its peak away from any.

    That mines a hard negative from every frame: the fold or bubble that looks most like a lesion.
    """
    lesion = functional.adaptive_max_pool2d(truth, logits.shape[-2:]) > 0.5
    margin = logits.shape[-1] // 16
    near = functional.max_pool2d(lesion.float(), (2 * margin + 1, 1), 1, (margin, 0))
    near = functional.max_pool2d(near, (1, 2 * margin + 1), 1, (0, margin))
    # A confident outline peaks far above a calibrated score, hence the scale.
    on, off = (logits.where(at, -60).flatten(1).amax(1) / 2 for at in (lesion, near == 0))
    missed = functional.softplus(-on) * lesion.flatten(1).any(1)
    return (missed + functional.softplus(off)).mean()


def classification_loss(
    output: Classification, batch: Batch, settings: Loss, class_weights: Tensor, normal: int
) -> Tensor:
    """DuDeM's loss: weighted cross-entropy, plus lambda times Smooth L1 on frames with a box.

    The heat map learns the boxes too, and emptiness from the frames whose label is `normal`.
    """
    entropy = functional.cross_entropy(
        output.logits.float(),
        batch.labels,
        class_weights,
        ignore_index=-1,  # a frame without a label, which a teacher answers for
        reduction="sum",
        label_smoothing=settings.label_smoothing,
    )
    loss = entropy / (class_weights[batch.labels] * (batch.labels >= 0)).sum().clamp(min=1e-6)
    boxed = batch.box_cxcywh[:, 2] > 0
    errors = functional.smooth_l1_loss(
        output.box_cxcywh.float(), batch.box_cxcywh, reduction="none", beta=settings.box_beta
    )
    loss = loss + settings.box_weight * _mean_over(errors.mean(1), boxed)

    evidence = output.evidence.float()
    inside = functional.interpolate((batch.truth > 0).float(), evidence.shape[-2:], mode="area")
    known = boxed | (batch.labels == normal)
    presence = _mean_over(_bce(evidence, inside, reduction="none").mean((1, 2, 3)), known)
    # Per-cell terms barely notice a small lesion, so the cells also compete for it.
    shares = inside.flatten(1) / inside.sum((1, 2, 3)).clamp(min=1e-6)[:, None]
    contest = functional.kl_div(evidence.flatten(1).log_softmax(1), shares, reduction="none")
    return loss + settings.evidence_weight * (presence + 0.25 * _mean_over(contest.sum(1), boxed))


def _mean_over(values: Tensor, chosen: Tensor) -> Tensor:
    """The mean of the chosen values, or 0 if there are none."""
    return (values * chosen).sum() / chosen.sum().clamp(min=1)


def balanced_weights(labels: list[int], classes: int) -> Tensor:
    """Weights that give each class the same total."""
    counts = torch.bincount(torch.tensor(labels, dtype=torch.long), minlength=classes).clamp(min=1)
    return counts.sum() / (classes * counts)
