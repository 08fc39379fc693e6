"""Small studies with known lesions, and decisions on their scans."""

import json

import numpy as np
from support import recordings
from support.toy_models import toy_frame

from endolens.reports.decisions import Decision

BORDER = 64
FIRST, SECOND = (40, 40, 100, 100), (200, 140, 260, 200)


def bordered(rgb):
    """The picture beside a black panel with white marks where a name would be."""
    panel = np.zeros((rgb.shape[0], BORDER, 3), np.uint8)
    panel[20:30, 8:40:4] = panel[20:30, 9:40:4] = 255
    return np.hstack([panel, rgb])


def write_video(path, pictures, times_ms=None, **tags):
    """At 10 frames a second, unless times are given."""
    return recordings.write_video(
        path,
        pictures,
        times_ms=times_ms or range(0, 100 * len(pictures), 100),
        options={"preset": "ultrafast", "g": "250"},
        setup=lambda stream: stream.container.metadata.update(tags),
    )


def two_lesions():
    """60 frames: FIRST in 5-14, SECOND in 35-44, and darkness in 52-56."""
    scenes = {**dict.fromkeys(range(5, 15), (FIRST,)), **dict.fromkeys(range(35, 45), (SECOND,))}
    pictures = [bordered(toy_frame(*scenes.get(index, ()))) for index in range(60)]
    pictures[52:57] = [pictures[0] // 40] * 5
    return pictures


def by_time(scan):
    return sorted(scan.findings, key=lambda finding: finding.first_frame)


def save_decisions(path, scan, changes, missed=()):
    """Write what the page would save, with `changes` by finding id."""
    decisions = [Decision.undecided(f).model_dump() | changes.get(f.id, {}) for f in scan.findings]
    for number, (frame, box) in enumerate(missed):
        place = {"frame": frame, "first_frame": frame, "last_frame": frame, "box_xyxy": box}
        if box:
            place["outline"] = [box[:2], (box[2], box[1]), box[2:], (box[0], box[3])]
        decisions.append({"id": f"missed-{number}", "verdict": "missed", "label": "polyp", **place})
    report = scan.report
    stamp = {"scan": report.id, "study": report.source.name, "source": report.source.fingerprint}
    model = {"model": report.model.name, "task": report.model.task}
    path.write_text(json.dumps({"format": 1, **stamp, **model, "decisions": decisions}))
    return path
