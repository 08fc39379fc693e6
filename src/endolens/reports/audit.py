"""The page and the record that `check` writes."""

import json
import os
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from endolens.core.errors import InputError
from endolens.core.files import replacing
from endolens.datasets.audit import Audit, count_patients
from endolens.datasets.dataset import Problem
from endolens.datasets.samples import Sample, fit_mask, load_image, stored_mask
from endolens.evaluation.agreement import Agreement
from endolens.reports.audit_tables import agreement_table, audit_tables
from endolens.reports.overlays import BLUE, GREEN, overlay
from endolens.reports.pages import write_page

PAGE, RECORD = "check.html", "check.json"
FORMAT = 1
_PICTURED = 8  # of each kind of problem
_LISTED = 500
_EXAMPLES = 24
_SIDE = 240


def write_audit(audit: Audit, agreement: Agreement | None, out: Path) -> Path:
    """Write the page, which shows examples, and the record, which lists everything."""
    samples, tables = audit.dataset.samples, audit_tables(audit)
    readable = {s.image: s for s, ok in zip(samples, audit.readable, strict=True) if ok}
    picture = cache(lambda image: _picture(readable[image]) if image in readable else None)
    examples = random.Random(0).sample(list(readable.values()), min(_EXAMPLES, len(readable)))
    disputed = [i for i in agreement.images[:_EXAMPLES] if i.score < 1] if agreement else []
    write_page(
        out / PAGE,
        "audit.html",
        audit=audit,
        patients=count_patients(samples),
        tables=tables,
        examples=sorted(examples, key=lambda sample: (sample.label or "", sample.source)),
        agreement=agreement and agreement_table(agreement),
        disputed=[(image, _picture(image.first, image.second)) for image in disputed],
        picture=picture,
        short=shortener(audit),
        pictured=_PICTURED,
        listed=_LISTED,
        record=RECORD,
    )
    record = {
        "format": FORMAT,
        "data": {str(path): form for path, form in audit.dataset.forms.items()},
        "images": len(samples),
        "errors": len(audit.errors),
        **{
            name: [dict(zip(map(str.lower, table.header), row, strict=True)) for row in table.rows]
            for name, table in tables.items()
        },
        "agreement": agreement
        and {name: {"value": value, "n": n} for name, (value, n) in agreement.figures.items()},
        "problems": audit.problems,
    }
    # Piece by piece, since there can be a problem for every image.
    with replacing(out / RECORD) as path, path.open("w", encoding="utf-8", newline="") as file:
        json.dump(record, file, indent=1, default=_entry)
    return out / PAGE


def shortener(audit: Audit) -> Callable[[object], str]:
    """A function that drops, from the paths in a text, the folder that holds all the data."""
    folders = [path if path.is_dir() else path.parent for path in audit.dataset.forms]
    try:
        common = Path(os.path.commonpath(folders))
    except ValueError:  # on different drives
        return str
    return str if common == common.parent else lambda x: str(x).replace(f"{common}{os.sep}", "")


def _entry(problem: Problem) -> dict[str, object]:
    return {
        "kind": problem.kind,
        "error": problem.error,
        "message": problem.message,
        "images": [*map(str, problem.images)],
    }


def _picture(sample: Sample, second: Sample | None = None) -> str | None:
    try:
        rgb = load_image(sample)
    except InputError:
        return None
    readings = [(sample, GREEN), *([(second, BLUE)] if second else [])]
    return overlay(rgb, [(_outlines(s, rgb.shape[:2]), colour) for s, colour in readings], _SIDE)


def _outlines(sample: Sample, size_hw: tuple[int, int]) -> Sequence[cv2.typing.MatLike]:
    with suppress(InputError):  # such a mask is reported in words
        if (mask := stored_mask(sample)) is not None:
            pixels = fit_mask(sample, mask, size_hw).astype(np.uint8)
            return cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [np.array([(l, t), (r, t), (r, b), (l, b)]) for l, t, r, b in sample.boxes]  # noqa: E741
