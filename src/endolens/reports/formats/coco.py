"""Findings as a COCO data set: each one's best frame, with its box and outline."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from endolens.core.files import write_text
from endolens.core.findings import Finding, polygon
from endolens.core.frames import NORMAL, Box, Size
from endolens.reports.decisions import Decision, Review
from endolens.reports.formats.source import picture_name, pictures_at, write_picture
from endolens.scanning.results import read_frames


def write_coco(reviews: Sequence[Review], path: Path) -> None:
    """Rejected findings are left out. Frames that are not files already are written as PNG."""
    classes = (name for review in reviews for name in review.scan.report.model.classes)
    categories = list(dict.fromkeys(name for name in classes if name != NORMAL))
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for review in reviews:
        boxed = [entry for entry in review.standing() if entry[0].box_xyxy]
        ids, prefix = {}, f"{review.name}/" if len(reviews) > 1 else ""
        for frame, (name, (height, width)) in _images(review, boxed, path, prefix).items():
            ids[frame] = len(images) + 1
            place = {"file_name": name, "study": review.name, "frame": frame}
            images.append({"id": ids[frame], "width": width, "height": height, **place})
        for decision, finding in boxed:
            if decision.frame not in ids or not decision.box_xyxy:
                continue
            if decision.label not in categories:
                categories.append(decision.label)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": ids[decision.frame],
                    "category_id": categories.index(decision.label) + 1,
                    "score": finding.score if finding else 1.0,
                    "attributes": _attributes(decision, finding),
                    **_shape(decision, decision.box_xyxy),
                }
            )
    content = {
        "info": {
            "description": "Model-labelled findings from endolens",
            "studies": [_study(review) for review in reviews],
        },
        "licenses": [],
        "categories": [{"id": n, "name": name} for n, name in enumerate(categories, 1)],
        "images": images,
        "annotations": annotations,
    }
    write_text(path, json.dumps(content) + "\n")


def _study(review: Review) -> dict[str, Any]:
    report = review.scan.report
    coverage = report.coverage.model_dump(exclude={"gaps"})
    models = {"model": report.model.name, "checker": report.checker and report.checker.name}
    return {"name": review.name, "status": report.status, **models, **coverage}


def _attributes(decision: Decision, finding: Finding | None) -> dict[str, Any]:
    said = decision.model_dump(include={"id", "verdict", "note"})
    if finding and finding.check:
        said |= finding.check.model_dump(include={"read_score", "check_score", "doubted"})
    return said


def _images(
    review: Review, entries: Sequence[tuple[Decision, Finding | None]], path: Path, prefix: str
) -> dict[int, tuple[str, Size]]:
    """The file name and size of each frame. `prefix` keeps equal names in two folders apart."""
    frames = {decision.frame for decision, _ in entries}
    names = {row.frame: row.name for row in read_frames(review.scan.folder) if row.frame in frames}
    sizes = {found.best_frame: found.size_hw for _, found in entries if found and found.name}
    images = {frame: (prefix + names[frame], size) for frame, size in sizes.items()}
    if unknown := frames - images.keys():
        for frame, picture in pictures_at(review, unknown):
            name = prefix + names[frame]
            if not names[frame]:
                name = f"images/{picture_name(review, frame)}"
                write_picture(path.parent / name, picture)
            images[frame] = name, (picture.shape[0], picture.shape[1])
    return dict(sorted(images.items()))


def _shape(decision: Decision, box_xyxy: Box) -> dict[str, Any]:
    left, top, right, bottom = box_xyxy
    points = np.array(polygon(decision.outline, box_xyxy), np.int32)
    return {
        "bbox": [left, top, right - left, bottom - top],
        "area": cv2.contourArea(points),
        "segmentation": [points.ravel().tolist()],
        "iscrowd": 0,
    }
