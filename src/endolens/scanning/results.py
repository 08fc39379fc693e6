"""The files of a scan's folder, and how to read them."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from endolens.core.errors import InputError
from endolens.core.findings import Coverage, Finding, Report, State
from endolens.core.frames import Box
from endolens.core.predictions import Outline
from endolens.core.records import Record, read_record
from endolens.core.tables import unguard
from endolens.media.folders import OURS

FINDINGS = "findings.json"
FRAMES = "frames.csv"
SIGHTINGS = "sightings.jsonl"
REVIEW = "review.html"
INDEX = "index.html"
DECISIONS = "*decisions*.json"
PRIVATE = OURS
"""A hidden folder for what only this machine needs: the input's path, the lock, unfinished work."""
ORIGIN = f"{PRIVATE}/origin"

_STATES: dict[str, State] = {state: state for state in get_args(State)}


class Origin(Record):
    """The input that a scan's folder belongs to."""

    path: str  # empty for a device or a stream
    fingerprint: str


class FrameRow(NamedTuple):
    """One row of `frames.csv`."""

    frame: int
    name: str
    time_s: float | None
    state: State
    score: float | None  # None for an unreadable frame
    flagged: bool
    colour: str  # the mean of the field of view as "#rrggbb"; empty for an unreadable frame
    reason: str = ""  # why the frame is not assessable or unreadable


class Sighting(Record):
    """One line of `sightings.jsonl`: where a finding is in one of its frames."""

    frame: int
    finding: str
    score: float
    box_xyxy: Box
    outline: Outline


@dataclass(frozen=True)
class Scan:
    """The result for one input."""

    folder: Path
    report: Report

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    @property
    def status(self) -> Literal["complete", "incomplete"]:
        return self.report.status

    @property
    def coverage(self) -> Coverage:
        return self.report.coverage

    @property
    def source_path(self) -> Path | None:
        """Where the input was when it was scanned, if it was a file or folder."""
        origin = read_origin(self.folder)
        return Path(origin.path) if origin and origin.path else None


def read_origin(folder: Path) -> Origin | None:
    try:
        return Origin.model_validate(json.loads((folder / ORIGIN).read_bytes()))
    except (OSError, ValueError):
        return None


def read_scan(folder: Path) -> Scan:
    path = folder / FINDINGS
    if not path.is_file():
        raise InputError(f"{folder} is not a scan's folder. Give one that holds {FINDINGS}.")
    return Scan(folder, read_record(path, Report, "Scan the input again."))


def read_frames(folder: Path) -> list[FrameRow]:
    """The rows of a scan's `frames.csv`: none, if the scan has not finished."""
    return list(stream_frames(folder))


def stream_frames(folder: Path) -> Iterator[FrameRow]:
    path = folder / FRAMES
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            rows = csv.reader(file)
            if tuple(next(rows, ())) != FrameRow._fields:
                raise ValueError("unknown columns")
            for frame, name, time_s, state, score, flagged, colour, reason in rows:
                yield FrameRow(
                    int(frame),
                    unguard(name),
                    float(time_s) if time_s else None,
                    _STATES[state],
                    float(score) if score else None,
                    flagged == "1",
                    colour,
                    unguard(reason),
                )
        except (ValueError, KeyError, csv.Error) as error:
            raise InputError(f"{path} was changed or damaged. Scan the input again.") from error


def read_sightings(folder: Path) -> Iterator[Sighting]:
    """Every detection that belongs to a finding, in the order of the frames."""
    path = folder / SIGHTINGS
    with path.open("rb") as file:
        try:
            yield from map(Sighting.model_validate_json, file)
        except ValueError as error:
            raise InputError(f"{path} is damaged. Scan the input again.") from error
