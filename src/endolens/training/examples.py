"""Samples as a network takes them: cropped, resized once, and kept in a file."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.errors import DatasetError
from endolens.core.files import replacing
from endolens.core.frames import NORMAL, Box, Frame, Pixels, Size, box_area
from endolens.core.progress import Progress
from endolens.datasets.samples import Sample, load_image, load_mask
from endolens.media.pictures import resize, still
from endolens.runtime.card import Card, Task
from endolens.runtime.model import preprocess

Plane = NDArray[np.uint8]
LARGEST, OTHER = 255, 128


class Example(NamedTuple):
    """A view and its truth, which goes through every change of geometry with it.

    A segmenter's truth is the mask, from 0 to 255. A classifier's holds the ellipse inside each
    box, since an ellipse can be turned without growing: `LARGEST` for one, `OTHER` for the rest.
    """

    view: Pixels
    truth: Plane


class Examples:
    """Examples mapped from a file, so that a data set need not fit in memory."""

    def __init__(self, path: Path, samples: Sequence[Sample], card: Card) -> None:
        self.path = path
        self.classes = classes = card.classes
        masked = card.task == "segmentation"
        self.labels = [classes.index(s.label) if s.label in classes else -1 for s in samples]
        self.normal = [
            sample.label == NORMAL if sample.label else masked and not self[row].truth.any()
            for row, sample in enumerate(samples)
        ]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> Example:
        planes = self._rows[row]
        return Example(planes[:3].reshape(*planes.shape[1:], 3).copy(), planes[3].copy())

    @cached_property
    def _rows(self) -> Plane:
        return np.asarray(np.load(self.path, mmap_mode="r"))

    def __getstate__(self) -> dict[str, object]:
        """A worker process is sent the path and not the pixels."""
        return {name: value for name, value in vars(self).items() if name != "_rows"}


def write_examples(
    path: Path, samples: Sequence[Sample], task: Task, size: int, progress: Progress
) -> None:
    with replacing(path) as partial, ThreadPoolExecutor() as pool:
        rows = np.lib.format.open_memmap(partial, "w+", np.uint8, (len(samples), 4, size, size))
        for row, example in enumerate(pool.map(lambda s: read_example(s, task, size), samples)):
            rows[row, :3] = example.view.reshape(3, size, size)
            rows[row, 3] = example.truth
            progress("Reading the frames", row + 1, len(samples))
        rows.flush()
        del rows


def read_example(sample: Sample, task: Task, size: int) -> Example:
    frame = still(load_image(sample))
    return example_of(frame, read_truth(sample, frame, task), task, size)


def read_truth(sample: Sample, frame: Frame, task: Task) -> Plane:
    """The truth over the whole frame."""
    size_hw = frame.picture.size_hw
    return _mask(sample, size_hw) if task == "segmentation" else ellipses(sample.boxes, size_hw)


def example_of(frame: Frame, truth: Plane, task: Task, size: int) -> Example:
    left, top, right, bottom = frame.field_xyxy
    truth = truth[top:bottom, left:right]
    if task == "segmentation":
        return Example(preprocess(frame, size), resize(truth, (size, size)))
    truth = np.asarray(cv2.resize(truth, (size, size), interpolation=cv2.INTER_NEAREST_EXACT))
    return Example(preprocess(frame, size), truth)


def _mask(sample: Sample, size_hw: Size) -> Plane:
    mask = load_mask(sample, size_hw)
    if mask is None:
        raise DatasetError(f"{sample.image} has no mask. Add one, or label the image 'normal'.")
    return mask.astype(np.uint8) * np.uint8(255)


def ellipses(boxes: Sequence[Box], size_hw: Size) -> Plane:
    plane = np.zeros(size_hw, np.uint8)
    for rank, (left, top, right, bottom) in enumerate(sorted(boxes, key=box_area), 1):
        centre = ((left + right - 1) / 2, (top + bottom - 1) / 2)
        shape = (centre, (right - left - 1, bottom - top - 1), 0)
        cv2.ellipse(plane, shape, (LARGEST if rank == len(boxes) else OTHER,), cv2.FILLED)
    return plane


def box_cxcywh(truth: Plane) -> NDArray[np.float32]:
    """The largest box in a classifier's truth, as shares of its side. All 0 if there is none."""
    x, y, width, height = cv2.boundingRect((truth == LARGEST).view(np.uint8))
    return np.divide([x + width / 2, y + height / 2, width, height], len(truth), dtype=np.float32)
