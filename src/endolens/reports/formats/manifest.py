"""A reader's decisions as a data set to train on, with rejected findings as hard negatives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from endolens.core.errors import InputError
from endolens.core.frames import NORMAL, Pixels
from endolens.datasets.manifest import write_manifest
from endolens.datasets.samples import Sample, clean_label
from endolens.reports.decisions import Decision, Decisions, Review
from endolens.reports.formats.source import frame_rate, picture_name, pictures_at, write_picture
from endolens.scanning.results import Scan

# A lesion is in view a little before the model finds it, and a reader's mark is not exact.
NEAR_S = 1.0
NEAR_FRAMES = 2  # in a sequence

_LABELLED_BY = {
    "rejected": "reader, by rejecting the model's finding",
    "accepted": "model, accepted by a reader",
    "missed": "reader, as missed by the model",
}


def write_training_set(reviews: Sequence[Review], path: Path) -> list[str]:
    """Write the frames whose truth the decisions settle, and say how many others were left out."""
    samples: list[Sample] = []
    left_out: Counter[str] = Counter()
    groups: dict[str, str] = {}  # two scans of one input show one patient
    for review in reviews:
        group = groups.setdefault(review.scan.report.source.fingerprint, review.name)
        if review.saved is None:
            continue
        truths = settle(review.saved, _margin(review.scan))
        left_out.update(truth for truth in truths.values() if isinstance(truth, str))
        settled = {frame: truth for frame, truth in truths.items() if not isinstance(truth, str)}
        for frame, picture in pictures_at(review, frozenset(settled)) if settled else ():
            sample = _write_sample(review, frame, picture, settled.pop(frame), path.parent)
            samples.append(replace(sample, group=group))
        left_out.update("its picture could not be had" for _ in settled)
    notes = [f"Left out {count} of the decided frames: {why}." for why, count in left_out.items()]
    if not samples:
        remedy = "Accept or reject findings on the review page, save, and give --decisions."
        raise InputError(" ".join(["There is no decided frame to train on.", *(notes or [remedy])]))
    write_manifest(path, samples)
    return notes


def settle(saved: Decisions, margin: int) -> dict[int, list[Decision] | str]:
    """For each decided frame, all of its lesions (none if it is normal), or why that is unknown."""
    standing = [one for one in saved.decisions if one.verdict != "rejected"]
    truths: dict[int, list[Decision] | str] = {}
    for frame in sorted({one.frame for one in saved.decisions if one.verdict != "undecided"}):
        present = [one for one in standing if one.first_frame <= frame <= one.last_frame]
        if not present:
            near = any(s.first_frame - margin <= frame <= s.last_frame + margin for s in standing)
            truths[frame] = "a lesion or an undecided finding is close by" if near else []
        elif any(one.verdict == "undecided" for one in present):
            truths[frame] = "it also holds an undecided finding"
        elif any(one.frame != frame for one in present):
            truths[frame] = "it holds a lesion that was accepted on another frame"
        elif len({clean_label(one.label) for one in present}) > 1:
            truths[frame] = "it holds lesions of different classes"
        elif saved.task == "segmentation" and not all(one.outline for one in present):
            truths[frame] = "a missed lesion was not traced, and this model learns from outlines"
        else:
            truths[frame] = present
    return truths


def _margin(scan: Scan) -> int:
    """The frames on each side of a lesion that are not called normal."""
    if scan.report.source.kind == "stills":
        return 0
    return max(NEAR_FRAMES, round(NEAR_S * (frame_rate(scan) or 0)))


def _write_sample(
    review: Review, frame: int, picture: Pixels, lesions: Sequence[Decision], folder: Path
) -> Sample:
    name = picture_name(review, frame)
    write_picture(folder / "images" / name, picture)
    mask = None
    # A mask or a list of boxes that lacked one of the frame's lesions would call it normal.
    if lesions and all(one.outline for one in lesions):
        pixels = np.zeros(picture.shape[:2], np.uint8)
        for one in lesions:
            cv2.fillPoly(pixels, [np.array(one.outline, np.int32)], 255)
        write_picture(mask := folder / "masks" / name, pixels)
    boxes = tuple(one.box_xyxy for one in lesions if one.box_xyxy)
    verdicts = sorted({one.verdict for one in lesions}) or ["rejected"]
    return Sample(
        image=folder / "images" / name,
        mask=mask,
        label=clean_label(lesions[0].label) if lesions else NORMAL,
        boxes=boxes if len(boxes) == len(lesions) else (),
        source="review",
        extra={"frame": str(frame), "labelled_by": "; ".join(_LABELLED_BY[v] for v in verdicts)},
    )
