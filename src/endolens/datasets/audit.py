"""Everything that is wrong with a data set, found in one reading of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from endolens.core.frames import NORMAL
from endolens.core.progress import Progress, silent
from endolens.datasets.dataset import Dataset, Problem
from endolens.datasets.duplicates import Copies, find_copies, read_each
from endolens.datasets.inspection import inspect
from endolens.datasets.leaks import Leak, group_leaks, picture_leaks
from endolens.datasets.likeness import Thumbnail
from endolens.datasets.names import BOTH
from endolens.datasets.samples import SPLITS, UNLABELLED, Sample, group_key

_LEAKS = {"group": "patient in two splits", "picture": "picture in two splits"}


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    classes: list[str]  # of each sample
    readable: list[bool]  # of each sample
    copies: list[Copies]
    leaks: list[Leak]
    problems: list[Problem]  # errors first

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.error]

    @property
    def by_kind(self) -> dict[tuple[str, bool], list[Problem]]:
        """The problems of each kind and gravity."""
        kinds = defaultdict(list)
        for problem in self.problems:
            kinds[problem.kind, problem.error].append(problem)
        return dict(kinds)


def audit(dataset: Dataset, progress: Progress = silent) -> Audit:
    samples = dataset.samples
    classes: list[str] = []
    readable: list[bool] = []
    faults: list[Problem] = []

    def thumbnails() -> Iterator[Thumbnail | None]:
        for found in read_each(inspect, samples, progress):
            classes.append(found.kind)
            readable.append(found.thumbnail is not None)
            faults.extend(found.problems)
            yield found.thumbnail

    copies = find_copies(samples, thumbnails())
    leaks = [*picture_leaks(samples, copies), *group_leaks(samples)]
    problems = [
        *(
            Problem(_LEAKS[leak.kind], f"{leak}.", images=(leak.first.image, leak.second.image))
            for leak in leaks
        ),
        *dataset.problems,
        *faults,
        *_overlaps(samples, copies),
        *_repeats(samples, classes, copies),
        *_unoutlined(samples),
        *class_gaps(samples, classes),
        *patient_gaps(samples),
    ]
    problems = sorted(dict.fromkeys(problems), key=lambda problem: not problem.error)
    return Audit(dataset, classes, readable, copies, leaks, problems)


def count_patients(samples: Sequence[Sample]) -> int:
    """An image without a group counts as a patient of its own."""
    return len({group_key(sample) or sample.image for sample in samples})


def _overlaps(samples: Sequence[Sample], copies: Sequence[Copies]) -> Iterator[Problem]:
    """Sources that hold the same pictures, which a mean over sources would count twice."""
    sizes = Counter(sample.source for sample in samples)
    shared: dict[tuple[str, str], list[tuple[Sample, Sample]]] = defaultdict(list)
    for found in copies:
        members = [samples[index] for index in found.members]
        examples = {member.source: member for member in members}
        for member in members:
            for source, other in examples.items():
                if (sizes[member.source], member.source) < (sizes[source], source):
                    shared[member.source, source].append((member, other))
    for (small, large), pairs in shared.items():
        count = "All" if len(pairs) == sizes[small] else f"{len(pairs):,} of the"
        message = f"{count} {sizes[small]:,} images of {small} are also in {large}."
        yield Problem("sources overlap", message, False, tuple(s.image for s in pairs[0]))


def _repeats(
    samples: Sequence[Sample], classes: Sequence[str], copies: Sequence[Copies]
) -> Iterator[Problem]:
    for found in copies:
        for match in found.matches:
            first, second = samples[match.first], samples[match.second]
            images = first.image, second.image
            pair = f"{first.image} and {second.image}: {match.how}"
            labels = classes[match.first], classes[match.second]
            if labels[0] != labels[1] and UNLABELLED not in labels:
                message = f"{pair}, but one is '{labels[0]}' and the other '{labels[1]}'."
                yield Problem("copies disagree", message, False, images)
            if first.image != second.image:
                kind = "exact duplicate" if match.exact else "near duplicate"
                yield Problem(kind, f"{pair}.", False, images)
            elif first.source == second.source:
                yield Problem("repeated row", f"{first.image} is listed twice.", False, images[:1])


def _unoutlined(samples: Sequence[Sample]) -> Iterator[Problem]:
    """Lesions without a mask, in a source whose other images have one."""
    outlined = {sample.source for sample in samples if sample.mask}
    for sample in samples:
        if sample.source in outlined and not sample.mask and sample.label != NORMAL:
            message = f"{sample.image} has no mask. Add one, or label the image 'normal'."
            yield Problem("no mask", message, not sample.boxes, (sample.image,))


def class_gaps(samples: Sequence[Sample], classes: Sequence[str]) -> Iterator[Problem]:
    if 0 < (unassigned := sum(not sample.split for sample in samples)) < len(samples):
        yield Problem("no split", f"{unassigned:,} images are in no split.", False)
    counts = Counter(classes)
    splits = [split for split in SPLITS if any(sample.split == split for sample in samples)]
    present = {(name, sample.split) for name, sample in zip(classes, samples, strict=True)}
    for name, count in counts.items():
        if name == UNLABELLED:
            yield Problem("no label", f"{count:,} images have no label, mask or box.", False)
        elif BOTH in name:
            message = f"{count:,} images show '{name}', which counts as a class of its own."
            yield Problem("several classes", f"{message} --rename merges or drops classes.", False)
        elif absent := [split for split in splits if (name, split) not in present]:
            message = f"'{name}' ({count:,} images) has none in {' or '.join(absent)}."
            yield Problem("class absent from a split", message, False)
        if NORMAL not in counts and name.startswith((NORMAL, "healthy", "negative", "no ", "non")):
            message = f"'{name}' counts as a lesion. If it is none, add --rename \"{name}=normal\"."
            yield Problem("no normal class", message, False)


def patient_gaps(samples: Sequence[Sample]) -> Iterator[Problem]:
    for source, count in Counter(sample.source for sample in samples if not sample.group).items():
        message = (
            f"{count:,} images of {source} have no group, so each counts as its own patient, and "
            "a patient in two splits cannot be seen. Add a 'group' column."
        )
        yield Problem("no patient", message, False)
    if count_patients(samples) == 1:
        message = "All images are of one patient or video, so nothing can be held out."
        yield Problem("single patient", message, False)
