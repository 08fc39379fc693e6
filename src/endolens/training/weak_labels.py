"""A teacher's outlines for the frames that have only a box or a label, or nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from endolens.core.frames import Box, Mask, box_iou
from endolens.core.predictions import Prediction
from endolens.core.progress import Progress
from endolens.datasets.samples import Sample, load_image, stored_mask
from endolens.media.images import write_image
from endolens.media.pictures import still
from endolens.runtime.card import read_card
from endolens.runtime.graph import TorchBackend, load_graph
from endolens.runtime.model import Model
from endolens.training.examples import ellipses
from endolens.training.plan import annotated


def outlined(
    samples: Sequence[Sample], teacher: Path, folder: Path, device: torch.device, progress: Progress
) -> list[Sample]:
    """The samples, with the teacher's mask on each that had none.

    A frame that is labelled a lesion, in which the teacher finds none, is left out.
    """
    masks = {
        row: folder / f"{row}.png"
        for row, sample in enumerate(samples)
        if not annotated(sample, "segmentation")
    }
    if missing := [row for row, path in masks.items() if not path.exists()]:
        card = read_card(teacher)
        model = Model(teacher, card, "f32", TorchBackend(load_graph(teacher, card).to(device)))
        answers = model.stream(still(load_image(samples[row])) for row in missing)
        for done, (row, (_, said)) in enumerate(zip(missing, answers, strict=True), 1):
            assert said is not None
            boxes = samples[row].boxes
            mask = _within_boxes(said, boxes) if boxes else said.mask()
            write_image(masks[row], mask.view(np.uint8) * np.uint8(255))
            progress("The teacher is outlining", done, len(missing))
    return list(_with_masks(samples, masks))


def _with_masks(samples: Sequence[Sample], masks: dict[int, Path]) -> Iterator[Sample]:
    for row, sample in enumerate(samples):
        taught = replace(sample, mask=masks.get(row, sample.mask))
        if row not in masks or not sample.label or np.any(stored_mask(taught)):
            yield taught


def _within_boxes(said: Prediction, boxes: Sequence[Box]) -> Mask:
    """The teacher's outline in each box. Where it does not span the box, the inscribed ellipse."""
    found, mask = said.probabilities() > 0.5, np.zeros(said.size_hw, bool)
    for left, top, right, bottom in boxes:
        inside = np.zeros_like(mask)
        window = np.s_[max(top, 0) : bottom, max(left, 0) : right]
        inside[window] = found[window]
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        spans = box_iou((x, y, x + width, y + height), (left, top, right, bottom)) >= 0.5
        mask |= inside if spans else ellipses([(left, top, right, bottom)], mask.shape) > 0
    return mask
