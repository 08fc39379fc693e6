"""A data set's folder, listed once. Annotations can reach only the files in that list."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PureWindowsPath

from endolens.core.errors import DatasetError
from endolens.datasets.manifest import DRAWN_MASKS
from endolens.datasets.names import Classes, patient_named, split_named
from endolens.datasets.samples import Sample
from endolens.media.folders import PICTURE_SUFFIXES, holds_results, natural_key

_PICTURES = PICTURE_SUFFIXES | {".dcm"}


class Tree:
    def __init__(self, root: Path, classes: Classes) -> None:
        self.root = root
        self.classes = classes

    @cached_property
    def files(self) -> list[Path]:
        return list(_walk(self.root, frozenset()))

    @cached_property
    def images(self) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in _PICTURES]

    def ending(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.name.lower().endswith(suffixes)]

    def folders(self, path: Path) -> tuple[str, ...]:
        """The names of the folders between the root and a file."""
        return path.parts[len(self.root.parts) : -1]

    def sample(self, image: Path) -> Sample:
        """An image with the split and the patient that its folders name."""
        folders = self.folders(image)
        split = split_named(*folders, self.root.name)
        return Sample(image, group=patient_named(folders), source=self.root.name, split=split)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index: dict[str, list[Path]] = {}
        for path in self.images:
            for name in (path.name, path.stem):
                index.setdefault(_fold(name), []).append(path)
        return index

    def named(self, name: str) -> list[Path]:
        """The images with this file name or stem."""
        return self._by_name.get(_fold(name), [])

    def matches(self, name: str) -> list[Path]:
        """The images that a path could mean, wherever on its own computer the folder then was."""
        parts = tuple(_fold(posixpath.normpath(name.replace("\\", "/"))).split("/"))
        moved = bool(PureWindowsPath(name).anchor)
        found = []
        for path in self.named(parts[-1]):
            own, given = tuple(map(_fold, self.folders(path))), parts[:-1]
            shorter, longer = sorted((own, given), key=len)
            fits = moved or len(given) <= len(own) or given[-len(own) - 1] == _fold(self.root.name)
            if fits and longer[len(longer) - len(shorter) :] == shorter:
                found.append(path)
        return found

    def locate(self, name: str, near: Path) -> Path:
        """The one image that the annotation file `near` means by this name."""
        beside = Path(os.path.normpath(near.parent / name.replace("\\", "/")))
        if beside in self.named(beside.name):
            return beside
        found = self.matches(name)
        if not found:
            raise DatasetError(f"{name} is not among the images in {self.root}")
        own = {*self.folders(near), *re.split(r"[_.-]", near.stem)}
        shared = [len(own.intersection(self.folders(path))) for path in found]
        best = [path for path, count in zip(found, shared, strict=True) if count == max(shared)]
        if len(best) > 1:
            raise DatasetError(f"{name} could be {best[0]} or {best[1]}. Rename one of them")
        return best[0]


def is_file(path: str | Path) -> bool:
    """Unlike `Path.is_file`, this is simply false for text that cannot be a file's name."""
    return os.path.isfile(path)  # noqa: PTH113


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link to a folder that holds it
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: natural_key(entry.name))
    if above and holds_results([entry.name for entry in entries]):
        return
    for entry in entries:
        if not entry.name.startswith((".", "~$", "__MACOSX", "@eaDir", DRAWN_MASKS)):
            if entry.is_dir():
                yield from _walk(folder / entry.name, above | {real})
            else:
                yield folder / entry.name
