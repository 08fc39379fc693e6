"""Unlabelled frames from a hospital's raw video."""

from collections.abc import Sequence
from pathlib import Path

from endolens.core.errors import DatasetError
from endolens.core.frames import Unreadable
from endolens.core.progress import Progress
from endolens.datasets.samples import Sample
from endolens.media.images import write_image
from endolens.media.quality import assess
from endolens.media.study import find_studies, open_study
from endolens.runtime.model import preprocess

_FRAMES_A_SECOND = 25  # assumed of a study that has no times


def sample_footage(paths: Sequence[Path], folder: Path, progress: Progress) -> list[Sample]:
    """One assessable frame from each second of each study, whose name stands for its patient."""
    samples: list[Sample] = []
    for path in (each for given in paths for each in find_studies(given)):
        study, taken = open_study(path), set()
        for frame in study.frames():
            progress(f"Taking frames from {study.name}", frame.index + 1, study.frame_count)
            second = frame.index // _FRAMES_A_SECOND if frame.time_s is None else int(frame.time_s)
            if second in taken or isinstance(frame, Unreadable) or assess(preprocess(frame, 256)):
                continue
            taken.add(second)
            image = folder / f"{path.stem}-{len(samples)}.jpg"
            write_image(image, frame.picture.rgb())
            samples.append(Sample(image, group=path.stem, source="footage", split="train"))
        if not taken:
            raise DatasetError(f"{path} has no frame that is clear enough to learn from.")
    return samples
