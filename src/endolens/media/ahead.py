"""Decoding large pictures on several threads, ahead of their use."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(os.cpu_count() or 1, 6)
_LARGE = 3 * 400 * 400  # bytes; a smaller picture is mostly Python's work, which threads only slow


def read_ahead(read: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, which turns to threads once `read` has given a large picture."""
    items = iter(items)
    for result in map(read, items):
        yield result
        if isinstance(result, np.ndarray) and result.nbytes > _LARGE:
            break
    waiting: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(_THREADS)
    try:
        for item in items:
            waiting.append(pool.submit(read, item))
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
