"""What is known about the public endoscopy sets: their class, and which frames share a video."""

import re
from bisect import bisect_left
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from endolens.core.errors import DatasetError
from endolens.core.frames import NORMAL
from endolens.datasets.dataset import Dataset
from endolens.datasets.importers.objects import corners, noting_faults
from endolens.datasets.samples import Sample, Split
from endolens.datasets.sheets import read_sheet
from endolens.datasets.tree import Tree

# The start of a folder's name, without case or punctuation: the source, and its published name.
_POLYP_SETS = {
    "(cvc)?clinicdb|cvc612": ("clinicdb", "CVC-ClinicDB"),
    "(cvc)?colondb": ("colondb", "CVC-ColonDB"),
    "cvc300": ("cvc-300", "CVC-300"),
    "etis(larib|$)": ("etis", "ETIS"),
    "kvasircapsuleseg": ("kvasir-capsule-seg", "KvasirCapsule-SEG"),
    "kvasir(seg|$)": ("kvasir", "Kvasir-SEG"),
}
# fmt: off
_CLINICDB_ENDS = (
    25, 50, 67, 78, 103, 126, 151, 177, 199, 205, 227, 252, 277, 297, 317, 342, 363, 383, 408, 428,
    447, 466, 478, 503, 528, 546, 571, 591, 612,
)
# The last frame of each video, and that video's number.
_VIDEOS = {
    "clinicdb": {last: number for number, last in enumerate(_CLINICDB_ENDS, 1)},
    "colondb": {
        38: 1, 60: 2, 76: 3, 97: 5, 148: 6, 155: 7, 203: 9, 208: 10, 263: 11, 273: 14, 300: 15,
        320: 4, 340: 8, 360: 12, 380: 13,
    },
}
# fmt: on
_FOLDS: dict[str, Split] = {"split_0.csv": "train", "split_1.csv": "test"}


def name_polyp_sets(tree: Tree, dataset: Dataset) -> Dataset:
    """Give the images and masks of a published set their source, class and video."""
    known = {
        folder: _polyp_set(tree, folder) for folder in {s.image.parent for s in dataset.samples}
    }
    titles = set()
    for index, sample in enumerate(dataset.samples):
        source, title = known[sample.image.parent]
        if not title:
            continue
        if not source:  # PraNet's training folder mixes two sets, under their own file names
            source = "clinicdb" if sample.image.stem.isdecimal() else "kvasir"
        titles.add(title)
        dataset.samples[index] = replace(
            sample,
            label=sample.label or tree.classes("polyp"),
            group=_video(source, sample.image.stem) or sample.group,
            source=source,
            split=sample.split or ("test" if tree.root.parent.name == "TestDataset" else None),
        )
    if titles:
        dataset.forms[tree.root] += f" ({', '.join(sorted(titles))})"
    return dataset


def _polyp_set(tree: Tree, folder: Path) -> tuple[str, str]:
    for name in reversed(folder.parts[len(tree.root.parts) - 1 :]):
        for pattern, names in _POLYP_SETS.items():
            if re.match(pattern, re.sub(r"[\W_]", "", name.lower())):
                return names
        if name == "TrainDataset" and any(path.name.startswith("cju") for path in tree.images):
            return "", "PraNet's training set"
    return "", ""


def _video(source: str, stem: str) -> str | None:
    if source == "kvasir-capsule-seg":
        return stem.partition("_")[0]
    source = "colondb" if source == "cvc-300" else source
    ends = list(_VIDEOS.get(source, ()))
    if ends and stem.isdecimal() and 1 <= int(stem) <= ends[-1]:
        return f"{source}-{_VIDEOS[source][ends[bisect_left(ends, int(stem))]]}"
    return None


def capsule_root(path: Path) -> Path | None:
    """Kvasir-Capsule's folder, if the path is that folder, its metadata or an official fold."""
    root = path if path.is_dir() else path.parents[path.name in _FOLDS]
    own = path == root or path.name in ("metadata.csv", *_FOLDS)
    there = (root / "metadata.csv").is_file() and (root / "labelled_images").is_dir()
    return root if own and there else None


def read_capsule(tree: Tree, path: Path) -> Dataset:
    """Kvasir-Capsule, with its first official fold as `train` and its second as `test`."""
    folds = {
        row["filename"]: _FOLDS[fold.name]
        for fold in tree.ending(*_FOLDS)
        if fold.name in _FOLDS
        for row in _rows(fold)
    }
    frames: dict[str, list[dict[str, str]]] = {}
    for row in _rows(tree.root / "metadata.csv"):
        if path.name not in _FOLDS or folds.get(row["filename"]) == _FOLDS[path.name]:
            frames.setdefault(row["filename"], []).append(row)
    dataset = Dataset(forms={path: "Kvasir-Capsule"})
    for name, rows in frames.items():
        with noting_faults(dataset, f"{path}, {name}"):
            expected = tree.root / "labelled_images" / rows[0]["finding_class"] / name
            marked = [r for r in rows if r.get("x1") and tree.classes(r["finding_class"]) != NORMAL]
            sample = Sample(
                next(iter(tree.named(name)), expected),
                label=tree.classes(*(row["finding_class"] for row in rows)),
                boxes=tuple(corners(_extent(row)) for row in marked),
                group=rows[0]["video_id"],
                source="kvasir-capsule",
                split=folds.get(name),
            )
            dataset.samples.append(sample)
    return dataset


def _rows(path: Path) -> list[dict[str, str]]:
    if not (sheet := read_sheet(path, {"filename"})):
        raise DatasetError(f"{path} has no 'filename' column. Use the file as it was published.")
    header, rows = sheet
    return [dict(zip_longest(header, cells, fillvalue="")) for _, cells in rows]


def _extent(row: dict[str, str]) -> tuple[float, ...]:
    xs, ys = ([float(row[f"{axis}{corner}"]) for corner in "1234"] for axis in "xy")
    return min(xs), min(ys), max(xs), max(ys)
