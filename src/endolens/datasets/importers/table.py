"""Manifests, and tables of labels whose columns go by other names."""

import json
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from endolens.core.errors import DatasetError
from endolens.core.frames import NORMAL, Box, box_area
from endolens.datasets.dataset import Dataset
from endolens.datasets.importers.masks import holds_masks
from endolens.datasets.names import split_named
from endolens.datasets.samples import Sample, clean_label
from endolens.datasets.sheets import Row, column_key, read_sheet
from endolens.datasets.tree import Tree, is_file

_OWNERS = ("patient", "subject", "case", "exam", "video")
_TAILS = ("", "id", "no", "no.", "number", "#", "code", "name")
# For each field, the names that its column may have, best first.
_COLUMNS = {
    "image": "image imagepath imagefile imagename images filename filepath file path img imageid",
    "mask": "mask maskpath maskfile masks",
    "label": "label labels class classname findingclass diagnosis finding category",
    "boxes": "boxes",
    "group": " ".join(["group", *(owner + tail for owner in _OWNERS for tail in _TAILS)]),
    "source": "source",
    "split": "split subset set",
}
_NAMES = {field: names.split() for field, names in _COLUMNS.items()}
_KNOWN = {name for names in _NAMES.values() for name in names}
_EMPTY = {"", "na", "n/a", "#n/a", "nan", "null", "-"}


def read_table(path: Path, tree: Tree, *, outlined: bool = False) -> Dataset | None:
    """The table's rows, or `None` if it has no column of images.

    `outlined` says that masks or boxes lie beside the table.
    """
    sheet = read_sheet(path, _NAMES["image"], _KNOWN)
    if sheet is None:
        return None
    header, rows = sheet
    fields = _fields(path, header, rows, outlined)
    others = {
        name: index
        for index, name in enumerate(header)
        if name and column_key(name) not in _NAMES and index not in fields.values()
    }
    if "group" in fields and column_key(header[fields["group"]]) != "group":
        others[header[fields["group"]]] = fields["group"]
    renamed = [f"{f} from '{header[i]}'" for f, i in fields.items() if column_key(header[i]) != f]
    dataset = Dataset(forms={path: f"table ({', '.join(renamed)})" if renamed else "manifest"})
    blank = Sample(path, source=tree.root.name, split=split_named(path.stem))
    if "split" in fields:
        blank = replace(blank, split=None)
    rows.reverse()
    while rows:
        line, cells = rows.pop()  # its sample takes its place in memory
        try:
            if any(cells[len(header) :]):
                raise DatasetError("it has more cells than the header. Put such text in quotes")
            cells += [""] * (len(header) - len(cells))
            row = {name: cells[i] for name, i in fields.items() if cells[i].lower() not in _EMPTY}
            extra = {name: cells[i] for name, i in others.items() if cells[i]}
            dataset.samples.append(_sample(row, extra, blank, tree))
        except DatasetError as error:
            dataset.fault("bad row", f"{path}, row {line}: {error}.")
    return dataset


def _fields(path: Path, header: list[str], rows: list[Row], outlined: bool) -> dict[str, int]:
    keys = [column_key(name) for name in header]
    for key, count in Counter(keys).items():
        if key and count > 1:
            raise DatasetError(f"{path} has two columns named '{key}'. Rename or remove one.")
    outlined |= bool({"mask", "boxes"} & set(keys))
    fields = {}
    for field, names in _NAMES.items():
        # Beside outlines, a diagnosis describes the lesion. It is not the class to be learnt.
        usable = names[:4] if field == "label" and outlined else names
        if found := [keys.index(name) for name in usable if name in keys]:
            if field == "group":  # an empty `group` must not hide a column of patients
                found.sort(key=lambda at: not any(any(row[at : at + 1]) for _, row in rows))
            fields[field] = found[0]
    return fields


def _sample(row: dict[str, str], extra: dict[str, str], blank: Sample, tree: Tree) -> Sample:
    if "image" not in row:
        raise DatasetError("it names no image. Fill that cell or remove the row")
    split = split_named(row["split"]) if "split" in row else blank.split
    if "split" in row and not split:
        raise DatasetError(f"the split is '{row['split']}'. Write train, val or test")
    label = tree.classes(row.get("label", ""))
    if label == NORMAL != clean_label(row["label"]):  # renamed: what was marked is no lesion
        row = {name: cell for name, cell in row.items() if name not in ("mask", "boxes")}
    return Sample(
        image=_file(row["image"], tree, mask=False),
        mask=_file(row["mask"], tree, mask=True) if "mask" in row else None,
        label=label,
        boxes=_boxes(row["boxes"]) if "boxes" in row else (),
        group=row.get("group"),
        source=row.get("source", blank.source),
        split=split,
        extra=extra or blank.extra,
    )


def _file(name: str, tree: Tree, *, mask: bool) -> Path:
    """The file at this path from the table, or else the one below the table that it must mean."""
    text = os.path.normpath(os.path.join(tree.root, name.replace("\\", "/")))  # noqa: PTH118
    if is_file(text):
        return Path(text)
    found = tree.matches(name)
    if len(found) > 1:
        found = [p for p in found if holds_masks(tree.folders(p)) == mask] or found
    if len(found) > 1:
        raise DatasetError(f"{name} could be {found[0]} or {found[1]}. Give its folder too")
    return found[0] if found else Path(text)


def _boxes(text: str) -> tuple[Box, ...]:
    try:
        rows = json.loads(text)
        if rows and not isinstance(rows[0], list):
            rows = [rows]
        boxes = tuple((round(a), round(b), round(c), round(d)) for a, b, c, d in rows)
        if all(box[2] > box[0] and box_area(box) > 0 for box in boxes):
            return boxes
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        pass
    raise DatasetError(f"the boxes are {text[:60]}. Write [[left, top, right, bottom]], in pixels")
