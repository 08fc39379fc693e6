"""Thumbnails in a temporary file, since a large data set's would fill the memory."""

import mmap
from typing import IO

import numpy as np
from numpy.typing import NDArray

from endolens.core.frames import Map
from endolens.datasets.likeness import SIDE, Thumbnail

_PAGE = np.dtype(
    [
        ("spectrum", np.float32, (8, 8)),  # first, so that it can be read alone
        ("size_hw", np.int32, 2),
        ("grey", np.uint8, (SIDE, SIDE)),
        ("colour", np.uint8, (SIDE // 4, SIDE // 4, 3)),
    ]
)


class Album:
    """A page for each sample's position. For one thread at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __setitem__(self, index: int, thumb: Thumbnail) -> None:
        page = np.array((thumb.spectrum, thumb.size_hw, thumb.grey, thumb.colour), _PAGE)
        self._file.seek(index * _PAGE.itemsize)
        self._file.write(page.tobytes())

    def __getitem__(self, index: int) -> Thumbnail:
        [page] = np.frombuffer(self._read(index, _PAGE.itemsize), _PAGE)
        size_hw = tuple(page["size_hw"].tolist())
        return Thumbnail(size_hw, page["grey"], page["colour"], page["spectrum"])

    def spectra(self, indices: NDArray[np.intp]) -> Map:
        """A new array. Its memory is mapped, so that the system has it back when it is dropped."""
        size = _PAGE["spectrum"].itemsize
        memory = mmap.mmap(-1, len(indices) * size)
        for index in map(int, indices):
            memory.write(self._read(index, size))
        return np.frombuffer(memory, np.float32).reshape(-1, 8, 8)

    def _read(self, index: int, size: int) -> bytes:
        self._file.seek(index * _PAGE.itemsize)
        return self._file.read(size)
