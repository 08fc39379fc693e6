"""The second model of a cascade: choosing it, loading it late, and what it makes of a finding."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from endolens.core.errors import ModelError
from endolens.core.findings import ModelSummary, polygon
from endolens.core.frames import Box, Frame, Mask
from endolens.core.predictions import Detection, Prediction, enlarge
from endolens.runtime.card import SHIPPED, Calibration, find_model, read_card
from endolens.runtime.model import Model, choose_precision, load
from endolens.scanning.summary import digest, summarise_card

_TURN = threading.Lock()  # the threads of a process share one loaded checker


class Opinion(NamedTuple):
    """What the checker makes of one detection."""

    score: float
    agrees: bool
    detection: Detection | None  # its own outline of that lesion, if it has one


@dataclass(frozen=True)
class Checker:
    """A second model, by name or folder. Any process can load it from this."""

    model: str | Path
    summary: ModelSummary
    card_digest: str
    calibration: Calibration
    size: int
    device: str
    threads: int | None = None

    @classmethod
    def for_reader(cls, reader: Model, model: str | Path, precision: str = "auto") -> "Checker":
        """Reads only the card. It takes its own fastest precision, unless `f32` was asked for."""
        folder = find_model(model)
        card = read_card(folder)
        if card.task != "segmentation" or card.classes != reader.card.classes:
            raise ModelError(
                f"{card.name} cannot check {reader.card.name}. Give a model that outlines lesions "
                f"and has the same classes: {', '.join(reader.card.classes)}."
            )
        precision = choose_precision(card, "f32" if precision == "f32" else "auto", reader.device)
        return cls(
            portable_name(folder),
            summarise_card(card, precision),
            digest(card.model_dump_json()),
            card.calibration,
            card.preprocessing.size,
            reader.device,
        )

    def predict(self, frame: Frame) -> Prediction:
        with _TURN:
            return _load(self).predict_frame(frame)

    def judge(self, said: Prediction, detection: Detection, others: Sequence[Detection]) -> Opinion:
        """Judge one of the reader's detections by `said`, the checker's answer for that frame.

        Only the evidence inside the detection counts. An outline of the checker's that fits one
        of the frame's `others` better is theirs, so that two findings never share one.
        """

        def region(one: Detection) -> Mask:
            return _region(one, said.field_xyxy, self.size)

        own = region(detection)
        peak = enlarge(said.logits, own.shape)[own].max()
        score = self.calibration.probability(float(peak))
        if score < self.summary.threshold:
            return Opinion(score, False, None)
        best, best_fit = None, 0.0
        for candidate in said.detections:
            drawn = region(candidate)
            fit = _iou(own, drawn)
            if fit > best_fit and all(fit > _iou(region(other), drawn) for other in others):
                best, best_fit = candidate, fit
        return Opinion(score, True, best)


def combine(read_score: float, check_score: float) -> float:
    """A finding is as likely as the less convinced of the two models thinks it."""
    return min(read_score, check_score)


def portable_name(folder: Path) -> str | Path:
    """How a process in another folder, or with another install, finds the same model."""
    return folder.name if folder.parent == SHIPPED else folder.absolute()


@lru_cache(maxsize=2)
def _load(checker: Checker) -> Model:
    model = load(
        checker.model,
        device=checker.device,
        precision=checker.summary.precision,
        threads=checker.threads,
    )
    if digest(model.card.model_dump_json()) != checker.card_digest:
        raise ModelError(
            f"{model.card.name} changed during the scan, or a worker has another. "
            "Install the same on all, and run the command again."
        )
    return model


def _region(detection: Detection, field_xyxy: Box, size: int) -> Mask:
    """A detection's pixels in a square view of the field. It is never empty."""
    left, top, right, bottom = field_xyxy
    points = np.array(polygon(detection.outline, detection.box_xyxy)) + 0.5
    cells = (points - (left, top)) * size / (right - left, bottom - top)
    canvas = np.zeros((size, size), np.uint8)
    cv2.fillPoly(canvas, [cells.astype(np.int32).clip(0, size - 1)], (1,))
    return canvas.view(bool)


def _iou(a: Mask, b: Mask) -> float:
    return int(np.count_nonzero(a & b)) / int(np.count_nonzero(a | b))
