"""What a model says about one frame."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from endolens.core.frames import Box, Map, Mask, Pixels, Size, sigmoid

Outline = tuple[tuple[int, int], ...]
"""A closed polygon of (x, y) points."""


@dataclass(frozen=True, slots=True)
class Detection:
    """One lesion in one frame, in pixels of the upright source frame."""

    label: str
    score: float
    box_xyxy: Box
    outline: Outline = ()  # empty for a classifier


@dataclass(frozen=True, slots=True)
class Prediction:
    """A model's answer for one frame. It has detections exactly when it is flagged."""

    score: float  # the calibrated probability of any lesion
    class_scores: Mapping[str, float]  # every class, `normal` included
    detections: tuple[Detection, ...]  # those that reach the threshold, best first
    candidates: Callable[[], Iterator[Detection]]  # every place, best first, outlined on demand
    view: Pixels  # the field of view as the network saw it
    logits: Map  # the evidence over the field of view, at the network's resolution
    level: float | None  # the logit along the outlines, or None for a classifier
    field_xyxy: Box
    size_hw: Size

    @property
    def flagged(self) -> bool:
        return bool(self.detections)

    @property
    def best(self) -> Detection:
        """The most suspicious place, whether or not it reaches the threshold."""
        return self.detections[0] if self.detections else next(self.candidates())

    def mask(self) -> Mask:
        """The detections' pixels at the source's size: empty unless the frame is flagged."""
        canvas = np.zeros(self.size_hw, np.uint8)
        if self.level is None or not self.detections:
            for detection in self.detections:
                canvas[_window(detection.box_xyxy)] = 1
            return canvas.view(bool)
        # The outlines are coarse. They choose the regions, and the map gives the exact edge.
        slack = 4 * math.ceil(max(self.size_hw) / len(self.view))
        for detection in self.detections:
            outline = [np.array(detection.outline, np.int32)]
            cv2.fillPoly(canvas, outline, (1,))
            cv2.polylines(canvas, outline, True, (1,), slack)
        mask = np.zeros(self.size_hw, bool)
        field = _window(self.field_xyxy)
        above = enlarge(self.logits, mask[field].shape) > self.level
        mask[field] = above & canvas[field].view(bool)
        return mask

    def heat(self, size_hw: Size) -> Map:
        """The evidence over the field of view, from 0 to 1, at the given size."""
        return sigmoid(enlarge(self.logits, size_hw))

    def probabilities(self) -> Map:
        """`heat` in its place in the source frame, with 0 outside the field of view."""
        canvas = np.zeros(self.size_hw, np.float32)
        field = canvas[_window(self.field_xyxy)]
        field[:] = self.heat(field.shape)
        return canvas


def enlarge(logits: Map, size_hw: Size) -> Map:
    """A network's map at another size, interpolated as it is in training."""
    return np.asarray(cv2.resize(logits, size_hw[::-1], interpolation=cv2.INTER_LINEAR))


def _window(box: Box) -> tuple[slice, slice]:
    return slice(box[1], box[3]), slice(box[0], box[2])
