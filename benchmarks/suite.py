"""Time each feature beside its baseline, in one run, and print the tables as Markdown.

ENDOLENS_DATA=... python benchmarks/suite.py --work FOLDER [PART...]

A command is timed whole, start-up included. The Python column is the first call in a fresh
program, without its imports. Ratios are the command's, where a row has one.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import research
import scan
from timers import HEADER


class Sizes(NamedTuple):
    piece_s: float = 20  # of 1080p
    pieces: int = 6
    short_s: float = 6  # a piece of SD or 4K: three scenes, one of them with a polyp
    sd_pieces: int = 20
    uhd_pieces: int = 3
    dicom_frames: int = 300
    stills: int = 2_000
    capsule: int = 50_000
    baseline_frames: int = 36
    repeats: int = 5
    checked: int = 20_000
    evaluated: int = 1_400
    tuned: int = 200
    network_s: float = 5
    training_s: float = 15
    recipe: dict = {}  # changes to the papers' recipes


TINY = Sizes(
    piece_s=0.4, pieces=2, short_s=0.2, sd_pieces=2, uhd_pieces=1, dicom_frames=3, stills=20,
    capsule=20, baseline_frames=1, repeats=1, checked=20, evaluated=20, tuned=8, network_s=0.05,
    training_s=0, recipe={"size": 64, "batch_size": 2},
)  # fmt: skip

TABLES = {
    "Scanning": {
        "video": scan.video,
        "sd": scan.sd,
        "4k": scan.uhd,
        "dicom": scan.dicom,
        "masks": scan.masks,
        "folder": scan.folder,
        "capsule": scan.capsule,
        "image": scan.image,
    },
    "Networks": {"networks": research.networks, "epochs": research.epochs},
    "Other commands": {
        "convert": scan.convert,
        "check": research.check,
        "evaluate": research.evaluate,
        "train": research.train,
    },
}
PARTS = [name for parts in TABLES.values() for name in parts]
GPU_PARTS = ["video", "networks", "epochs"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all that use the device")
    add("--work", type=Path, required=True, help="keeps the inputs between runs")
    add("--data", type=Path, default=os.environ.get("ENDOLENS_DATA"))
    add("--tiny", dest="sizes", action="store_const", const=TINY, default=Sizes(), help="a trial")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--precision", default="auto")
    add("--polyp-model", default="polyp-fast")
    add("--capsule-model", default="capsule-bleeding")
    add("--ddpvt", metavar="MODEL", help="a trained `ddpvt-paper`, in place of random weights")
    add("--dudem", metavar="MODEL", help="a trained `dudem`, in place of random weights")
    settings = parser.parse_args()
    if not settings.data:
        parser.error("set ENDOLENS_DATA to a folder of real frames")
    if unknown := set(settings.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    settings.parts = settings.parts or (PARTS if settings.device == "cpu" else GPU_PARTS)
    return settings


def print_row(cells) -> None:
    print("|" + "".join(f" {cell} |" if cell else " |" for cell in cells), flush=True)


def run_part(name: str, part, settings) -> bool:
    """Whether it ran to its end. One that fails does not stop the others."""
    start = time.perf_counter()
    with tempfile.TemporaryDirectory(dir=settings.work) as scratch:
        settings.scratch = Path(scratch)
        try:
            for row in part(settings):
                print_row(row.cells())
        except Exception:
            traceback.print_exc()
            print_row([f"`{name}` failed", *[""] * (len(HEADER) - 1)])
            return False
    print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return True


def main() -> None:
    settings, passed = parse(), []
    settings.work.mkdir(parents=True, exist_ok=True)
    for title, parts in TABLES.items():
        if chosen := [name for name in parts if name in settings.parts]:
            print(f"## {title}\n")
            print_row(HEADER)
            print("|---" * len(HEADER) + "|")
            passed += [run_part(name, parts[name], settings) for name in chosen]
            print()
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
