"""From whatever the user names as DATA to samples."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from endolens.core.errors import DatasetError
from endolens.datasets.dataset import Dataset, Problem, refuse
from endolens.datasets.importers.arrays import read_cifar, read_mnist
from endolens.datasets.importers.classes import read_classes
from endolens.datasets.importers.exports import EXPORT_SUFFIXES, read_exports
from endolens.datasets.importers.lists import apply_lists
from endolens.datasets.importers.masks import read_masks
from endolens.datasets.importers.published import capsule_root, name_polyp_sets, read_capsule
from endolens.datasets.importers.table import read_table
from endolens.datasets.names import Classes, split_named
from endolens.datasets.sheets import TABLE_SUFFIXES
from endolens.datasets.tree import Tree, is_file

Data = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""One or more manifests, annotation files or folders."""


def load_dataset(
    paths: Data, rename: Mapping[str, str] | None = None, *, all_renamed: bool = True
) -> Dataset:
    """Read DATA as one data set. Any error in it raises a `DatasetError` that lists them.

    With `all_renamed`, a class in `rename` that the data lacks is an error: it is likely a typo.
    """
    dataset = read_dataset(paths, rename, all_renamed=all_renamed)
    if errors := [problem.message for problem in dataset.problems if problem.error]:
        if len(errors) == 1:
            raise DatasetError(errors[0])
        raise refuse(f"The data has {len(errors):,} errors:", errors)
    return dataset


def read_dataset(
    paths: Data, rename: Mapping[str, str] | None = None, *, all_renamed: bool = True
) -> Dataset:
    """Read all that can be read of DATA, and note the rest in `problems`. No image is decoded."""
    classes = Classes(rename)
    dataset = Dataset()
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    for path in dict.fromkeys(Path(name).resolve() for name in names):
        part = _read(path, classes)
        if not part.samples and not part.problems:
            raise DatasetError(f"{path} lists no images.")
        dataset.extend(part)
    if not dataset.forms:
        raise DatasetError("No data was given. Name a manifest, an annotation file or a folder.")
    if all_renamed and classes.unmet and dataset.samples:
        raise DatasetError(
            f"There is no class '{classes.unmet[0]}' to rename. "
            f"The classes: {', '.join(sorted(classes.met)) or 'none'}."
        )
    files = (path for s in dataset.samples for path in (s.image, s.mask) if isinstance(path, Path))
    dataset.problems += [
        Problem("missing file", f"{path} does not exist. Add it, or remove its row.", True, (path,))
        for path in dict.fromkeys(files)
        if not is_file(path)
    ]
    return dataset


def _read(path: Path, classes: Classes) -> Dataset:
    if not path.exists():
        raise DatasetError(f"{path} does not exist.")
    if root := capsule_root(path):
        return read_capsule(Tree(root, classes), path)
    if path.is_dir():
        return _read_folder(Tree(path, classes))
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return _read_folder(Tree(path.parent, classes))
    if suffix in EXPORT_SUFFIXES:
        root = path.parents[path.parent.name.lower() == "annotations"]
        if dataset := read_exports(Tree(root, classes), [path]):
            return dataset
        raise DatasetError(f"{path} is not a COCO, CVAT, LabelMe or Pascal VOC file.")
    if suffix not in TABLE_SUFFIXES:
        raise DatasetError(
            f"{path} is not a table (CSV, TSV or XLSX) or an annotation file (JSON or XML). "
            "Save a spreadsheet in one of those forms, unpack an archive, or name a folder."
        )
    if dataset := read_table(path, Tree(path.parent, classes)):
        return dataset
    raise DatasetError(f"{path} has no 'image' column. Give the column of file names that title.")


def _read_folder(tree: Tree) -> Dataset:
    if packed := read_mnist(tree) or read_cifar(tree):
        return packed
    table = _own_table(tree, outlined=False)
    if table and any(sample.mask or sample.boxes for sample in table.samples):
        return table
    pairs = read_masks(tree)
    dataset = apply_lists(tree, name_polyp_sets(tree, pairs)) if pairs else read_exports(tree)
    if not dataset and table and (table.problems or any(s.label for s in table.samples)):
        return table
    dataset = dataset or read_classes(tree)
    if not dataset:
        raise DatasetError(f"{tree.root} holds no images. Unpack any archives or name a manifest.")
    if table and any(sample.mask or sample.boxes for sample in dataset.samples):
        table = _own_table(tree, outlined=True)
    return _described(dataset, table) if table else dataset


def _own_table(tree: Tree, *, outlined: bool) -> Dataset | None:
    """The table of images at the top of a folder, or one table for each split."""
    tables = {
        path: table
        for path in tree.ending(".csv", ".tsv", ".xlsx")
        if path.parent == tree.root and (table := read_table(path, tree, outlined=outlined))
    }
    if len(tables) > 1 and not all(split_named(path.stem) for path in tables):
        names = ", ".join(path.name for path in tables)
        raise DatasetError(f"{tree.root} holds several tables: {names}. Name the one to read.")
    whole = Dataset()
    for table in tables.values():
        whole.extend(table)
    return whole if tables else None


def _described(dataset: Dataset, table: Dataset) -> Dataset:
    """Add what a table says about each image, such as its patient, to a folder's annotations."""
    own = {sample.image: sample for sample in dataset.samples}
    described = [
        replace(
            sample,
            label=row.label or sample.label,
            group=row.group or sample.group,
            source=sample.source if row.source == next(iter(dataset.forms)).name else row.source,
            split=row.split or sample.split,
            extra=row.extra,
        )
        for row in table.samples
        if (sample := own.get(row.image))
    ]
    listed = {row.image for row in table.samples}
    if strays := [row.image for row in table.samples if row.image not in own]:
        dataset.warn(
            "left out", f"{len(strays):,} rows, such as {strays[0].name}, name no annotated image."
        )
    dataset.samples = described + [s for s in dataset.samples if s.image not in listed]
    dataset.extend(replace(table, samples=[]))
    return dataset
