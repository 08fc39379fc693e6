"""MNIST and CIFAR-100, whose pictures come packed in arrays. They are unpacked to a cache."""

import gzip
import io
import os
import pickle
import re
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from endolens.core.errors import DatasetError
from endolens.core.files import file_digest
from endolens.datasets.dataset import Dataset
from endolens.datasets.samples import Sample, Split
from endolens.datasets.sheets import MAX_BYTES, MAX_ROWS, read_text, refuse_oversize
from endolens.datasets.tree import Tree
from endolens.media.images import write_image

_IDX = re.compile(r"(train|t10k)-(images|labels)[-.]idx[13]-ubyte(\.gz)?")
_CIFAR_SPLITS: tuple[Split, ...] = ("train", "test")


def read_mnist(tree: Tree) -> Dataset | None:
    files = {m.group(1, 2): path for path in tree.files if (m := _IDX.fullmatch(path.name))}
    if not files:
        return None
    dataset = Dataset(forms={tree.root: "MNIST"})
    for part in sorted({part for part, _ in files}, reverse=True):
        if (part, "images") not in files or (part, "labels") not in files:
            raise DatasetError(f"{tree.root} needs both the images and the labels of '{part}'.")
        path, split = files[part, "images"], _CIFAR_SPLITS[part != "train"]
        labels = list(map(str, _idx(files[part, "labels"], 1)))
        dataset.samples += _unpacked(tree, path, _idx(path, 3), labels, "mnist", split)
    return dataset


def _idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            _, *shape = struct.unpack(f">{dimensions + 1}I", file.read(4 * dimensions + 4))
            content = file.read(MAX_BYTES + 1)
        refuse_oversize(path, len(content))
        return np.frombuffer(content, np.uint8).reshape(shape)
    except (struct.error, zlib.error, ValueError, EOFError, gzip.BadGzipFile) as error:
        raise DatasetError(f"{path} is damaged or cut off. Download it again.") from error


def read_cifar(tree: Tree) -> Dataset | None:
    index = next((p for p in tree.files if p.name in ("meta", "fine_label_names.txt")), None)
    if index is None:
        return None
    pickled = index.name == "meta"
    files = {
        split: index.with_name(split if pickled else f"{split}.bin") for split in _CIFAR_SPLITS
    }
    files = {split: path for split, path in files.items() if path.is_file()}
    if not files:
        return None
    dataset = Dataset(forms={tree.root: "CIFAR-100"})
    for split, path in files.items():
        refuse_oversize(path)
        try:
            if pickled:
                names = [_text(name) for name in _unpickle(index)["fine_label_names"]]
                batch = _unpickle(path)
                numbers, pixels = batch["fine_labels"], np.frombuffer(batch["data"].raw, np.uint8)
            else:  # each record is the coarse class, the fine class and the pixels
                names = read_text(index).split()
                records = np.fromfile(path, np.uint8).reshape(-1, 3074)
                numbers, pixels = records[:, 1], records[:, 2:]
            pictures = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            labels = [names[number] for number in numbers]
        except Exception as error:  # a damaged pickle raises errors of many types
            raise DatasetError(f"{path} is not CIFAR-100 as published: {error}.") from error
        dataset.samples += _unpacked(tree, path, pictures, labels, "cifar-100", split)
    return dataset


class _Inert:
    """Stands in for NumPy's classes in a pickle, and keeps only an array's bytes."""

    def __init__(self, *arguments: Any) -> None:
        self.raw = arguments[0] if arguments else b""

    def __setstate__(self, state: Any) -> None:
        self.raw = state[-1]


class _DataOnly(pickle.Unpickler):
    """Reads lists, numbers and text. Nothing that the file names is imported or called."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy":
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how old protocols store bytes
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _unpickle(path: Path) -> dict[str, Any]:
    refuse_oversize(path)
    content = _DataOnly(io.BytesIO(path.read_bytes()), encoding="bytes").load()
    return {_text(key): value for key, value in content.items()}


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode()


def _unpacked(
    tree: Tree,
    path: Path,
    pictures: NDArray[np.uint8],
    labels: Sequence[str],
    source: str,
    split: Split,
) -> list[Sample]:
    if len(pictures) != len(labels) or len(labels) > MAX_ROWS or not pictures.size:
        raise DatasetError(f"{path} has {len(pictures):,} pictures for {len(labels):,} labels.")
    cache = Path(os.environ.get("ENDOLENS_CACHE") or Path.home() / ".cache" / "endolens")
    folder = cache.absolute() / f"{source}-{split}-{file_digest(path)[:16]}"
    present = {file.name for file in folder.glob("*.png")}
    samples = []
    for number, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        image = folder / f"{split}-{number}.png"
        if image.name not in present:
            write_image(image, picture)
        samples.append(Sample(image, label=tree.classes(label), source=source, split=split))
    return samples
