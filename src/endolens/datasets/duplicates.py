"""Finding the samples that show one picture, without comparing every pair."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.errors import MediaError
from endolens.core.frames import Map
from endolens.core.progress import Progress, silent
from endolens.datasets.likeness import TURNS, Thumbnail, is_copy, spectra, thumbnail
from endolens.datasets.samples import Sample, load_image
from endolens.datasets.unions import Unions

_NEIGHBOURS = 6
_ROUNDS = 4
_CHUNK = 32
_THREADS = min(os.cpu_count() or 1, 8)
_SAME_FILE, _IDENTICAL = "the same file", "identical"
_CANDIDATE = 0.9  # the cosine between two spectra from which their pictures are compared

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Match:
    """Two samples, by position, that show one picture."""

    first: int
    second: int
    how: str

    @property
    def exact(self) -> bool:
        return self.how in (_SAME_FILE, _IDENTICAL)


@dataclass(frozen=True, slots=True)
class Copies:
    """All the samples that show one picture, and the matches that connect them."""

    members: list[int]
    matches: list[Match]


def read_each(
    read: Callable[[Sample], T], samples: Sequence[Sample], progress: Progress
) -> list[T]:
    """Apply a function that decodes images to every sample, on every core."""
    chunks = (samples[start : start + _CHUNK] for start in range(0, len(samples), _CHUNK))
    results: list[T] = []
    pool = ThreadPoolExecutor(_THREADS)
    try:
        for done in pool.map(lambda chunk: [read(sample) for sample in chunk], chunks):
            results += done
            progress("Reading images", len(results), len(samples))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def read_thumbnails(
    samples: Sequence[Sample], progress: Progress = silent
) -> list[Thumbnail | None]:
    """A thumbnail for each sample, or `None` where its image cannot be read."""

    def read(sample: Sample) -> Thumbnail | None:
        try:
            return thumbnail(load_image(sample))
        except MediaError:
            return None

    return read_each(read, samples, progress)


def find_copies(samples: Sequence[Sample], thumbnails: Sequence[Thumbnail | None]) -> list[Copies]:
    """The sets of samples that are one file, or one picture resized, recompressed or flipped."""
    unions = Unions(len(samples))
    matches: list[Match] = []

    def join(first: int, second: int, how: str) -> None:
        unions.join(first, second)
        matches.append(Match(first, second, how))

    seen: dict[object, int] = {}
    distinct: dict[int, Thumbnail] = {}
    for index, (sample, thumb) in enumerate(zip(samples, thumbnails, strict=True)):
        if (first := seen.setdefault(sample.image, index)) != index:
            join(first, index, _SAME_FILE)
        elif thumb is not None and not thumb.blank:
            if (first := seen.setdefault(thumb.key, index)) != index:
                join(first, index, _IDENTICAL)
            else:
                distinct[index] = thumb

    indices = np.array(list(distinct), int)
    shapes = spectra(list(distinct.values()))
    # A long run of near-identical frames fills its members' lists of neighbours, so search again
    # from such sets, with one member standing for each.
    askers = np.arange(len(indices))
    for _ in range(_ROUNDS):
        before = len(matches)
        for a, b, turn in _candidates(shapes, askers):
            first, second = int(indices[a]), int(indices[b])
            one, other = distinct[first], distinct[second]
            if unions.find(first) != unions.find(second) and is_copy(one, other, turn):
                join(first, second, _describe(one, other, turn))
        roots = np.array([unions.find(index) for index in indices.tolist()], int)
        indices, shapes = indices[roots == indices], shapes[roots == indices]
        askers = np.flatnonzero(np.bincount(roots)[indices] >= _NEIGHBOURS)
        if len(matches) == before:
            break

    found = {members[0]: Copies(members, []) for members in unions.sets() if len(members) > 1}
    for match in matches:
        found[unions.find(match.first)].matches.append(match)
    return list(found.values())


def _candidates(shapes: Map, askers: NDArray[np.intp]) -> Iterator[tuple[int, int, int]]:
    """Pairs of similar spectra, each with a turn that makes the second resemble the first."""
    count = len(shapes)
    if count < 2 or not len(askers):
        return
    # Magnitudes survive a flip, and ordering each against its mirror survives a quarter turn.
    sizes, mirrored = np.abs(shapes), np.abs(shapes).swapaxes(1, 2)
    upper = np.tri(8, dtype=bool)
    keys = np.where(upper, np.maximum(sizes, mirrored), np.minimum(sizes, mirrored))
    keys = keys.reshape(count, -1)
    cv2.setRNGSeed(1)
    forest = cv2.flann.Index(keys, {"algorithm": 1, "trees": 3})  # randomised k-d trees

    def search(part: NDArray[np.intp]) -> cv2.typing.MatLike:
        return forest.knnSearch(keys[part], min(_NEIGHBOURS, count), params={"checks": 32})[0]

    with ThreadPoolExecutor(_THREADS) as pool:
        nearest = np.vstack(list(pool.map(search, np.array_split(askers, 1 + len(askers) // 512))))
    own, other = np.repeat(askers, nearest.shape[1]), nearest.ravel().astype(int)
    codes = np.unique((np.minimum(own, other) * count + np.maximum(own, other))[own != other])

    odd = np.arange(8) % 2
    signs = np.array([np.outer(down**odd, across**odd).ravel() for _, down, across in TURNS[:4]])
    for start in range(0, len(codes), 4096):
        first, second = np.divmod(codes[start : start + 4096], count)
        products = (shapes[first] * shapes[second], shapes[first] * shapes[second].swapaxes(1, 2))
        cosines = np.hstack([p.reshape(-1, 64) @ signs.T.astype(np.float32) for p in products])
        for pair, turn in np.argwhere(cosines >= _CANDIDATE).tolist():
            yield first[pair], second[pair], turn


def _describe(first: Thumbnail, second: Thumbnail, turn: int) -> str:
    if turn:
        return "flipped or turned"
    return "nearly identical" if first.size_hw == second.size_hw else "resized"
