"""Splits that are given as lists of names."""

from dataclasses import replace
from pathlib import PureWindowsPath

from endolens.datasets.dataset import Dataset
from endolens.datasets.names import split_named
from endolens.datasets.sheets import read_text
from endolens.datasets.tree import Tree


def apply_lists(tree: Tree, dataset: Dataset) -> Dataset:
    """Take the splits from lists of names such as `ImageSets/Main/train.txt`.

    An image in two lists becomes two samples, so that the leak shows.
    """
    lists = {
        split: {PureWindowsPath(line.strip()).name for line in read_text(path).splitlines()}
        for path in tree.ending(".txt")
        if (split := split_named(path.stem)) and path.parent.name.lower() != "labels"
    }
    samples = []
    for sample in dataset.samples:
        own = {sample.image.name, sample.image.stem}
        splits = [] if sample.split else [split for split, names in lists.items() if own & names]
        samples += [replace(sample, split=split) for split in splits] or [sample]
    return replace(dataset, samples=samples)
