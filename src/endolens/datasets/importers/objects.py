"""What the annotation tools' formats share: objects drawn on an image."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException, ElementTree
from PIL import ExifTags, Image

from endolens.core.errors import DatasetError, InputError
from endolens.core.frames import NORMAL, Box, Size
from endolens.datasets.dataset import Dataset
from endolens.datasets.drawings import Drawing, Polygon, Runs, Shape
from endolens.datasets.samples import Sample
from endolens.datasets.sheets import refuse_oversize
from endolens.datasets.tree import Tree
from endolens.media.images import read_image
from endolens.media.limits import check_size

MAX_SHAPES = 1_000  # on one image
MAX_POINTS = 100_000  # on one image
_HOLES = ("background", "_background_")


@dataclass(frozen=True, slots=True)
class Object:
    """One annotation: an outline, a box, or just a class."""

    label: str
    shapes: tuple[Shape, ...] = ()
    box_xyxy: Box | None = None


def polygon(coordinates: Any) -> Polygon:
    points = np.array(coordinates, float).reshape(-1, 2)
    if len(points) < 3 or not (np.abs(points) < 1e6).all():
        raise ValueError("a polygon needs three or more points near the image")
    return Polygon(tuple((x, y) for x, y in points.tolist()))


def ellipse(centre_xy: Sequence[float], radii_xy: Sequence[float], degrees: float = 0) -> Polygon:
    angles = np.linspace(0, 2 * math.pi, 128, endpoint=False)
    return turned(np.c_[np.cos(angles), np.sin(angles)] * radii_xy, centre_xy, degrees)


def turned(offsets_xy: Any, centre_xy: Sequence[float], degrees: float) -> Polygon:
    """The polygon with these offsets from a centre, after a clockwise turn."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return polygon(np.array(offsets_xy) @ [[cos, sin], [-sin, cos]] + centre_xy)


def runs(lengths: Iterable[Any], area_xyxy: Box, *, by_column: bool = False) -> Runs:
    left, top, right, bottom = area_xyxy
    check_size("a mask", (bottom, right))
    counts = tuple(map(int, lengths))
    if min(left, top, right - left, bottom - top, *counts) < 0:
        raise ValueError("a mask has a negative size")
    if sum(counts) != (right - left) * (bottom - top):
        raise ValueError("a mask's run lengths do not add up to its size")
    return Runs(counts, area_xyxy, by_column)


def corners(coordinates: Iterable[Any]) -> Box:
    """The box with these two opposite corners."""
    x0, y0, x1, y1 = (round(float(value)) for value in coordinates)
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def annotated(tree: Tree, image: Path, objects: Sequence[Object], stated_hw: Any = None) -> Sample:
    """The sample that an image's objects make. With no object it is `normal`."""
    shapes = [shape for item in objects for shape in item.shapes]
    points = sum(len(shape.points_xy) for shape in shapes if isinstance(shape, Polygon))
    if max(len(objects), len(shapes)) > MAX_SHAPES or points > MAX_POINTS:
        raise ValueError(f"{image.name} has over {MAX_SHAPES:,} shapes or {MAX_POINTS:,} points")
    size_hw = _size(image, stated_hw)
    kept = [o for o in objects if o.label.lower() in _HOLES or tree.classes(o.label) != NORMAL]
    lesions = [item for item in kept if item.label.lower() not in _HOLES]
    drawn = [item for item in lesions if item.shapes or item.box_xyxy]
    boxes = [item.box_xyxy or _around(item.shapes) for item in drawn]
    strokes = tuple((s, item.label.lower() not in _HOLES) for item in kept for s in item.shapes)
    # A mask that lacked the lesions that have only a box would call them background.
    outlined = drawn and all(item.shapes for item in drawn)
    return replace(
        tree.sample(image),
        mask=Drawing(size_hw, strokes) if outlined else None,
        label=tree.classes(*(item.label for item in lesions)) if lesions else NORMAL,
        boxes=tuple(_clipped(box, size_hw, image) for box in boxes),
    )


def _around(shapes: Iterable[Shape]) -> Box:
    lefts, tops, rights, bottoms = zip(*(shape.box_xyxy for shape in shapes), strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def image_size(path: Path) -> Size:
    """The upright picture's size, from the file's header where that is enough."""
    try:
        with Image.open(path, formats=["JPEG", "PNG", "BMP"]) as image:
            size_hw = image.height, image.width
            check_size(path, size_hw)
            exif = image.getexif() if "exif" in image.info else {}
            return size_hw[::-1] if exif.get(ExifTags.Base.Orientation, 1) > 4 else size_hw
    except (OSError, Image.DecompressionBombError):
        return read_image(path).shape[:2]


def _size(image: Path, stated_hw: Any) -> Size:
    height, width = image_size(image)
    stated = tuple(round(float(side or 0)) for side in stated_hw or (0, 0))
    if all(stated) and stated != (height, width):
        raise DatasetError(
            f"{image.name} was annotated at {stated[1]} x {stated[0]} but is {width} x {height}. "
            "Use the image that was annotated"
        )
    return height, width


def _clipped(box: Box, size_hw: Size, image: Path) -> Box:
    height, width = size_hw
    inside = max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height)
    if inside[0] >= inside[2] or inside[1] >= inside[3]:
        raise ValueError(f"the object at {list(box)} covers no pixel of {image.name}")
    return inside


@contextmanager
def noting_faults(dataset: Dataset, where: object) -> Iterator[None]:
    """Turn a malformed annotation into a problem, so that the others are still read."""
    try:
        yield
    except KeyError as error:
        dataset.fault("bad annotation", f"{where}: {error} is missing or unknown.")
    except (InputError, ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        dataset.fault("bad annotation", f"{where}: {str(error).rstrip('.')}.")


def read_json(path: Path) -> Any:
    refuse_oversize(path)
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"it is not valid JSON ({error}). Export it again") from error


def read_xml(path: Path) -> Element:
    refuse_oversize(path)
    try:
        root: Element = ElementTree.fromstring(path.read_bytes())
    except DefusedXmlException as error:
        raise DatasetError(
            "it declares XML entities, which are not read. Remove its DOCTYPE"
        ) from error
    except (SyntaxError, ValueError, LookupError) as error:
        raise DatasetError(f"it is not valid XML ({error}). Export it again") from error
    return root
