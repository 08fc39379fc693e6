"""LabelMe: a JSON file for each image."""

import base64
import io
import math
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from endolens.datasets.dataset import Dataset
from endolens.datasets.drawings import Runs
from endolens.datasets.importers import objects
from endolens.datasets.importers.objects import Object
from endolens.datasets.tree import Tree
from endolens.media.limits import check_size


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read_labelme(path: Path, document: Any, tree: Tree, dataset: Dataset) -> None:
    # Files are often renamed or moved together, which leaves the path inside them stale.
    stated = PureWindowsPath(document.get("imagePath") or path.stem).name
    renamed = path.with_suffix(Path(stated).suffix).name
    name = next((name for name in (renamed, path.stem) if tree.named(name)), stated)
    found = [_object(shape) for shape in document["shapes"]]
    found += [Object(flag) for flag, is_set in (document.get("flags") or {}).items() if is_set]
    size = document.get("imageHeight"), document.get("imageWidth")
    dataset.samples.append(objects.annotated(tree, tree.locate(name, path), found, size))


def _object(shape: Any) -> Object:
    label, points = str(shape["label"]), shape["points"]
    match shape.get("shape_type") or "polygon":
        case "polygon":
            return Object(label, (objects.polygon(points),))
        case "rectangle":  # two corners, or all four
            box = objects.corners([*np.min(points, axis=0), *np.max(points, axis=0)])
            return Object(label, box_xyxy=box)
        case "circle":
            return Object(label, (objects.ellipse(points[0], [math.dist(*points)] * 2),))
        case "mask":
            return Object(label, (_patch(shape["mask"], *map(int, points[0])),))
        case other:
            raise ValueError(f"a {other} encloses no area. Redraw it as a polygon or a box")


def _patch(encoded: str, left: int, top: int) -> Runs:
    try:
        picture = Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"])
        check_size("a mask", (picture.height, picture.width))
        flat = np.asarray(picture.convert("L")).ravel() > 0
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError("a mask is not a readable PNG") from error
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    lengths = np.diff(changes, prepend=0, append=len(flat))
    return objects.runs(lengths, (left, top, left + picture.width, top + picture.height))
