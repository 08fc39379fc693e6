"""What a scan reports: the content of `findings.json`."""

from typing import Literal

from endolens.core.frames import Box, Size
from endolens.core.predictions import Outline
from endolens.core.records import Record

State = Literal["analysed", "not_assessable", "unreadable"]


class Neighbour(Record):
    """A small picture of the field of view shortly before or after a finding's best frame."""

    frame: int
    picture: str


class Check(Record):
    """What a second model made of a finding, whose score is then the lower of these two."""

    read_score: float  # of the model that read every frame
    check_score: float  # of the second, inside the finding: the highest over `frames`
    doubted: bool  # whether that is below the second model's threshold
    frames: tuple[int, ...]
    outlined: bool  # whether the finding's box and outline are the second model's


class Finding(Record):
    """One lesion. Coordinates are pixels of the upright source frame."""

    id: str
    label: str
    score: float
    first_frame: int
    last_frame: int
    best_frame: int
    start_s: float | None
    end_s: float | None
    best_s: float | None
    box_xyxy: Box
    outline: Outline
    name: str  # the best frame's file in a folder, or else empty
    flagged: bool  # false for a frame that is listed only because of `--top`
    size_hw: Size
    field_xyxy: Box  # the part of the frame that the pictures show
    picture: str  # like the other pictures, a path from the scan's folder
    heat: str  # a grey picture of the evidence
    neighbours: tuple[Neighbour, ...]
    check: Check | None = None

    @property
    def doubted(self) -> bool:
        return self.check is not None and self.check.doubted


def polygon(outline: Outline, box_xyxy: Box) -> Outline:
    """The outline, or the box's corners where there is none."""
    left, top, right, bottom = box_xyxy
    corners = (left, top), (right, top), (right, bottom), (left, bottom)
    return outline if len(outline) > 2 else corners


class Gap(Record):
    """A stretch of frames that was not assessable or not read."""

    state: State
    reason: str
    first_frame: int
    last_frame: int
    start_s: float | None
    end_s: float | None


class Coverage(Record):
    """How much of the input was read. The three states add up to `frames`."""

    frames: int
    analysed: int
    not_assessable: int
    unreadable: int
    gaps: tuple[Gap, ...]


class ModelSummary(Record):
    """What a reader needs to know about the model behind a scan."""

    name: str
    fingerprint: str
    task: Literal["segmentation", "classification"]
    classes: tuple[str, ...]
    threshold: float
    precision: str
    summary: str
    limits: tuple[str, ...]
    leak_override: str | None = None


class Source(Record):
    """The input of a scan. Its path is left out, since folders are often named after patients."""

    name: str
    kind: Literal["video", "sequence", "stills"]
    fingerprint: str
    duration_s: float | None
    synthetic: bool = False


class Report(Record):
    """The content of `findings.json`."""

    format: Literal[1] = 1
    id: str  # the same for the same input, model and settings; a reader's decisions refer to it
    status: Literal["complete", "incomplete"]
    source: Source
    model: ModelSummary
    coverage: Coverage
    findings: tuple[Finding, ...]
    omitted: int = 0  # flagged findings that `--top` left out
    finished: bool = True  # false while the scan runs, and after it was stopped or failed
    checker: ModelSummary | None = None  # the second model, which checked the flagged findings
