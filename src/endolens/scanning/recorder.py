"""Turning frames and their predictions, one by one, into a scan's folder."""

import csv
import heapq
import json
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import cv2

from endolens.core.findings import Finding, Source, State
from endolens.core.frames import Frame, Unreadable
from endolens.core.predictions import Prediction
from endolens.core.tables import guard
from endolens.media.quality import assess
from endolens.runtime.model import Model
from endolens.scanning import earlier, folders, summary
from endolens.scanning.cascade import Cascade, Waiting
from endolens.scanning.checker import Checker
from endolens.scanning.journal import ENDED, SEEN, Checkpoint, Journal
from endolens.scanning.linking import Linker, Method
from endolens.scanning.masks import mask_names, stage_mask
from endolens.scanning.pictures import Gallery
from endolens.scanning.results import PRIVATE, SIGHTINGS, FrameRow, Scan, stream_frames
from endolens.scanning.tracks import Moment, Track

# Seconds between the small pictures around a finding. A capsule's frames are far apart already.
_SPACING_S: dict[Method, float | None] = {"track": 0.25, "triage": 0.0, "separate": None}


def as_text(name: str) -> str:
    """A file's name, with the bytes that are not UTF-8 replaced."""
    return os.fsencode(name).decode(errors="replace")


def scan_key(
    source: Source, model: Model, checker: Checker | None, top: int | None, masks: bool
) -> str:
    """Equal for two scans exactly when they would give the same result."""
    # What is at its default is left out, so that an upgrade does not restart a stopped scan.
    parts = [source, model.card.model_dump_json(exclude_unset=True), model.precision, top, masks]
    if model.device != "cpu":
        parts.append(model.device)
    if checker:
        parts += checker.card_digest, checker.summary.precision
    return summary.digest(*parts)


class Recorder:
    """Records one scan into a folder from `claim_folder`. Use it in a `with` block.

    Nothing of an earlier result changes until `finish`. If the folder holds a checkpoint of the
    same scan, the recorder starts there, and the frames must start at `next_frame`.
    """

    def __init__(
        self,
        folder: Path,
        source: Source,
        model: Model,
        *,
        checker: Checker | None = None,
        top: int | None = None,
        masks: bool = False,
    ) -> None:
        self._folder, self._source, self._model = folder, source, model
        self._checker, self._top, self._masks = checker, top, masks
        self._work = folder / PRIVATE / "work"
        self._key = scan_key(source, model, checker, top, masks)
        self._notice = summary.unfinished_report(source, model)
        method: Method = "track" if model.card.task == "segmentation" else "triage"
        self._linker = Linker.start(
            "separate" if source.kind == "stills" else method, spares=top is not None
        )
        self._leaders: list[tuple[bool, float]] = []  # a heap of the `top` best so far
        self._flagged = 0
        self._last_time_s: float | None = None
        self.next_frame = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(folders.exclusive(self._folder))
            folders.mark_unfinished(self._folder, self._notice)
            self._journal = Journal(self._work, self._key, stack)
            self._rows = csv.writer(self._journal.frames)
            if saved := self._journal.resumed:
                self.next_frame, self._last_time_s = saved.next_frame, saved.last_time_s
                self._linker, self._leaders = saved.linker, saved.leaders
                self._flagged = saved.flagged
            else:
                self._rows.writerow(FrameRow._fields)
            spacing_s = _SPACING_S[self._linker.method]
            self._gallery = Gallery(self._work, saved.recent if saved else [], spacing_s)
            waiting = (saved.waiting if saved else None) or Waiting()
            self._cascade = Cascade(self._checker, waiting) if self._checker else None
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def found(self) -> int:
        """The number of findings so far."""
        return self._flagged + sum(track.flagged for track in self._linker.tracks)

    def add(self, frame: Frame | Unreadable, prediction: Prediction | None) -> None:
        """Take the next frame. Its quality decides its state, and never whether it is flagged."""
        self.next_frame = frame.index + 1
        name = as_text(frame.name)
        if isinstance(frame, Unreadable):
            self._write_row(frame, name, "unreadable", "", 0, "", as_text(frame.reason))
            return
        if prediction is None:
            raise ValueError("A decoded frame needs a prediction.")
        flaw = assess(prediction.view)
        red, green, blue, _ = map(round, cv2.mean(prediction.view))
        self._write_row(
            frame,
            name,
            "not_assessable" if flaw else "analysed",
            f"{prediction.score:.6f}",
            int(prediction.flagged),
            f"#{red:02x}{green:02x}{blue:02x}",
            flaw or "",
        )
        if self._masks:
            stage_mask(self._work, frame.index, prediction)
        now = Moment(
            frame.index, name, frame.time_s, prediction.size_hw, frame.field_xyxy, not flaw
        )
        ended = self._linker.update(now, prediction)
        tracks = self._linker.tracks + ended
        self._gallery.add(frame, prediction, self._last_time_s, tracks)
        if self._cascade:
            self._cascade.add(frame, prediction, tracks)
        self._last_time_s = frame.time_s
        for track in tracks:
            if track.last is now and prediction.flagged:
                seen = track.latest
                line = (now.index, track.key, round(seen.score, 6), seen.box_xyxy, seen.outline)
                self._journal.seen.write(json.dumps(line) + "\n")
        self._keep(ended)

    def checkpoint(self) -> None:
        """Save the work so far, so that a later run can go on from here."""
        self._gallery.flush()
        self._journal.save(
            Checkpoint(
                key=self._key,
                next_frame=self.next_frame,
                linker=self._linker,
                recent=self._gallery.recent,
                last_time_s=self._last_time_s,
                leaders=self._leaders,
                flagged=self._flagged,
                sizes=self._journal.flush(),
                waiting=self._cascade.waiting() if self._cascade else None,
            )
        )

    def finish(self) -> Scan:
        """End the open findings, and put the result in the place of any earlier one."""
        self._keep(self._linker.close())
        self._journal.flush()
        findings = self._rank()
        coverage = summary.measure_coverage(stream_frames(self._work))
        omitted = self._flagged - sum(finding.flagged for finding in findings)
        checker = self._checker.summary if self._checker else None
        report = summary.finished_report(
            self._source, self._model, checker, coverage, findings, omitted
        )
        names = mask_names(stream_frames(self._work)) if self._masks else {}
        for finding in findings:
            pictures = (finding.picture, finding.heat, *(n.picture for n in finding.neighbours))
            names.update(zip(pictures, pictures, strict=True))
        folders.refuse_foreign(self._folder, names)
        earlier.keep_if_outdated(self._folder, report)
        self._journal.retire()
        folders.publish(self._folder, self._work, names, self._notice, report)
        shutil.rmtree(self._work)
        return Scan(self._folder, report)

    def _write_row(
        self,
        frame: Frame | Unreadable,
        name: str,
        state: State,
        score: str,
        flagged: int,
        colour: str,
        reason: str,
    ) -> None:
        self._rows.writerow(
            (frame.index, guard(name), frame.time_s, state, score, flagged, colour, guard(reason))
        )

    def _keep(self, ended: Sequence[Track]) -> None:
        for track in ended:
            self._flagged += track.flagged
            if self._cascade and track.flagged:
                track = self._cascade.check(track)
            if self._top is not None:
                rank = (track.flagged, track.score)
                if len(self._leaders) < self._top:
                    heapq.heappush(self._leaders, rank)
                elif heapq.heappushpop(self._leaders, rank) is rank:
                    continue  # it cannot make the list, so its pictures are never drawn
            self._journal.ended.write(self._gallery.finding(track).model_dump_json() + "\n")

    def _rank(self) -> list[Finding]:
        """Number the findings, best first, and write their sightings under those numbers."""
        with (self._work / ENDED).open("rb") as file:
            ended = list(map(Finding.model_validate_json, file))
        ended.sort(key=lambda finding: (not finding.flagged, -finding.score, finding.best_frame))
        findings = ended[: self._top]
        ids = {finding.id: f"F{rank}" for rank, finding in enumerate(findings, 1)}
        with (self._work / SEEN).open("rb") as seen, (self._work / SIGHTINGS).open("w") as file:
            for frame, key, score, box, outline in map(json.loads, seen):
                if key in ids:
                    line = {"frame": frame, "finding": ids[key], "score": score}
                    file.write(json.dumps(line | {"box_xyxy": box, "outline": outline}) + "\n")
        return [finding.model_copy(update={"id": ids[finding.id]}) for finding in findings]
