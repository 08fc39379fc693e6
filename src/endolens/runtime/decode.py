"""From a network's outputs to a prediction in the source frame's pixels."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.errors import EndolensError
from endolens.core.frames import NORMAL, Box, Frame, Map, Pixels
from endolens.core.predictions import Detection, Prediction, enlarge
from endolens.runtime.card import Card

Outputs = Mapping[str, Map]
"""One frame's outputs: `logits`, and for a classifier also `box_cxcywh` and `evidence`."""


def decode(outputs: Outputs, view: Pixels, frame: Frame, card: Card) -> Prediction:
    # NaN fails every comparison with the threshold, which would pass for a clean frame.
    if not math.isfinite(outputs["logits"].sum()):
        raise EndolensError(f"{card.name} gave no valid score for frame {frame.index}.")
    task = _segmentation if card.task == "segmentation" else _classification
    return task(outputs, view, frame, card)


def _segmentation(outputs: Outputs, view: Pixels, frame: Frame, card: Card) -> Prediction:
    """Each region of the map is a candidate, scored by its peak."""
    logits = outputs["logits"][0]
    peak = float(enlarge(logits, view.shape[:2]).max())
    score = card.calibration.probability(peak)
    level = min(math.log(card.mask_threshold / (1 - card.mask_threshold)), peak - 1)
    candidates = partial(_regions, logits, len(view), level, frame.field_xyxy, card)
    return Prediction(
        score=score,
        class_scores={NORMAL: 1 - score, card.classes[-1]: score},
        detections=tuple(candidates(card.threshold)) if score >= card.threshold else (),
        candidates=candidates,
        view=view,
        logits=logits,
        level=level,
        field_xyxy=frame.field_xyxy,
        size_hw=frame.picture.size_hw,
    )


def _regions(
    logits: Map, side: int, level: float, field: Box, card: Card, least_score: float = 0.0
) -> Iterator[Detection]:
    """The regions above `level` in a view with this side, best first."""
    fine = enlarge(logits, (side, side))
    contours, _ = cv2.findContours(
        (fine > level).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    scored = ((card.calibration.probability(_peak(fine, each)), each) for each in contours)
    for score, contour in sorted(scored, key=lambda pair: -pair[0]):
        if score < least_score:
            return
        x, y, width, height = cv2.boundingRect(contour)
        corners = np.array([x, y, x + width, y + height]) / side
        centres = (cv2.approxPolyDP(contour, 0.8, True)[:, 0] + 0.5) / side
        outline = tuple(map(tuple, _place(centres, field).astype(int).tolist()))
        yield Detection(card.classes[-1], score, _box(corners, field), outline)


def _peak(fine: Map, contour: cv2.typing.MatLike) -> float:
    x, y, width, height = cv2.boundingRect(contour)
    inside = np.zeros((height, width), np.uint8)
    cv2.drawContours(inside, [contour], 0, (1,), cv2.FILLED, offset=(-x, -y))
    return cv2.minMaxLoc(fine[y : y + height, x : x + width], inside)[1]


def _classification(outputs: Outputs, view: Pixels, frame: Frame, card: Card) -> Prediction:
    logits = outputs["logits"].astype(np.float64) / card.calibration.temperature
    weights = np.exp(logits - logits.max())
    scores = dict(zip(card.classes, (weights / weights.sum()).tolist(), strict=True))
    score = 1 - scores.get(NORMAL, 0.0)
    label = max((name for name in scores if name != NORMAL), key=scores.__getitem__)
    centre, size = outputs["box_cxcywh"].reshape(2, 2)
    corners = np.concatenate([centre - size / 2, centre + size / 2]).clip(0, 1)
    best = Detection(label, score, _box(corners, frame.field_xyxy))
    return Prediction(
        score=score,
        class_scores=scores,
        detections=(best,) if score >= card.threshold else (),
        candidates=partial(iter, [best]),
        view=view,
        logits=outputs["evidence"][0],
        level=None,
        field_xyxy=frame.field_xyxy,
        size_hw=frame.picture.size_hw,
    )


def _place(shares_xy: NDArray[np.floating], field: Box) -> NDArray[np.float64]:
    """Points given as shares of the field of view, in pixels of the frame."""
    left, top, right, bottom = field
    return np.asarray(shares_xy * (right - left, bottom - top) + (left, top))


def _box(shares_xyxy: NDArray[np.floating], field: Box) -> Box:
    """The box in pixels of the frame, inside the field of view and never empty."""
    left, top, right, bottom = map(round, _place(shares_xyxy.reshape(2, 2), field).flat)
    left, top = min(left, field[2] - 1), min(top, field[3] - 1)
    return left, top, max(right, left + 1), max(bottom, top + 1)
