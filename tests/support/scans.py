"""Inputs for the toy models, and ways to compare and interrupt scans."""

from support.recordings import write_video
from support.toy_models import toy_frame

from endolens.media.images import write_image

LEFT, RIGHT = (30, 40, 90, 100), (220, 140, 280, 200)


def write_frames(folder, boxes_by_name):
    """A picture for each name, all of the same mucosa."""
    for name, boxes in boxes_by_name.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_image(folder / name, toy_frame(*boxes))
    return folder


def two_polyps(path):
    """Four seconds: a polyp drifts through frames 10-39, frame 50 flickers, another ends it."""

    def boxes(index):
        if 10 <= index < 40:
            return [(20 + index, 40, 80 + index, 100)]
        return [(140, 170, 180, 210)] if index == 50 else [RIGHT] * (index >= 80)

    path.parent.mkdir(parents=True, exist_ok=True)
    frames = (toy_frame(*boxes(index)) for index in range(100))
    return write_video(path, frames, options={"preset": "ultrafast"})


def spans(scan):
    return sorted((finding.first_frame, finding.last_frame) for finding in scan.findings)


def contents(folder):
    """Every file of a result, without the hidden ones."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        str(n): (folder / n).read_bytes() for n in files if not any(p[0] == "." for p in n.parts)
    }


def stop_at(frame, error=KeyboardInterrupt, study=None):
    """A progress callback that interrupts a scan."""

    def progress(step, done, total):
        if done == frame and step not in ("opening", "studies") and study in (None, step):
            raise error

    return progress
