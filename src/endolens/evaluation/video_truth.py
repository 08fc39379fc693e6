"""The ground truth of videos: a table with a row for each stretch in which a lesion is in view."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from endolens.core.errors import InputError
from endolens.core.frames import Box
from endolens.evaluation import cells

_FRAMES, _TIMES = ("firstframe", "lastframe"), ("starts", "ends")


@dataclass(frozen=True, slots=True)
class Stretch:
    """Both ends belong to it."""

    start: float
    end: float
    in_frames: bool  # or else in seconds
    box_xyxy: Box | None


@dataclass
class VideoTruth:
    cells: dict[str, str]  # of its first row: its group, its source and any other column
    lesions: dict[str, list[Stretch]] = field(default_factory=lambda: defaultdict(list))


def read_truth(path: Path) -> dict[str, VideoTruth]:
    """Each video's lesions. A row with no start and no end says that the video has none."""
    videos: dict[str, VideoTruth] = {}
    table = cells.read_rows(path, ("video",))
    if not any(table[0][1].keys() >= set(pair) for pair in (_FRAMES, _TIMES)):
        raise InputError(f"{path} needs first_frame and last_frame, or start_s and end_s.")
    for line, row in table:
        with cells.at_line(path, line):
            if not row["video"]:
                raise ValueError("it names no video.")
            video = videos.setdefault(row["video"], VideoTruth(row))
            for column in ("group", "source"):
                if row.get(column) and row[column] != video.cells[column]:
                    raise ValueError(f"{row['video']} has another {column} in an earlier row.")
            if stretch := _stretch(row):
                video.lesions[row.get("lesion") or f"line {line}"].append(stretch)
    return videos


def _stretch(row: dict[str, str]) -> Stretch | None:
    for pair, parse in ((_FRAMES, _frame), (_TIMES, _seconds)):
        texts = [row.get(key, "") for key in pair]
        if any(texts):
            start, end = map(parse, texts)
            if start > end:
                raise ValueError(f"it ends at {texts[1]}, before its start at {texts[0]}.")
            return Stretch(start, end, pair == _FRAMES, cells.box(row.get("boxxyxy", "")))
    return None


def _frame(text: str) -> float:
    if not text.removesuffix(".0").isdecimal():
        raise ValueError(f"{text!r} is not a frame number. Write digits only.")
    return float(text)


def _seconds(text: str) -> float:
    """Seconds, or a clock time such as `1:23.5` or `00:01:23`."""
    parts = reversed(text.removesuffix("s").split(":", 2))
    return float(sum(cells.number(part) * 60**place for place, part in enumerate(parts)))
