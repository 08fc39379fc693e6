"""Unfinished work: files that only grow, and a checkpoint that says how far to trust them."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from pydantic import ConfigDict

from endolens.core.files import write_text
from endolens.core.records import Record
from endolens.scanning.cascade import Waiting
from endolens.scanning.linking import Linker
from endolens.scanning.results import FRAMES

ENDED = "ended.jsonl"
SEEN = "seen.jsonl"
_FILES = (FRAMES, ENDED, SEEN)
_CHECKPOINT = "checkpoint.json"


class Checkpoint(Record):
    """All that a scan needs in order to go on from `next_frame`."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    key: str  # of the input, the model and the settings
    next_frame: int
    linker: Linker
    recent: list[int]
    last_time_s: float | None
    leaders: list[tuple[bool, float]]
    flagged: int
    sizes: list[int]
    waiting: Waiting | None = None


class Journal:
    """Opens the work folder at its checkpoint if that is for the same `key`, or else empties it."""

    def __init__(self, work: Path, key: str, stack: ExitStack) -> None:
        self._work = work
        self.resumed = self._read_checkpoint(key)
        if self.resumed:
            for name, size in zip(_FILES, self.resumed.sizes, strict=True):
                os.truncate(work / name, size)
        else:
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir(parents=True)
        self.frames, self.ended, self.seen = (
            stack.enter_context((work / name).open("a", encoding="utf-8", newline=""))
            for name in _FILES
        )

    def flush(self) -> list[int]:
        """Hand everything to the system, and return the files' sizes."""
        for file in (self.frames, self.ended, self.seen):
            file.flush()
        return [(self._work / name).stat().st_size for name in _FILES]

    def save(self, checkpoint: Checkpoint) -> None:
        write_text(self._work / _CHECKPOINT, checkpoint.model_dump_json())

    def retire(self) -> None:
        """Give up resuming, because the work is about to be moved out."""
        for file in (self.frames, self.ended, self.seen):
            file.close()
        (self._work / _CHECKPOINT).unlink(missing_ok=True)

    def _read_checkpoint(self, key: str) -> Checkpoint | None:
        with suppress(OSError, ValueError):
            content = (self._work / _CHECKPOINT).read_bytes()
            checkpoint = Checkpoint.model_validate_json(content)
            sizes = zip(_FILES, checkpoint.sizes, strict=True)
            if checkpoint.key == key and all(
                (self._work / n).stat().st_size >= s for n, s in sizes
            ):
                return checkpoint
        return None
