"""YOLO: a text file for each image, with a box or a polygon on each line."""

from collections.abc import Mapping

import numpy as np
import yaml

from endolens.core.errors import DatasetError
from endolens.core.frames import Size
from endolens.datasets.dataset import Dataset
from endolens.datasets.importers.objects import (
    Object,
    annotated,
    corners,
    image_size,
    noting_faults,
    polygon,
)
from endolens.datasets.sheets import read_text
from endolens.datasets.tree import Tree

_MAX_YAML_BYTES = 100_000


def read_yolo(tree: Tree) -> Dataset | None:
    files = [
        path
        for path in tree.ending(".txt")
        if tree.named(path.stem) or (path.name != "classes.txt" and "labels" in tree.folders(path))
    ]
    if not files:
        return None
    names = _class_names(tree)
    dataset = Dataset(forms={tree.root: "YOLO"})
    for path in files:
        with noting_faults(dataset, path):
            image = tree.locate(path.stem, path)
            size_hw = image_size(image)
            lines = filter(None, map(str.split, read_text(path).splitlines()))
            dataset.samples.append(
                annotated(tree, image, [_object(n, names, size_hw) for n in lines])
            )
    return dataset


def _object(words: list[str], names: Mapping[int, str], size_hw: Size) -> Object:
    number, values = int(float(words[0])), np.array(words[1:], float)
    if names and number not in names:
        raise ValueError(f"class {number} is not among the {len(names)} that have names")
    if len(values) < 4 or len(values) % 2:
        raise ValueError("a line is neither a class and a box nor a class and a polygon")
    if not (np.abs(values - 0.5) <= 0.6).all():
        raise ValueError("coordinates must be shares of the image, from 0 to 1, not pixels")
    label, points = names.get(number, f"class {number}"), values.reshape(-1, 2) * size_hw[::-1]
    if len(points) > 2:
        return Object(label, (polygon(points),))
    centre, size = points
    return Object(label, box_xyxy=corners([*(centre - size / 2), *(centre + size / 2)]))


def _class_names(tree: Tree) -> dict[int, str]:
    for path in tree.ending(".yaml", ".yml"):
        try:
            if path.stat().st_size > _MAX_YAML_BYTES:
                raise DatasetError(f"{path} is over {_MAX_YAML_BYTES:,} bytes. Keep only 'names'.")
            # The base loader makes only text, and does not expand merges.
            settings = yaml.load(read_text(path), yaml.BaseLoader)
            if isinstance(settings, dict) and (names := settings.get("names")):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(number): name.strip() for number, name in pairs}
        except (yaml.YAMLError, ValueError, AttributeError, RecursionError) as error:
            raise DatasetError(f"{path} is not YAML with a list of class 'names'.") from error
    for path in tree.ending("classes.txt", ".names"):
        return dict(enumerate(read_text(path).strip().splitlines()))
    return {}
