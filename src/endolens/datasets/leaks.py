"""Patients and pictures that are in more than one of train, val and test."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from endolens.core.progress import Progress, silent
from endolens.datasets.dataset import refuse
from endolens.datasets.duplicates import Copies, find_copies, read_each
from endolens.datasets.likeness import thumbnail
from endolens.datasets.samples import SPLITS, Sample, group_key, load_image


@dataclass(frozen=True, slots=True)
class Leak:
    """One patient or picture in two splits, with an example from each."""

    kind: Literal["group", "picture"]
    first: Sample
    second: Sample
    how: str

    def __str__(self) -> str:
        first, second = self.first, self.second
        return f"{first.image} ({first.split}) and {second.image} ({second.split}): {self.how}"


def find_leaks(samples: Sequence[Sample], *, progress: Progress = silent) -> list[Leak]:
    """Every leak between two splits. An image that cannot be read raises `MediaError`."""
    samples = [sample for sample in samples if sample.split]
    if len({sample.split for sample in samples}) < 2:
        return []
    thumbnails = read_each(lambda sample: thumbnail(load_image(sample)), samples, progress)
    return [*picture_leaks(samples, find_copies(samples, thumbnails)), *group_leaks(samples)]


def refuse_leaks(samples: Sequence[Sample], *, progress: Progress = silent) -> None:
    """Raise a `DatasetError` that shows the pairs, if there is any leak."""
    if leaks := find_leaks(samples, progress=progress):
        raise refuse(
            "A patient or picture is in two splits, which would inflate the scores. Run "
            "'endolens split' to part them, or give different patients different group names. "
            "A published protocol can run with --allow-leaks REASON.",
            [str(leak) for leak in leaks],
        )


def group_leaks(samples: Iterable[Sample]) -> Iterator[Leak]:
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        if key := group_key(sample):
            groups.setdefault(key, []).append(sample)
    for members in groups.values():
        for first, second in _across_splits(members):
            a, b = (sum(m.split == own.split for m in members) for own in (first, second))
            how = f"the same patient or video, {first.group} ({a:,} and {b:,} images)"
            yield Leak("group", first, second, how)


def picture_leaks(samples: Sequence[Sample], copies: Iterable[Copies]) -> Iterator[Leak]:
    for found in copies:
        direct = {}
        for match in reversed(found.matches):
            one, other = samples[match.first], samples[match.second]
            direct[one.split, other.split] = Leak("picture", one, other, match.how)
            direct[other.split, one.split] = Leak("picture", other, one, match.how)
        for first, second in _across_splits([samples[index] for index in found.members]):
            indirect = Leak("picture", first, second, "copies of one picture")
            yield direct.get((first.split, second.split), indirect)


def _across_splits(members: list[Sample]) -> Iterator[tuple[Sample, Sample]]:
    examples = {sample.split: sample for sample in reversed(members)}
    return combinations([examples[split] for split in SPLITS if split in examples], 2)
