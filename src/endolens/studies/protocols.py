"""A study's data sets, each split once, so that all its runs train and are scored alike."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from endolens.core.errors import DatasetError
from endolens.core.progress import Progress, silent
from endolens.datasets.leaks import refuse_leaks
from endolens.datasets.load import load_dataset
from endolens.datasets.samples import SPLITS, Sample, fingerprint
from endolens.datasets.splits import split_samples
from endolens.studies.definition import Study, slug

ScoreOn = Literal["test", "val"]


@dataclass(frozen=True)
class Data:
    name: str  # also its folder's
    samples: list[Sample]  # the rows marked `test` are the ones to score
    key: str  # changes with any row, or with their order
    score_on: ScoreOn

    @property
    def note(self) -> str:
        counts = Counter(sample.split for sample in self.samples)
        train, val, test = (f"{counts[split]:,}" for split in SPLITS)
        kind = "test images" if self.score_on == "test" else "validation images (no test image)"
        return f"Trained on {train} images, validated on {val}, and scored on {test} {kind}."


def prepare_data(
    study: Study,
    paths: Sequence[Path],
    *,
    score_on: ScoreOn,
    rename: Mapping[str, str] | None,
    allow_leaks: str | None,
    progress: Progress,
    tell: Callable[[str], object],
) -> list[Data]:
    paths = list(dict.fromkeys(path.resolve() for path in paths))
    if not paths:
        raise DatasetError("No data was given. Name a manifest, an annotation file or a folder.")
    prepared: dict[str, Data] = {}
    for group in [paths] if study.join_data else [[path] for path in paths]:
        name = slug(group[0].stem) if len(group) == 1 else "data"
        while name in prepared:
            name += "-2"
        dataset = load_dataset(group, rename)
        for note in dataset.notes:
            tell(note)
        samples = assign_splits(dataset.samples, study, score_on, progress)
        if not allow_leaks:
            refuse_leaks(samples, progress=progress)
        layout = [(s.image.name, s.split, s.group, s.source) for s in samples]
        key = hashlib.sha256(f"{fingerprint(samples)}{layout}".encode()).hexdigest()
        prepared[name] = Data(name, samples, key, score_on)
    return list(prepared.values())


def assign_splits(
    samples: Sequence[Sample], study: Study, score_on: ScoreOn, progress: Progress = silent
) -> list[Sample]:
    """Split by the study's protocol. To score on `val` is to repeat that without the test rows."""
    sources = {sample.source for sample in samples}
    training = set(study.train_sources) or sources
    rows = [sample for sample in samples if sample.source in training]
    if not rows:
        raise DatasetError(
            f"This study trains on the sources {', '.join(study.train_sources)}, but the data has "
            f"only {', '.join(sorted(sources))}. Add them, or name them in a 'source' column."
        )
    if study.split == "anew":
        rows = [replace(sample, split=None) for sample in rows]
    if study.split == "given" and not any(sample.split == "test" for sample in rows):
        raise DatasetError(
            "This study keeps a published split, but no row of its training sources is marked "
            "'test'. Give a manifest with a 'split' column."
        )
    rows = _completed(rows, study, progress)
    if score_on == "test":
        return rows + [replace(s, split="test") for s in samples if s.source not in training]
    train = [sample for sample in rows if sample.split == "train"]
    scored = [replace(sample, split="test") for sample in rows if sample.split == "val"]
    return _completed(train + scored, study, progress)


def _completed(rows: list[Sample], study: Study, progress: Progress) -> list[Sample]:
    """The rows, with each split that they lack taken out of the training rows."""
    held = [sample for sample in rows if sample.split in ("val", "test")]
    pool = [replace(sample, split="train") for sample in rows if sample.split in (None, "train")]
    present = {sample.split for sample in held}
    shares = {name: share for name, share in study.ratios if name not in present}
    return (split_samples(pool, shares, 0, progress=progress) if len(shares) > 1 else pool) + held
