"""What is measured on one predicted mask."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from endolens.core.frames import Mask
from endolens.evaluation.overlap import overlap
from endolens.evaluation.pranet import around
from endolens.evaluation.results import Row

SMALL = 0.02
"""A small lesion covers less than this share of the frame."""
LARGE = 0.10
FOUND_IOU = 0.25
_SPECK = 0.0003  # of the frame: a stray dot beside an annotation is no lesion of its own

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def mask_scores(predicted: Mask, truth: Mask) -> Row:
    """The scores of an image whose truth is not empty."""
    counts = overlap(predicted, truth)
    near = around((predicted | truth).view(np.uint8), 0)
    areas, found = _lesions_found(predicted[near], truth[near], _SPECK * truth.size)
    small = areas < SMALL * truth.size
    return {
        "lesion_share": (counts.hit + counts.missed) / truth.size,
        "dice": counts.dice,
        "iou": counts.iou,
        "miou": counts.miou,
        "precision": counts.precision,
        "recall": counts.recall,
        "f2": counts.f2,
        "hd95": hd95(predicted[near], truth[near]),
        "small_polyps": small.sum(),
        "small_polyps_found": found[small].sum(),
        "other_polyps": (~small).sum(),
        "other_polyps_found": found[~small].sum(),
    }


def hd95(predicted: Mask, truth: Mask) -> float:
    """The larger of the two outlines' 95th-percentile distances to each other, in pixels."""
    a, b = _outline(predicted), _outline(truth)
    if not (len(a) and len(b)):
        return math.nan
    distances = (KDTree(to, 32, balanced_tree=False).query(of)[0] for of, to in ((a, b), (b, a)))
    return float(max(np.percentile(distance, 95) for distance in distances))


def _outline(mask: Mask) -> NDArray[np.int32]:
    pixels = mask.view(np.uint8)
    core = cv2.erode(pixels, _CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    points = cv2.findNonZero(pixels - core)
    return np.array([] if points is None else points, np.int32).reshape(-1, 2)


def _lesions_found(predicted: Mask, truth: Mask, speck: float) -> tuple[NDArray[np.intp], Mask]:
    """The area of each separate lesion, and whether the regions that touch it fit it."""
    lesions = cv2.connectedComponents(truth.view(np.uint8))[1][truth]
    count, regions = cv2.connectedComponents(predicted.view(np.uint8))
    # A region is charged only for the healthy pixels that it takes, not for another lesion's.
    spill = np.bincount(regions[predicted & ~truth], minlength=count)
    areas, over = np.bincount(lesions), regions[truth]
    real = np.flatnonzero(areas >= min(speck, areas.max()))
    found = np.zeros(len(real), bool)
    for index, lesion in enumerate(real):
        covered = np.bincount(over[lesions == lesion], minlength=count)[1:]
        found[index] = covered.sum() >= FOUND_IOU * (areas[lesion] + spill[1:][covered > 0].sum())
    return areas[real], found
