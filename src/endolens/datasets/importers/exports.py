"""Telling the annotation tools' exports apart."""

from collections.abc import Sequence
from pathlib import Path

from endolens.core.errors import DatasetError
from endolens.core.frames import NORMAL
from endolens.datasets.dataset import Dataset
from endolens.datasets.importers.coco import is_coco, read_coco
from endolens.datasets.importers.cvat import read_cvat
from endolens.datasets.importers.labelme import is_labelme, read_labelme
from endolens.datasets.importers.lists import apply_lists
from endolens.datasets.importers.objects import noting_faults, read_json, read_xml
from endolens.datasets.importers.voc import read_voc
from endolens.datasets.importers.yolo import read_yolo
from endolens.datasets.tree import Tree

EXPORT_SUFFIXES = (".json", ".xml")
_FILE_PER_IMAGE = {"LabelMe", "Pascal VOC", "YOLO"}


def read_exports(tree: Tree, files: Sequence[Path] | None = None) -> Dataset | None:
    """The annotations in these files, or else in the whole folder."""
    met_before = set(tree.classes.met)
    tree.classes.met.clear()
    dataset = Dataset()
    forms = {_read(path, tree, dataset) for path in files or tree.ending(*EXPORT_SUFFIXES)} - {""}
    if not forms and not files and (yolo := read_yolo(tree)):
        dataset.extend(yolo)
        forms = {"YOLO"}
    labelled = bool(tree.classes.met)
    tree.classes.met |= met_before

    where = files[0] if files else tree.root
    if len(forms) > 1:
        raise DatasetError(
            f"{where} holds {' and '.join(sorted(forms))} annotations. "
            "Name the one file to read, or keep one kind in the folder."
        )
    if not forms and not dataset.problems:
        return None
    if not labelled and not dataset.problems:
        raise DatasetError(f"{where} has no labels at all. Export it again, with its labels.")
    dataset.forms = {where: min(forms, default="annotations that cannot be read")}
    if forms and not files:
        _account_for_others(tree, dataset, bool(forms & _FILE_PER_IMAGE))
    if forms & _FILE_PER_IMAGE:
        return apply_lists(tree, dataset)
    if empty := [sample.image for sample in dataset.samples if sample.label == NORMAL]:
        dataset.warn(
            "taken as normal",
            f"{len(empty):,} images, such as {empty[0]}, have no lesion marked and count as "
            "normal. Remove any that nobody has read yet.",
        )
    return dataset


def _read(path: Path, tree: Tree, dataset: Dataset) -> str:
    """Add a file's samples, and name its form if it has one."""
    form = ""
    with noting_faults(dataset, path):
        if path.suffix.lower() == ".json":
            document = read_json(path)
            if is_labelme(document):
                form = "LabelMe"
                read_labelme(path, document, tree, dataset)
            elif is_coco(document):
                form = "COCO"
                read_coco(path, document, tree, dataset)
        elif (root := read_xml(path)).tag == "annotations":
            form = "CVAT"
            read_cvat(path, root, tree, dataset)
        elif root.tag == "annotation":
            form = "Pascal VOC"
            read_voc(path, root, tree, dataset)
    return form


def _account_for_others(tree: Tree, dataset: Dataset, file_per_image: bool) -> None:
    """Report the images that have no annotation: missing is not negative."""
    listed = {sample.image for sample in dataset.samples}
    others = [path for path in tree.images if path not in listed]
    if file_per_image:
        faulty = {path.stem for path in tree.ending(*EXPORT_SUFFIXES, ".txt")}
        faulty -= {image.stem for image in listed}
        for path in (path for path in others if path.stem not in faulty):
            dataset.fault(
                "no annotation",
                f"{path} has no annotation file. Add one, with no object if there is no lesion.",
            )
    elif others:
        dataset.warn("left out", f"{len(others):,} images, such as {others[0]}, are not annotated.")
