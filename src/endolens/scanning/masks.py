"""The mask of every frame, for `--masks`."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from endolens.core.frames import Mask, Size
from endolens.core.predictions import Prediction
from endolens.scanning.results import FrameRow

MASKS = "masks"
_SUFFIX = re.compile(r"\.[a-zA-Z][^./]*$")  # the `.7` of a DICOM identifier is none


def stage_mask(work: Path, index: int, prediction: Prediction) -> None:
    """Write a mask under its frame's number. It gets its name when the scan is published."""
    png = _encode(prediction.mask()) if prediction.flagged else _empty(prediction.size_hw)
    (work / f"{index}.png").write_bytes(png)


def mask_names(rows: Iterable[FrameRow]) -> dict[str, str]:
    """Each mask's name in the scan's folder, with its staged name. Subfolders are mirrored."""
    names, taken = {}, set()
    for row in rows:
        if row.state != "unreadable":
            stem = _SUFFIX.sub("", row.name) or str(row.frame)
            if stem.casefold() in taken:  # `a.png` beside `a.jpg`, or `A.jpg` on a Mac
                stem = row.name
            while stem.casefold() in taken:
                stem = f"{stem}-{row.frame}"
            taken.add(stem.casefold())
            names[f"{MASKS}/{stem}.png"] = f"{row.frame}.png"
    return names


@lru_cache(maxsize=4)
def _empty(size_hw: Size) -> bytes:
    return _encode(np.zeros(size_hw, np.bool_))


def _encode(mask: Mask) -> bytes:
    return cv2.imencode(".png", mask.view(np.uint8) * np.uint8(255))[1].tobytes()
