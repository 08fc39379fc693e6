"""Evaluating another tool's saved masks or probability maps."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.errors import DatasetError, InputError, MediaError
from endolens.core.frames import NORMAL, Map
from endolens.core.progress import Progress, silent
from endolens.datasets.samples import Sample, stored_mask
from endolens.evaluation import rows
from endolens.evaluation.ledger import Evaluation, Ledger
from endolens.evaluation.matching import MAP_SUFFIXES, match
from endolens.evaluation.pranet import Grey
from endolens.media.images import open_image
from endolens.media.masks import read_mask
from endolens.media.pictures import resize

_BATCH = 256  # maps that wait for a thread at once


def find_maps(folder: Path) -> list[Path]:
    """The saved maps under a folder, or only those in `masks` folders if it has any."""
    inside = [path.relative_to(folder) for path in sorted(folder.rglob("*"))]
    maps = [
        path
        for path in inside
        if path.suffix.lower() in MAP_SUFFIXES and not any(p.startswith(".") for p in path.parts)
    ]
    return [folder / path for path in [p for p in maps if "masks" in p.parts] or maps]


def evaluate_masks(
    folder: Path,
    samples: Sequence[Sample],
    *,
    threshold: float = 0.5,
    protocol: rows.Protocol | None = None,
    by: Sequence[str] = (),
    progress: Progress = silent,
) -> Evaluation:
    """Score the maps in a folder, each cut at the threshold, at its true mask's resolution."""
    ledger = Ledger(samples, by)
    paired = _pair(ledger, folder)
    reader = _MapReader([file for file in paired.values() if file])
    resized = set()

    def score(index: int) -> rows.Scored | None:
        sample, file = samples[index], paired[index]
        try:
            truth = None if sample.label == NORMAL else stored_mask(sample)
            lesion = rows.has_lesion(sample, truth)
        except (MediaError, DatasetError) as error:
            ledger.left_out[index] = str(error)
            return None
        try:
            if file is None:
                raise MediaError("No file has its stem.")
            chances: NDArray[Any] = reader.read(file)
        except MediaError as error:
            ledger.missing[index] = str(error)
            size_hw = (1, 1) if truth is None else truth.shape
            chances = np.full(size_hw, 0 if lesion else 255, np.uint8)
        if truth is not None and chances.shape != truth.shape:
            resized.add(index)
            chances = resize(chances, truth.shape)
        white = 255 if chances.dtype == np.uint8 else 1
        predicted = chances >= (np.uint8(np.ceil(threshold * 255)) if white == 255 else threshold)
        scored = rows.score_mask(predicted, lambda: chances, truth, protocol)
        row = {"lesion": lesion, "score": chances.max() / white, "flagged": predicted.any()}
        return replace(scored, row=row | scored.row)

    indices = list(paired)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        batches = (
            pool.map(score, indices[at : at + _BATCH]) for at in range(0, len(indices), _BATCH)
        )
        for done, scored in enumerate(chain.from_iterable(batches)):
            if scored:
                ledger.enter(indices[done], scored)
            progress("Scoring", done + 1, len(indices))
    notes = [f"Predictions resized to their mask's size: {len(resized):,}."] if resized else []
    return ledger.close({}, notes, task="segmentation", name=folder.name, threshold=threshold)


def _pair(ledger: Ledger, folder: Path) -> dict[int, Path | None]:
    """For each sample to score, its map, if it has one."""
    if not (files := find_maps(folder)):
        raise InputError(f"{folder} holds no masks, nor one table of scores. Name the file.")
    places = match(ledger, [file.relative_to(folder.parent) for file in files])
    return {index: None if place is None else files[place] for index, place in places.items()}


class _MapReader:
    """Reads a map as levels from 0 to 255, or as probabilities if it is finer than that."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files

    def read(self, path: Path) -> Map | Grey:
        values = _values(path)
        peak = values.max()
        if not (values.min() >= 0 and peak <= (1 if values.dtype.kind == "f" else 65535)):
            raise MediaError(
                f"{path} has values from {values.min():g} to {peak:g}. "
                "Save probabilities from 0 to 1, not logits."
            )
        if values.dtype.kind == "f":
            return values.astype(np.float32)
        # A peak of 1 is a 0/1 mask, unless the tool saves soft maps and this one is very faint.
        if peak == 1 and not self._survey[0]:
            return np.asarray(values * 255, np.uint8)
        if values.dtype == np.uint8 or (peak <= 255 and not all(self._survey)):
            return values.astype(np.uint8, copy=False)
        return np.asarray(values / 65535, np.float32)

    @cached_property
    def _survey(self) -> tuple[bool, bool]:
        """Whether any lossless file holds a soft map, and whether any needs 16 bits."""
        soft = deep = False
        for path in self._files:
            with suppress(MediaError):
                if path.suffix.lower() not in (".jpg", ".jpeg"):
                    values = _values(path)
                    soft |= bool(((values > 0) & (values < values.max())).any())
                    deep |= bool(values.max() > 255)
        return soft, deep


def _values(path: Path) -> NDArray[Any]:
    """A file's one plane of values. A mask that is painted in colour becomes 0 and 255."""
    if path.suffix.lower() == ".npy":
        try:
            values = np.load(path).squeeze()
        except (ValueError, OSError, EOFError, AttributeError) as error:
            raise MediaError(f"{path} is not a readable array.") from error
        if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
            raise MediaError(f"{path} has the shape {values.shape}. Save one plane of numbers.")
    else:
        image = open_image(path)
        if image.mode in ("1", "L", "F") or image.mode.startswith("I"):
            values = np.asarray(image)
        else:
            *colour, alpha = cv2.split(np.asarray(image.convert("RGBA")))
            grey = alpha.min() == 255 and all(np.array_equal(colour[0], c) for c in colour[1:])
            values = colour[0] if grey else read_mask(path)
    if values.dtype == bool or (values.dtype.kind == "f" and np.isin(values, (0, 255)).all()):
        return np.where(values, np.uint8(255), np.uint8(0))
    return np.asarray(values)
