"""Pascal VOC: an XML file of boxes for each image."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from endolens.datasets.dataset import Dataset
from endolens.datasets.importers.objects import Object, annotated, corners
from endolens.datasets.names import split_named
from endolens.datasets.sheets import read_text
from endolens.datasets.tree import Tree


def read_voc(path: Path, root: Element, tree: Tree, dataset: Dataset) -> None:
    # The file's own name comes first: the one inside it is often from before a renaming.
    stated = PureWindowsPath(root.findtext("filename") or path.stem).name
    image = tree.locate(path.stem if tree.named(path.stem) else stated, path)
    found = [_object(element) for element in root.iterfind("object")]
    size = root.findtext("size/height"), root.findtext("size/width")
    dataset.samples.append(annotated(tree, image, found, size))


def _object(element: Element) -> Object:
    values = {child.tag: child.text or "" for child in (*element, *element.iterfind("bndbox/*"))}
    box = corners(values[edge] for edge in ("xmin", "ymin", "xmax", "ymax"))
    return Object(values["name"], box_xyxy=box)


def apply_lists(tree: Tree, dataset: Dataset) -> None:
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
    dataset.samples = samples
