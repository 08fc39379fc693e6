"""Scanning one study: its frames go through the model and into a recorder."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from endolens.core.errors import InputError, ModelError
from endolens.core.findings import Source
from endolens.core.progress import Progress, silent
from endolens.media.study import Study
from endolens.runtime.model import Model, load
from endolens.scanning.checker import Checker
from endolens.scanning.recorder import Recorder, as_text
from endolens.scanning.results import Scan

CHECKPOINT_S = 1.0

Arrangement = Literal["stills", "sequence"]


@dataclass(frozen=True)
class Options:
    """What a user may choose about a scan, besides the model."""

    masks: bool = False
    top: int | None = None
    treat_as: Arrangement | None = None
    synthetic: bool = False
    checker: Checker | None = None

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 1:
            raise InputError(f"The number of findings to list must be at least 1, not {self.top}.")
        if self.treat_as not in (None, "stills", "sequence"):
            raise InputError(f"Frames are either 'stills' or a 'sequence', not {self.treat_as!r}.")


def load_scanner(
    model: str | Path,
    *,
    device: str = "cpu",
    precision: str = "auto",
    sensitivity: float | None = None,
    threads: int | None = None,
) -> Model:
    """Load a model, unless it would flag every frame."""
    loaded = load(
        model, device=device, precision=precision, sensitivity=sensitivity, threads=threads
    )
    if not loaded.card.knows_normal:
        raise ModelError(
            f"{loaded.card.name} never saw a normal frame, so it cannot tell one from a lesion. "
            "Train it again with frames labelled 'normal'."
        )
    return loaded


def describe(study: Study, model: Model, options: Options) -> Source:
    """A folder is separate stills to a segmenter and one sequence to a classifier."""
    kind: Literal["video", "sequence", "stills"]
    if study.kind == "image" or options.treat_as == "stills":
        kind = "stills"
    elif study.kind == "video":
        kind = "video"
    else:
        kind = options.treat_as or ("stills" if model.card.task == "segmentation" else "sequence")
    return Source(
        name=as_text(study.name),
        kind=kind,
        fingerprint=study.fingerprint,
        duration_s=study.duration_s,
        synthetic=options.synthetic,
    )


def scan_study(
    study: Study,
    source: Source,
    folder: Path,
    model: Model,
    options: Options,
    progress: Progress = silent,
) -> Scan:
    """Scan every frame, starting from the folder's checkpoint if it has one for this scan."""
    with Recorder(
        folder, source, model, checker=options.checker, top=options.top, masks=options.masks
    ) as recorder:
        frames = study.frames(start=recorder.next_frame, ordered=source.kind != "stills")
        total, saved_at = study.frame_count, time.monotonic()
        for frame, prediction in model.stream(frames):
            recorder.add(frame, prediction)
            if time.monotonic() - saved_at >= CHECKPOINT_S:
                recorder.checkpoint()
                saved_at = time.monotonic()
            progress(folder.name, recorder.next_frame, total and max(total, recorder.next_frame))
        return recorder.finish()
