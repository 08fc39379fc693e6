"""Unlabelled frames from a hospital's raw video."""

import json
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from endolens.core.errors import DatasetError
from endolens.core.files import write_text
from endolens.core.frames import Unreadable
from endolens.core.progress import Progress
from endolens.datasets.samples import Sample
from endolens.media.images import write_image
from endolens.media.quality import assess
from endolens.media.study import Study, find_studies, open_study
from endolens.runtime.model import preprocess

_FRAMES_A_SECOND = 25  # assumed of a study that has no times


def sample_footage(paths: Sequence[Path], folder: Path, progress: Progress) -> list[Sample]:
    """One assessable frame from each second of each study, whose name stands for its patient.

    A study whose frames are already in `folder`, from a run that was stopped, is not read again.
    """
    samples: list[Sample] = []
    for path in (each for given in paths for each in find_studies(given)):
        study = open_study(path)
        listing = folder / study.fingerprint / f"{path.stem}-{len(samples)}.json"
        if not listing.exists():
            images = (listing.with_name(f"{path.stem}-{n}.jpg") for n in count(len(samples)))
            write_text(listing, json.dumps(list(_write_frames(study, images, progress))))
        if not (names := json.loads(listing.read_bytes())):
            raise DatasetError(f"{path} has no frame that is clear enough to learn from.")
        samples += [
            Sample(listing.with_name(name), group=path.stem, source="footage", split="train")
            for name in names
        ]
    return samples


def _write_frames(study: Study, images: Iterator[Path], progress: Progress) -> Iterator[str]:
    """The name of each image, once it is written."""
    taken = set()
    for frame in study.frames():
        progress(f"Taking frames from {study.name}", frame.index + 1, study.frame_count)
        second = frame.index // _FRAMES_A_SECOND if frame.time_s is None else int(frame.time_s)
        if second in taken or isinstance(frame, Unreadable) or assess(preprocess(frame, 256)):
            continue
        taken.add(second)
        write_image(image := next(images), frame.picture.rgb())
        yield image.name
