"""What a model says about one frame."""

from collections.abc import Mapping
from dataclasses import dataclass

from endolens.core.frames import Box, Map, Mask, Pixels, Size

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
    best: Detection  # the most suspicious place, whether or not it reaches the threshold
    view: Pixels  # the field of view as the network saw it
    logits: Map  # the evidence over the field of view, at the network's resolution
    field_xyxy: Box
    size_hw: Size

    @property
    def flagged(self) -> bool:
        return bool(self.detections)

    def mask(self) -> Mask:
        """The detections' pixels at the source's size: empty unless the frame is flagged."""
        raise NotImplementedError

    def heat(self, size_hw: Size) -> Map:
        """The evidence over the field of view, from 0 to 1, at the given size."""
        raise NotImplementedError

    def probabilities(self) -> Map:
        """`heat` in its place in the source frame, with 0 outside the field of view."""
        raise NotImplementedError
