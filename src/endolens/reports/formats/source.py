"""Going back to a scan's input for its frames, of which only the field of view is let out."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from endolens.core.errors import InputError
from endolens.core.files import write_text
from endolens.core.frames import Box, Frame, Pixels, Size, Unreadable
from endolens.media.folders import OURS
from endolens.media.images import read_image, write_image
from endolens.media.pictures import resize
from endolens.media.study import Study, open_study
from endolens.reports.decisions import Review
from endolens.scanning.pictures import hide_corners
from endolens.scanning.results import Scan, read_origin, stream_frames

_WORTH_A_JUMP = 64  # frames of a folder. A video is best read once, from start to end.


def frame_rate(scan: Scan) -> float | None:
    """The mean number of frames a second, if the frames have times."""
    times = [row.time_s for row in stream_frames(scan.folder) if row.time_s is not None]
    length_s = times[-1] - times[0] if times else 0
    return (len(times) - 1) / length_s if length_s > 0 else None


def was_live(review: Review) -> bool:
    """Whether the input was a device or a stream, which cannot be read again."""
    origin = read_origin(review.scan.folder)
    return origin is not None and not origin.path


def source_path(review: Review) -> Path:
    if was_live(review):
        raise InputError(f"{review.name} came from a device or a stream, which was not recorded.")
    path = review.source or review.scan.source_path
    if path is None or not path.exists():
        raise InputError(
            f"The input of {review.name} is not at {path or 'a known place'}. "
            "Give it with --source."
        )
    return path


def open_source(review: Review) -> Study:
    path = source_path(review)
    # A folder's videos were either studies of their own or frames that were not read.
    for stills_only in (True, False) if path.is_dir() else (True,):
        study = open_study(path, stills_only=stills_only)
        if study.fingerprint == review.scan.report.source.fingerprint:
            return study
    raise InputError(
        f"{path} is not what was scanned as {review.name}, or has changed since. "
        "Give the original with --source."
    )


def source_frames(review: Review, study: Study, start: int = 0) -> Iterator[Frame | Unreadable]:
    return study.frames(start=start, ordered=review.scan.report.source.kind != "stills")


def picture_name(review: Review, frame: int) -> str:
    """A file name that no frame of another study shares."""
    return f"{review.name}-{review.scan.report.source.fingerprint[:8]}-{frame}.png"


def write_picture(path: Path, pixels: Pixels) -> None:
    """Write a frame or a mask. A folder that is made for them is passed over by later scans."""
    if not path.parent.exists():
        write_text(path.parent / OURS, "")
    write_image(path, pixels)


def without_border(frame: Frame) -> Pixels:
    """The whole frame, black outside the field of view, where names are often printed."""
    left, top, right, bottom = frame.field_xyxy
    view = hide_corners(frame.picture.rgb()[top:bottom, left:right])
    return _on_black(view, frame.field_xyxy, frame.picture.size_hw)


def pictures_at(review: Review, indices: Collection[int]) -> Iterator[tuple[int, Pixels]]:
    """Those of these frames that can be had, in order and without their borders."""
    if was_live(review):
        yield from _kept_pictures(review, indices)
        return
    study = open_source(review)
    runs: list[list[int]] = []
    for index in sorted(indices):
        if not runs or (study.kind == "folder" and index - runs[-1][-1] > _WORTH_A_JUMP):
            runs.append([])
        runs[-1].append(index)
    for run in runs:
        for frame in source_frames(review, study, run[0]):
            if frame.index in indices and isinstance(frame, Frame):
                yield frame.index, without_border(frame)
            if frame.index >= run[-1]:
                break


def _kept_pictures(review: Review, indices: Collection[int]) -> Iterator[tuple[int, Pixels]]:
    shown = {finding.best_frame: finding for finding in review.scan.findings}
    for index in sorted(shown.keys() & set(indices)):
        finding = shown[index]
        left, top, right, bottom = finding.field_xyxy
        view = resize(
            read_image(review.scan.folder / finding.picture), (bottom - top, right - left)
        )
        yield index, _on_black(view, finding.field_xyxy, finding.size_hw)


def _on_black(view: Pixels, field_xyxy: Box, size_hw: Size) -> Pixels:
    left, top, right, bottom = field_xyxy
    whole = np.zeros((*size_hw, 3), np.uint8)
    whole[top:bottom, left:right] = view
    return whole
