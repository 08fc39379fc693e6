"""CVAT's XML for images: boxes, polygons, ellipses, brushed masks and tags."""

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from endolens.datasets.dataset import Dataset
from endolens.datasets.importers import objects
from endolens.datasets.importers.objects import Object
from endolens.datasets.names import split_named
from endolens.datasets.tree import Tree


def read_cvat(path: Path, root: Element, tree: Tree, dataset: Dataset) -> None:
    if root.find("track") is not None:
        raise ValueError("it holds video tracks. Export the task as 'CVAT for images'")
    for entry in root.iterfind("image"):
        with objects.noting_faults(dataset, f"{path}, image {entry.get('id')}"):
            name, subset = entry.attrib["name"], entry.get("subset", "")
            nested = f"{subset}/{name}"
            image = tree.locate(nested if subset and tree.matches(nested) else name, path)
            layers = sorted(entry, key=lambda element: int(element.get("z_order", 0)))
            size = entry.get("height"), entry.get("width")
            sample = objects.annotated(tree, image, [_object(item) for item in layers], size)
            dataset.samples.append(replace(sample, split=split_named(subset) or sample.split))


def _object(element: Element) -> Object:
    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    label, degrees = element.attrib["label"], float(element.get("rotation", 0))
    match element.tag:
        case "polygon":
            points = [point.split(",") for point in element.attrib["points"].split(";")]
            return Object(label, (objects.polygon(points),))
        case "ellipse":
            return Object(
                label, (objects.ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees),)
            )
        case "mask":
            left, top, width, height = map(round, numbers("left", "top", "width", "height"))
            area = left, top, left + width, top + height
            return Object(label, (objects.runs(element.attrib["rle"].split(","), area),))
        case "box":
            left_x, top_y, right_x, bottom_y = edges = numbers("xtl", "ytl", "xbr", "ybr")
            if not degrees:
                return Object(label, box_xyxy=objects.corners(edges))
            x, y = (right_x - left_x) / 2, (bottom_y - top_y) / 2
            offsets = [(-x, -y), (x, -y), (x, y), (-x, y)]
            turned = objects.turned(offsets, (left_x + x, top_y + y), degrees)
            return Object(label, box_xyxy=turned.box_xyxy)
        case "tag":
            return Object(label)
    raise ValueError(f"a {element.tag} encloses no area. Redraw it as a polygon or a box")
