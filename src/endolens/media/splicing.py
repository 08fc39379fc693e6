"""Reading scattered parts of a file as one file, without a copy in memory or on disk."""

import io
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO


def open_spans(path: Path, spans: list[range]) -> BinaryIO:
    """A seekable file of these byte ranges, one after another."""
    return io.BufferedReader(_Spliced(path.open("rb"), spans))


class _Spliced(io.RawIOBase):
    def __init__(self, file: BinaryIO, spans: list[range]) -> None:
        self._file, self._spans = file, spans
        self._starts = list(accumulate(map(len, spans), initial=0))
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._starts[-1])[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._starts[-1]:
            return 0
        at = bisect_right(self._starts, self._position) - 1
        rest = self._spans[at][self._position - self._starts[at] :]
        self._file.seek(rest.start)
        data = self._file.read(min(len(buffer), len(rest)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
