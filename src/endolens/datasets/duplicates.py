"""Finding the samples that show one picture, without comparing every pair."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from endolens.core.errors import MediaError
from endolens.core.frames import Map
from endolens.core.progress import Progress, silent
from endolens.datasets.album import Album
from endolens.datasets.likeness import TURNS, Thumbnail, is_copy, thumbnail
from endolens.datasets.samples import Sample, load_image
from endolens.datasets.unions import Unions

_NEIGHBOURS = 6
_ROUNDS = 4
_CHUNK = 32  # images
_BLOCK = 512  # spectra, or pairs of them
_THREADS = min(os.cpu_count() or 1, 8)
_SAME_FILE, _IDENTICAL = "the same file", "identical"
_CANDIDATE = 0.9  # the cosine between two spectra from which their pictures are compared

T = TypeVar("T")
Positions = NDArray[np.intp]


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
) -> Iterator[T]:
    """Apply a function that decodes images to every sample, on every core, a little ahead."""
    # Once a large block has been freed, glibc keeps each picture's memory for the next. Otherwise
    # it hands it back, and a third of the time goes on page faults.
    np.empty(30 * 2**20, np.uint8)
    waiting: deque[Future[list[T]]] = deque()
    starts, done = iter(range(0, len(samples), _CHUNK)), 0
    pool = ThreadPoolExecutor(_THREADS)
    try:
        while done < len(samples):
            for start in islice(starts, 2 * _THREADS - len(waiting)):
                waiting.append(pool.submit(list, map(read, samples[start : start + _CHUNK])))
            results = waiting.popleft().result()
            done += len(results)
            progress("Reading images", done, len(samples))
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)


def read_thumbnails(
    samples: Sequence[Sample], progress: Progress = silent
) -> Iterator[Thumbnail | None]:
    """A thumbnail for each sample, or `None` where its image cannot be read."""

    def read(sample: Sample) -> Thumbnail | None:
        try:
            return thumbnail(load_image(sample))
        except MediaError:
            return None

    return read_each(read, samples, progress)


def find_copies(samples: Sequence[Sample], thumbnails: Iterable[Thumbnail | None]) -> list[Copies]:
    """The sets of samples that are one file, or one picture resized, recompressed or flipped."""
    with tempfile.TemporaryFile() as file:
        album = Album(file)
        matches, distinct = _exact_matches(samples, thumbnails, album)
        unions = Unions(len(samples))
        for match in matches:
            unions.join(match.first, match.second)
        matches += _near_matches(album, distinct, unions)
    found: dict[int, Copies] = {}
    for member in sorted({index for match in matches for index in (match.first, match.second)}):
        found.setdefault(unions.find(member), Copies([], [])).members.append(member)
    for match in matches:
        found[unions.find(match.first)].matches.append(match)
    return list(found.values())


def _exact_matches(
    samples: Sequence[Sample], thumbnails: Iterable[Thumbnail | None], album: Album
) -> tuple[list[Match], Positions]:
    """The matches, and the samples that first show each picture, which go into the album."""
    seen: dict[object, int] = {}
    matches, distinct = [], []
    for index, (sample, thumb) in enumerate(zip(samples, thumbnails, strict=True)):
        if (first := seen.setdefault(sample.image, index)) != index:
            matches.append(Match(first, index, _SAME_FILE))
        elif thumb is not None and not thumb.blank:
            if (first := seen.setdefault(thumb.key, index)) != index:
                matches.append(Match(first, index, _IDENTICAL))
            else:
                album[index] = thumb
                distinct.append(index)
    return matches, np.array(distinct, np.intp)


def _near_matches(album: Album, indices: Positions, unions: Unions) -> list[Match]:
    """The matches that join further sets in `unions`."""
    matches: list[Match] = []
    # A long run of near-identical frames fills its members' lists of neighbours, so search again
    # from such sets, with one member standing for each.
    askers = np.arange(len(indices))
    for _ in range(_ROUNDS):
        before = len(matches)
        for first, second, turn in _candidates(album, indices, askers):
            if unions.find(first) != unions.find(second):
                one, other = album[first], album[second]
                if is_copy(one, other, turn):
                    unions.join(first, second)
                    matches.append(Match(first, second, _describe(one, other, turn)))
        if len(matches) == before:
            break
        roots = np.fromiter(map(unions.find, indices), np.intp)
        indices = indices[roots == indices]
        askers = np.flatnonzero(np.bincount(roots)[indices] >= _NEIGHBOURS)
    return matches


def _candidates(
    album: Album, indices: Positions, askers: Positions
) -> Iterator[tuple[int, int, int]]:
    """Samples with similar spectra, each pair with a turn that makes them alike."""
    if len(indices) < 2 or not len(askers):
        return
    codes = _pair_codes(askers, _nearest(album.spectra(indices), askers), len(indices))
    spectra = album.spectra(indices)
    odd = np.arange(8) % 2
    signs = np.array([np.outer(down**odd, across**odd).ravel() for _, down, across in TURNS[:4]])
    for start in range(0, len(codes), _BLOCK):
        first, second = np.divmod(codes[start : start + _BLOCK], len(indices))
        own, other = spectra[first], spectra[second]
        products = (own * other, own * other.swapaxes(1, 2))
        cosines = np.hstack([p.reshape(-1, 64) @ signs.T.astype(np.float32) for p in products])
        for pair, turn in np.argwhere(cosines >= _CANDIDATE).tolist():
            yield int(indices[first[pair]]), int(indices[second[pair]]), turn


def _nearest(spectra: Map, askers: Positions) -> NDArray[np.int32]:
    """Each asker's neighbours, under any turn. This overwrites `spectra`, to save a copy."""
    # Magnitudes survive a flip, and ordering each against its mirror survives a quarter turn.
    sizes = np.abs(spectra, out=spectra)
    for row in range(1, 8):
        below, above = sizes[:, row, :row], sizes[:, :row, row]
        below[:], above[:] = np.maximum(below, above), np.minimum(below, above)
    keys = sizes.reshape(len(sizes), -1)
    cv2.setRNGSeed(1)
    forest = cv2.flann.Index(keys, {"algorithm": 1, "trees": 3})  # randomised k-d trees

    def search(part: Positions) -> cv2.typing.MatLike:
        return forest.knnSearch(keys[part], min(_NEIGHBOURS, len(keys)), params={"checks": 32})[0]

    with ThreadPoolExecutor(_THREADS) as pool:
        return np.vstack(list(pool.map(search, np.array_split(askers, 1 + len(askers) // _BLOCK))))


def _pair_codes(askers: Positions, nearest: NDArray[np.int32], count: int) -> Positions:
    """Each pair once and in order, as its lower member times `count` plus its higher."""
    own = askers[:, None]
    codes: Positions = np.minimum(own, nearest) * count + np.maximum(own, nearest)
    ordered = np.sort(codes[own != nearest])  # `np.unique` takes several times the memory
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _describe(first: Thumbnail, second: Thumbnail, turn: int) -> str:
    if turn:
        return "flipped or turned"
    return "nearly identical" if first.size_hw == second.size_hw else "resized"
