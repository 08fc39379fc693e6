"""COCO: boxes, polygons and both forms of run lengths."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from endolens.datasets.dataset import Dataset
from endolens.datasets.importers.objects import (
    Object,
    annotated,
    corners,
    noting_faults,
    polygon,
    runs,
)
from endolens.datasets.names import split_named
from endolens.datasets.tree import Tree


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("images"), list)


def read_coco(path: Path, document: Any, tree: Tree, dataset: Dataset) -> None:
    names = {
        category["id"]: str(category["name"] or category["id"])
        for category in document.get("categories", ())
    }
    by_image = defaultdict(list)
    for annotation in document.get("annotations", ()):
        by_image[annotation["image_id"]].append(annotation)
    ids = {entry["id"] for entry in document["images"]}
    if len(ids) < len(document["images"]):
        raise ValueError("two images have the same id")
    if strays := by_image.keys() - ids:
        raise ValueError(f"an annotation belongs to image {strays.pop()}, which is not listed")
    split = split_named(*path.stem.split("_"))
    for entry in document["images"]:
        with noting_faults(dataset, f"{path}, image {entry['id']}"):
            image = tree.locate(entry["file_name"], path)
            size = entry.get("height"), entry.get("width")
            objects = [_object(annotation, names, size) for annotation in by_image[entry["id"]]]
            sample = annotated(tree, image, objects, size)
            dataset.samples.append(replace(sample, split=sample.split or split))


def _object(annotation: Any, names: Mapping[Any, str], size: tuple[Any, Any]) -> Object:
    label, outline = names[annotation["category_id"]], annotation.get("segmentation")
    if isinstance(outline, dict):
        height, width = outline["size"]
        if all(size) and (height, width) != size:
            raise ValueError("a mask is not the size of its image")
        counts = outline["counts"]
        lengths = _unpack(counts) if isinstance(counts, str) else counts
        return Object(label, (runs(lengths, (0, 0, width, height), by_column=True),))
    if outline and any(outline):
        rings = outline if isinstance(outline[0], list) else [outline]
        # Converters leave stray points beside the real outline. They enclose nothing.
        return Object(label, tuple(map(polygon, [r for r in rings if len(r) >= 6] or rings)))
    left, top, width, height = map(float, annotation["bbox"])
    return Object(label, box_xyxy=corners((left, top, left + width, top + height)))


def _unpack(text: str) -> Iterator[int]:
    """Compressed counts: signed numbers in groups of five bits, most as a step from two back.

    pycocotools is not part of a plain install, and trusts the counts to fit the mask.
    """
    earlier = latest = value = shift = position = 0
    for code in (ord(character) - 48 for character in text):
        if not 0 <= code < 64 or shift > 35:
            raise ValueError("a mask's compressed counts are damaged")
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            value -= 1 << shift if code & 16 else 0
            earlier, latest = latest, value + (earlier if position > 2 else 0)
            yield latest
            value, shift, position = 0, 0, position + 1
