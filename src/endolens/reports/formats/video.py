"""The input again as an MP4, with the findings drawn in and each frame at its own time."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av

from endolens.core.errors import InputError
from endolens.core.files import replacing
from endolens.core.findings import polygon
from endolens.core.frames import Frame
from endolens.core.progress import Progress
from endolens.reports.decisions import Review
from endolens.reports.formats import drawing
from endolens.reports.formats.canvas import BT709, Canvas
from endolens.reports.formats.source import frame_rate, open_source, source_frames
from endolens.scanning.results import Sighting, read_sightings, stream_frames

TICKS_PER_S = 90_000
UNTIMED_FPS = 5  # for frames that have no times


def write_video(review: Review, path: Path, progress: Progress) -> None:
    """Rejected findings are not drawn. Frames that were not read or assessed say so."""
    frames = _drawn_frames(review)
    leading = []
    for time_s, picture in frames:
        leading.append((time_s, picture))
        if picture is not None:
            break
    else:
        raise InputError(f"No frame of {review.name} could be read, so there is no video to write.")
    size_hw = picture.size_hw
    blank = Canvas(size_hw)
    blank.write(["Not read"], drawing.AMBER, top=False)
    per_s = frame_rate(review.scan)
    rate = max(1, round(per_s or UNTIMED_FPS))

    with replacing(path) as partial, av.open(f"file:{partial}", "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
        codec = stream.codec_context
        codec.height, codec.width = size_hw
        stream.time_base = codec.time_base = Fraction(1, TICKS_PER_S)
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.max_b_frames = 0  # reordered frames get wrong durations at a variable rate
        codec.thread_type = "AUTO"  # whole frames keep the cores busier than slices do
        pts = -1
        for index, (time_s, picture) in enumerate(chain(leading, frames)):
            canvas = blank if picture is None else picture.letterboxed(size_hw)
            frame = av.VideoFrame.from_numpy_buffer(canvas.samples, "yuv420p")
            time_s = time_s if per_s else index / UNTIMED_FPS
            pts = max(pts + 1, round((time_s or 0) * TICKS_PER_S))
            frame.pts, frame.time_base = pts, codec.time_base
            container.mux(stream.encode(frame))
            progress(review.name, index + 1, review.scan.coverage.frames)
        container.mux(stream.encode())


def _drawn_frames(review: Review) -> Iterator[tuple[float | None, Canvas | None]]:
    labels = {}
    for decision, finding in review.standing():
        in_doubt = finding and finding.doubted and decision.verdict == "undecided"
        labels[decision.id] = decision.label + (" (doubted)" if in_doubt else "")
    sightings: defaultdict[int, list[Sighting]] = defaultdict(list)
    for sighting in read_sightings(review.scan.folder):
        if sighting.finding in labels:
            sightings[sighting.frame].append(sighting)
    frames = source_frames(review, open_source(review))
    for row, frame in zip(stream_frames(review.scan.folder), frames, strict=False):
        if not isinstance(frame, Frame):
            yield frame.time_s, None
            continue
        picture, seen = Canvas.of(frame), sightings[frame.index]
        for one in seen:
            picture.outline(polygon(one.outline, one.box_xyxy))
        if seen:
            lines = [f"{one.finding} {labels[one.finding]} {one.score:.2f}" for one in seen]
            picture.write(lines, drawing.GREEN, top=True)
        notes = ["Synthetic"] if review.scan.report.source.synthetic else []
        if row.state != "analysed":
            notes.append(f"Not assessed: {row.reason}")
        if notes:
            picture.write(notes, drawing.AMBER, top=False)
        yield frame.time_s, picture
