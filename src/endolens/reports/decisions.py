"""A reader's decisions, as the review page saves them, and the scans that they belong to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt

from endolens.core.errors import InputError
from endolens.core.findings import Finding
from endolens.core.frames import Box
from endolens.core.predictions import Outline
from endolens.core.records import Record, read_record
from endolens.scanning.earlier import earlier_scans
from endolens.scanning.results import DECISIONS, Scan


class Decision(Record):
    """A verdict on a finding, or a lesion that the model missed.

    It has its own frames and box, so that it outlives the scan on which it was made.
    """

    id: str
    verdict: Literal["undecided", "accepted", "rejected", "missed"]
    label: str
    note: str = ""
    frame: NonNegativeInt  # the one that the reader was shown
    first_frame: int
    last_frame: int
    time_s: float | None = None
    box_xyxy: Box | None = None  # a missed lesion may have only a frame
    outline: Outline = ()

    @classmethod
    def undecided(cls, finding: Finding) -> "Decision":
        shared = {"id", "label", "first_frame", "last_frame", "box_xyxy", "outline"}
        return cls(
            verdict="undecided",
            frame=finding.best_frame,
            time_s=finding.best_s,
            **finding.model_dump(include=shared),
        )


class Decisions(Record):
    """The content of a decisions file. It lists the undecided findings too."""

    format: Literal[1] = 1
    scan: str  # the report's id
    study: str
    source: str  # the input's fingerprint
    model: str
    task: Literal["segmentation", "classification"]
    decisions: tuple[Decision, ...]


@dataclass(frozen=True)
class Review:
    """A scan, with what a reader made of it."""

    scan: Scan
    saved: Decisions | None = None
    source: Path | None = None  # where the input is now, if it has moved

    @property
    def name(self) -> str:
        return self.scan.folder.name

    def entries(self) -> Iterator[tuple[Decision, Finding | None]]:
        """Each finding with the decision on it, and then the lesions that were marked as missed."""
        saved = {one.id: one for one in self.saved.decisions} if self.saved else {}
        for finding in self.scan.findings:
            decision = Decision.undecided(finding)
            if finding.id in saved:
                said = saved[finding.id].model_dump(include={"verdict", "label", "note"})
                decision = decision.model_copy(update=said)
            yield decision, finding
        yield from ((one, None) for one in saved.values() if one.verdict == "missed")

    def standing(self) -> list[tuple[Decision, Finding | None]]:
        """The entries that were not rejected."""
        return [entry for entry in self.entries() if entry[0].verdict != "rejected"]


def read_decisions(path: Path) -> Decisions:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give one that the review page saved.")
    return read_record(path, Decisions, "Save the decisions again from the review page.")


def match_decisions(
    scans: Sequence[Scan], given: Sequence[Path], *, any_scan: bool
) -> list[Decisions | None]:
    """The decisions on each scan: from the given files, or else from a file in its folder.

    With `any_scan`, those made on another scan of the same input count too.
    """
    files = {path: read_decisions(path) for path in given}
    for path, saved in files.items():
        if not any(_is_about(saved, scan) for scan in scans):
            raise InputError(f"{path} belongs to the study {saved.study}, which was not given.")
    ids = {scan.report.id for scan in scans}

    def offered(scan: Scan) -> dict[Path, Decisions]:
        """A file that was made on one of these scans is for that scan alone."""
        others = ids - {scan.report.id}
        return {path: saved for path, saved in files.items() if saved.scan not in others}

    return [_choose(scan, offered(scan), any_scan) for scan in scans]


def _is_about(saved: Decisions, scan: Scan) -> bool:
    return saved.source == scan.report.source.fingerprint


def _choose(scan: Scan, given: dict[Path, Decisions], any_scan: bool) -> Decisions | None:
    files = {path: saved for path, saved in given.items() if _is_about(saved, scan)}
    if not files:
        files = {path: read_decisions(path) for path in sorted(scan.folder.glob(DECISIONS))}
    for path, saved in files.items():
        if not _is_about(saved, scan):
            raise InputError(f"{path} belongs to the study {saved.study}. Move it to that folder.")
    files = {path: saved for path, saved in files.items() if saved.scan == scan.report.id} or files
    if len(set(files.values())) > 1:
        raise InputError(
            f"{' and '.join(map(str, files))} hold different decisions on {scan.folder.name}. "
            "Choose one with --decisions."
        )
    for path, saved in files.items():
        if saved.scan != scan.report.id and not any_scan:
            for kept in earlier_scans(scan):
                if kept.report.id == saved.scan:
                    raise InputError(
                        f"{path} was made on an earlier scan, which is kept in {kept.folder}. "
                        "Convert that folder with it, and keep the file there."
                    )
            raise InputError(
                f"{path} was made on another scan of {scan.folder.name}, by {saved.model}, so only "
                "a manifest can use it. Leave it out, or move it from the scan's folder."
            )
    return next(iter(files.values()), None)
