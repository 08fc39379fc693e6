"""Pairing saved predictions with images: by file stem, and by folder where stems repeat."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from endolens.core.errors import InputError
from endolens.datasets.samples import Sample
from endolens.evaluation.ledger import Ledger
from endolens.media.images import IMAGE_SUFFIXES

MAP_SUFFIXES = IMAGE_SUFFIXES | {".npy"}
_REMEDY = "Put each prediction in a folder named like its image's folder or its source."


def stem(path: PurePath) -> str:
    """A name without its picture suffix, so that `case.1` and `case.1.png` are the same."""
    return path.stem if path.suffix.lower() in MAP_SUFFIXES | {".dcm"} else path.name


def match(ledger: Ledger, names: Sequence[PurePath]) -> dict[int, int | None]:
    """For each sample to score, the place of its prediction in `names`, if it has one.

    A source with no prediction at all was not run, rather than failed: it is left out.
    """
    samples = ledger.samples
    wanted: dict[str, list[int]] = defaultdict(list)
    for index, sample in enumerate(samples):
        wanted[stem(sample.image)].append(index)
    offers: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for place, name in enumerate(names):
        fit = {index: _fit(name, samples[index]) for index in wanted.get(stem(name), ())}
        best = [index for index in fit if fit[index] == max(fit.values())]
        if len(images := sorted({samples[index].image for index in best})) > 1:
            raise InputError(
                f"{name} could be the prediction for {images[0]} or for {images[1]}. "
                f"{_REMEDY} Or choose one source with --source."
            )
        for index in best:
            offers[index].append((-fit[index], place))
    found = {}
    for index, offered in offers.items():
        (rank, place), *others = sorted(offered)
        if others and others[0][0] == rank:
            raise InputError(
                f"{names[place]} and {names[others[0][1]]} are both predictions for "
                f"{samples[index].image}. Keep one."
            )
        found[index] = place
    if not found:
        raise InputError(
            f"No prediction has the file stem of an image: {stem(samples[0].image)} is the first "
            "that was looked for. Check the names, and --split."
        )
    covered = {samples[index].source for index in found}
    for index, sample in enumerate(samples):
        if sample.source not in covered:
            ledger.left_out[index] = f"There is no prediction for any image of {sample.source}."
    return {
        index: found.get(index) for index in range(len(samples)) if index not in ledger.left_out
    }


def _fit(name: PurePath, sample: Sample) -> int:
    """How many of a prediction's folders are named like the image's folders or its source."""
    places = {sample.source, *sample.image.parts[:-1]}
    return sum(folder in places for folder in name.parts[:-1])
