"""Measure what a second model gains on validation frames, and what it costs on a video.

ENDOLENS_DATA=... python benchmarks/cascade.py [--check MODEL] [--frames N] [--video FILE]...
"""

import argparse
import os
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score
from timers import apart, command

import endolens
from endolens.core.findings import polygon
from endolens.datasets.load import load_dataset
from endolens.datasets.samples import load_image, load_mask
from endolens.evaluation.crops import lesion_free_square
from endolens.evaluation.overlap import dice, overlap
from endolens.media.pictures import still
from endolens.scanning.cascade import Cascade, Waiting
from endolens.scanning.checker import Checker
from endolens.scanning.linking import Linker
from endolens.scanning.results import read_scan
from endolens.scanning.tracks import Moment

RESAMPLES = 500


def examples(samples):
    """Each frame, and then its lesion-free crop, with the image's number and the truth."""
    for number, sample in enumerate(samples):
        frame = still(load_image(sample), 2 * number)
        truth = load_mask(sample, frame.picture.size_hw)
        yield number, frame, truth
        if truth.any() and (box := lesion_free_square(truth, frame.field_xyxy)):
            crop = replace(frame, index=frame.index + 1, field_xyxy=box)
            yield number, crop, np.zeros_like(truth)


def drawn(tracks, size_hw):
    canvas = np.zeros(size_hw, np.uint8)
    for track in tracks:
        cv2.fillPoly(canvas, [np.array(polygon(track.shown.outline, track.shown.box_xyxy))], 1)
    return canvas.view(bool)


def is_true(track, truth):
    """Half of it lies on a lesion, or it holds half of the frame's lesion pixels."""
    counts = overlap(drawn([track], truth.shape), truth)
    return counts.hit > 0 and max(counts.precision, counts.recall) >= 0.5


def compare(name, rows, measure):
    """Rows are image, label, before, after. The interval resamples images."""
    images = [rows[rows[:, 0] == image] for image in np.unique(rows[:, 0])]
    random, gains = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        some = np.concatenate([images[n] for n in random.integers(len(images), size=len(images))])
        gains.append(measure(some[:, 1], some[:, 3]) - measure(some[:, 1], some[:, 2]))
    before, after = (measure(rows[:, 1], rows[:, column]) for column in (2, 3))
    low, high = np.nanquantile(gains, (0.025, 0.975))
    print(f"  {name}: {before:.4f} to {after:.4f}, {after - before:+.4f} ({low:+.4f}, {high:+.4f})")


def accuracy(settings) -> None:
    reader = endolens.load(settings.model, precision=settings.precision)
    checker = Checker.for_reader(reader, settings.check, settings.precision)
    cascade, linker = Cascade(checker, Waiting()), Linker.start("separate", spares=False)
    samples = [s for s in load_dataset(settings.data / "polypgen.csv").samples if s.split == "val"]
    findings, outlines = [], []
    for image, frame, truth in examples(samples[: settings.frames]):
        said = reader.predict_frame(frame)
        now = Moment(frame.index, "", None, said.size_hw, frame.field_xyxy, True)
        read = linker.update(now, said)
        cascade.add(frame, said, read)
        checked = [cascade.check(track) for track in read]
        for one, two in zip(read, checked, strict=True):
            findings.append((image, is_true(one, truth), one.score, two.score, two.check.doubted))
        if truth.any():
            scores = (dice(drawn(tracks, truth.shape), truth) for tracks in (read, checked))
            outlines.append((image, True, *scores))
    rows = np.array(findings, float)
    true, doubted = rows[:, 1] > 0, rows[:, 4] > 0
    print(f"{reader.card.name} alone, and checked by {checker.summary.name}, with 95% intervals")
    print(f"  {true.sum()} true findings, of which {doubted[true].sum()} are doubted")
    print(f"  {(~true).sum()} false findings, of which {doubted[~true].sum()} are doubted")
    compare("AP", rows, average_precision_score)
    compare("AUC", rows, roc_auc_score)
    name = f"Dice of all outlines on {len(outlines)} frames with a lesion"
    compare(name, np.array(outlines, float), lambda _, scores: scores.mean())


def cost(video: Path, settings) -> None:
    """Whole commands, in turns, so that loading and compiling the checker count."""
    line = ("scan", video, "--model", settings.model, "--precision", settings.precision)
    alone, checked = [], []
    for _ in range(settings.repeats):
        for runs, options in ((alone, []), (checked, ["--check", settings.check])):
            with tempfile.TemporaryDirectory() as out:
                runs.append(apart(command, *line, *options, "-o", out))
                scan = read_scan(next(Path(out).glob("*/findings.json")).parent)
    looks = sum(len(finding.check.frames) for finding in scan.findings)
    print(
        f"{video.name}: {scan.coverage.frames:,} frames, {len(scan.findings)} findings, "
        f"{sum(finding.doubted for finding in scan.findings)} doubted, {looks} frames checked "
        f"in {scan.report.checker.precision}"
    )
    for name, field in (("Wall s", "seconds"), ("CPU s", "cpu_s")):
        before, after = (
            statistics.median(getattr(run, field) for run in runs) for runs in (alone, checked)
        )
        print(f"  {name}: {before:.1f} to {after:.1f}. Checking takes {1 - before / after:.1%}")
    print(f"  Peak memory: {alone[-1].peak_mb:.0f} to {checked[-1].peak_mb:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=os.environ.get("ENDOLENS_DATA"))
    parser.add_argument("--model", default="polyp-fast")
    parser.add_argument("--check", default="polyp-accurate")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--frames", type=int, help="validation frames: all by default, or 0")
    parser.add_argument("--video", type=Path, action="append", default=[])
    parser.add_argument("--repeats", type=int, default=3)
    settings = parser.parse_args()
    if settings.frames != 0:
        if not settings.data:
            parser.error("set ENDOLENS_DATA to a folder of real frames")
        accuracy(settings)
    for video in settings.video:
        cost(video, settings)


if __name__ == "__main__":
    main()
