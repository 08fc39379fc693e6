"""From whatever the user names as DATA to samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from endolens.datasets.dataset import Dataset
from endolens.datasets.manifest import read_manifest


def load_dataset(paths: Sequence[Path], rename: Mapping[str, str] | None = None) -> Dataset:
    """Read manifests, annotation files and folders as one data set."""
    dataset = Dataset()
    for path in paths:
        dataset.extend(read_manifest(Path(path).resolve()))
    names = rename or {}
    dataset.samples = [replace(s, label=names.get(s.label or "", s.label)) for s in dataset.samples]
    return dataset
