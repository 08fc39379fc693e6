"""Mild changes to a picture, and what they do to a model's answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.frames import Box, Mask, Pixels
from endolens.evaluation.bootstrap import Metric, codes, difference, estimate, mean
from endolens.evaluation.catalogue import patients_of
from endolens.evaluation.decisions import Decisions
from endolens.evaluation.paired import holm, mcnemar
from endolens.evaluation.results import Columns, Robustness

Edit = Callable[[Pixels], NDArray[Any]]


@dataclass(frozen=True)
class Change:
    edit: Edit
    moves: bool = False  # the truth must move with the picture
    whole: bool = False  # it turns the whole frame; other changes leave the borders alone

    def picture(self, pixels: Pixels, field_xyxy: Box) -> Pixels:
        if self.whole:
            return np.ascontiguousarray(self.edit(pixels))
        left, top, right, bottom = field_xyxy
        changed = pixels.copy()
        changed[top:bottom, left:right] = self.edit(pixels[top:bottom, left:right])
        return changed

    def mask(self, mask: Mask, field_xyxy: Box) -> Mask:
        return self.picture(mask * np.uint8(255), field_xyxy) > 127 if self.moves else mask


def _tone(gain: float, *, about_mean: bool) -> Change:
    def edit(rgb: Pixels) -> NDArray[Any]:
        pivot = np.mean(cv2.mean(rgb)[:3]) if about_mean else 0
        table = np.clip((np.arange(256) - pivot) * gain + pivot, 0, 255)
        return cv2.LUT(rgb, table.round().astype(np.uint8))

    return Change(edit)


def _warp(degrees: float, scale: float) -> Change:
    def edit(pixels: Pixels) -> NDArray[Any]:
        height, width = pixels.shape[:2]
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, scale)
        return cv2.warpAffine(pixels, matrix, (width, height))

    return Change(edit, moves=True)


def _jpeg(rgb: Pixels) -> NDArray[Any]:
    packed = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))[..., ::-1]


CHANGES = {
    "darker": _tone(0.85, about_mean=False),
    "brighter": _tone(1.15, about_mean=False),
    "less_contrast": _tone(0.85, about_mean=True),
    "more_contrast": _tone(1.15, about_mean=True),
    "flip_horizontal": Change(np.fliplr, moves=True, whole=True),
    "flip_vertical": Change(np.flipud, moves=True, whole=True),
    "rotate_90": Change(np.rot90, moves=True, whole=True),
    "rotate_10": _warp(10, 1),
    "zoom": _warp(0, 1.1),
    "blur": Change(lambda rgb: cv2.GaussianBlur(rgb, (0, 0), min(rgb.shape[:2]) / 300)),
    "jpeg": Change(_jpeg),
}


def measure_changes(before: Columns, changed: Mapping[str, Columns]) -> dict[str, Robustness]:
    """Compare each table of changed pictures with the table of the originals, row by row."""
    results = [_measure(before, before | after) for after in changed.values()]
    corrected = holm([result.mcnemar_p for result in results])
    return {
        name: result.model_copy(update={"mcnemar_p_holm": p})
        for name, result, p in zip(changed, results, corrected, strict=True)
    }


def _measure(before: Columns, after: Columns) -> Robustness:
    truth, said = ("label", "predicted") if "label" in before else ("lesion", "flagged")
    lesion, patient = before["lesion"] == 1, patients_of(before)

    def figures(columns: Columns) -> dict[str, Metric]:
        return {
            "sensitivity_points": mean(columns["flagged"], lesion),
            "specificity_points": mean(1 - columns["flagged"], ~lesion),
            "accuracy_points": mean(columns[said] == columns[truth]),
            "dice_points": mean(columns.get("dice", np.full(len(lesion), np.nan))),
        }

    old, new = figures(before), figures(after)
    metrics = {name: difference(new[name], old[name], scale=100) for name in old}
    answers = codes(np.concatenate([before[said], after[said]])).reshape(2, -1)
    metrics["kappa"] = Decisions(answers[0], answers[1], int(answers.max()) + 1).kappa()
    gains = 1.0 * (after[said] == before[truth]) - (before[said] == before[truth])
    return Robustness.model_validate(
        {**estimate(metrics, patient), "mcnemar_p": mcnemar(gains, patient)}
    )
