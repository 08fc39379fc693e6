"""A scan that needs no input."""

from dataclasses import dataclass
from pathlib import Path

from endolens.api.scan import scan
from endolens.core.errors import InputError
from endolens.core.progress import Progress, silent
from endolens.media.phantom import NOTICE, Truth, write_clip
from endolens.scanning.folders import check_out
from endolens.scanning.results import Scan

CLIP = "synthetic-colonoscopy.mp4"


@dataclass(frozen=True)
class Demo(Scan):
    """The scan of a synthetic clip, with what the clip really shows."""

    clip: Path
    truth: Truth


def demo(out: str | Path = "endolens-demo", *, progress: Progress = silent) -> Demo:
    """Draw a synthetic clip with one polyp into `out`, and scan it with the shipped model."""
    clip = Path(out) / CLIP
    check_out(clip.parent)
    if clip.exists() and NOTICE.encode() not in clip.read_bytes():
        raise InputError(f"{clip} is not the demo's clip. Give another folder for the demo.")
    progress("drawing a synthetic clip", 0, None)
    truth = write_clip(clip)
    result = scan(clip, out, synthetic=True, progress=progress)
    return Demo(result.folder, result.report, clip, truth)
