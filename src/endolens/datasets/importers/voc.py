"""Pascal VOC: an XML file of boxes for each image."""

from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from endolens.datasets.dataset import Dataset
from endolens.datasets.importers.objects import Object, annotated, corners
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
