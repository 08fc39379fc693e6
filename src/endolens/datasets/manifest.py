"""Writing the manifest: a table with a row for each image."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from endolens.core.tables import write_csv
from endolens.datasets.drawings import Drawing
from endolens.datasets.samples import Sample
from endolens.media.images import write_image

DRAWN_MASKS = "drawn-masks"


def write_manifest(path: Path, samples: Sequence[Sample]) -> None:
    """Write a manifest with paths relative to it. Drawn masks become PNG files beside it."""
    folder = path.parent.resolve()
    extras = list(dict.fromkeys(name for sample in samples for name in sample.extra))
    rows = [
        (
            _relative(sample.image, folder),
            _relative(_mask_file(sample, folder), folder),
            sample.label,
            json.dumps(sample.boxes, separators=(",", ":")) if sample.boxes else None,
            sample.group,
            sample.source,
            sample.split,
            *map(sample.extra.get, extras),
        )
        for sample in samples
    ]
    write_csv(path, ["image", "mask", "label", "boxes", "group", "source", "split", *extras], rows)


def _mask_file(sample: Sample, folder: Path) -> Path | None:
    if not isinstance(sample.mask, Drawing):
        return sample.mask
    # Named by content, so that folds share one file and no other manifest's mask is replaced.
    path = folder / DRAWN_MASKS / f"{sample.image.stem}-{sample.mask.digest[:12]}.png"
    if not path.exists():
        write_image(path, sample.mask.render().astype(np.uint8) * np.uint8(255))
    return path


def _relative(path: Path | None, folder: Path) -> str | None:
    if path is None:
        return None
    if path.absolute().drive != folder.drive:
        return path.absolute().as_posix()
    return Path(os.path.relpath(path, folder)).as_posix()
