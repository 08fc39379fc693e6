"""One image's row of results, whoever made the prediction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from endolens.core.errors import DatasetError
from endolens.core.frames import NORMAL, Box, Map, Mask, Size, box_iou
from endolens.datasets.samples import Sample
from endolens.evaluation.masks import mask_scores
from endolens.evaluation.pranet import Grey, pranet_scores, to_levels
from endolens.evaluation.results import Row

Protocol = Literal["pranet"]


@dataclass(frozen=True, slots=True)
class Scored:
    """An image's results, and the predicted shapes that the gallery draws."""

    row: Row
    shapes: Sequence[cv2.typing.MatLike] = ()
    size_hw: Size | None = None  # of the shapes' frame, if that may differ from the image's


def has_lesion(sample: Sample, truth: Mask | None) -> bool:
    """Whether the image shows a lesion. An image with no annotation is not a normal one."""
    if sample.label is None and truth is None and not sample.boxes:
        raise DatasetError("It has no label, mask or box.")
    if truth is not None and not sample.boxes:
        return bool(truth.any())
    return sample.label != NORMAL


def true_class(sample: Sample, truth: Mask | None, classes: Sequence[str]) -> str:
    """The label or, for an image that has only a mask or a box, the one class that it can be."""
    if sample.label is not None:
        return sample.label
    fitting = [name for name in classes if (name != NORMAL) == has_lesion(sample, truth)]
    if len(fitting) != 1:
        raise DatasetError("It has no label.")
    return fitting[0]


def score_mask(
    predicted: Mask,
    read_map: Callable[[], Map | Grey],
    truth: Mask | None,
    protocol: Protocol | None,
) -> Scored:
    """Score a mask and its map, which is either probabilities or levels from 0 to 255.

    The map is read only if the truth holds a lesion.
    """
    row: Row = {}
    if truth is not None and truth.any():
        row, chances = mask_scores(predicted, truth), read_map()
        white = 255 if chances.dtype == np.uint8 else 1
        inside, outside = (
            cv2.norm(chances, cv2.NORM_L1, m.view(np.uint8)) for m in (truth, ~truth)
        )
        row["mae"] = (white * np.count_nonzero(truth) - inside + outside) / white / truth.size
        if protocol == "pranet":
            row |= pranet_scores(to_levels(chances), truth)
    shapes = cv2.findContours(predicted.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return Scored(row, shapes, (predicted.shape[0], predicted.shape[1]))


def score_class(label: str, chances: Mapping[str, float], flagged: bool) -> Row:
    """The predicted class is `normal` unless the frame is flagged, as it is in a scan."""
    lesions = {name: chance for name, chance in chances.items() if name != NORMAL}
    said = max(lesions, key=lesions.__getitem__) if flagged or NORMAL not in chances else NORMAL
    row = {"label": label, "predicted": said, "lesion": label != NORMAL}
    return row | {f"p_{name}": chance for name, chance in chances.items()}


def score_box(box: Box | None, true_boxes: Sequence[Box]) -> Row:
    """A predicted box against its best match. No box is a miss."""
    if not true_boxes:
        return {}
    if box is None:
        return {"box_iou": 0, "box_centre": False}
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return {
        "box_iou": max(box_iou(box, true) for true in true_boxes),
        "box_centre": any(t[0] <= x <= t[2] and t[1] <= y <= t[3] for t in true_boxes),
    }


def box_shape(box: Box) -> cv2.typing.MatLike:
    left, top, right, bottom = box
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.int32)
