"""Keeping freed memory for the next training step."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# mallopt's parameters, each with its value while training, and one as glibc would have it.
_TRIM_THRESHOLD = (-1, -1, 64 << 20)
_MMAP_MAX = (-4, 0, 65_536)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc hands each large tensor back to the kernel, which must then map and zero it again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, training, _ in (_TRIM_THRESHOLD, _MMAP_MAX):
        libc.mallopt(parameter, training)
    try:
        yield
    finally:
        for parameter, _, usual in (_TRIM_THRESHOLD, _MMAP_MAX):
            libc.mallopt(parameter, usual)
        libc.malloc_trim(0)
