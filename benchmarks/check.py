"""How `endolens check` scales, and what it costs beside decoding the images.

The images are distinct: each blends two real frames, cropped at random, under a shared border.
One in a hundred is a flipped copy of another, which the check must find.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from endolens.api.check import check
from endolens.core.progress import silent
from endolens.datasets.duplicates import read_each
from endolens.datasets.load import load_dataset
from endolens.datasets.manifest import write_manifest
from endolens.datasets.samples import Sample, load_image
from endolens.media.images import read_image, write_image


def write_images(frames_folder: Path, folder: Path, count: int, side: int) -> list[Sample]:
    rng = np.random.default_rng(0)
    frames = [read_image(path) for path in sorted(frames_folder.glob("*.jpg"))[:300]]
    border = cv2.circle(
        np.zeros((side, side, 3), np.uint8), (side // 2,) * 2, side * 4 // 7, (255,) * 3, -1
    )

    def crop():
        frame = frames[rng.integers(len(frames))]
        size = int(min(frame.shape[:2]) * rng.uniform(0.5, 0.8))
        top, left = (rng.integers(length - size) for length in frame.shape[:2])
        return cv2.resize(frame[top : top + size, left : left + size], (side, side))

    samples, rgb = [], border
    for number in range(count):
        copy = number % 100 == 99
        rgb = cv2.flip(rgb, 1) if copy else cv2.addWeighted(crop(), 0.5, crop(), 0.5, 0) & border
        write_image(path := folder / f"{number}.jpg", rgb)
        split = "test" if number // 100 % 5 == 0 else "train"
        label = "polyp" if number // 10 % 2 else "normal"
        samples.append(Sample(path, label=label, group=f"p{number // 100}", split=split))
    return samples


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, np.array([time.perf_counter() - wall, time.process_time() - cpu])


def measure(samples: list[Sample], folder: Path) -> np.ndarray:
    write_manifest(manifest := folder / f"{len(samples)}.csv", samples)
    rows = load_dataset(manifest).samples
    _, decoding = timed(lambda: read_each(lambda sample: load_image(sample).shape, rows, silent))
    result, checking = timed(lambda: check(manifest, folder / "report"))
    flipped = sum("flipped" in match.how for c in result.audit.copies for match in c.matches)
    print(
        f"{len(samples):,} images: check {checking[0]:.1f} s, decoding on the same threads "
        f"{decoding[0]:.1f} s; {flipped} of {len(samples) // 100} flipped copies found"
    )
    print("  check / decoding: {:.2f} (CPU time: {:.2f})".format(*checking / decoding))
    return checking


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=5_000)
    parser.add_argument("--large", type=int, default=50_000)
    parser.add_argument("--side", type=int, default=336, help="336 is a capsule frame's")
    options = parser.parse_args()
    frames = Path(os.environ["ENDOLENS_DATA"]) / "kvasir-seg" / "images"
    with tempfile.TemporaryDirectory() as name:
        samples = write_images(frames, Path(name), options.large, options.side)
        small, large = measure(samples[: options.small], Path(name)), measure(samples, Path(name))
    print("large / small: {:.1f} (CPU time: {:.1f})".format(*large / small))


if __name__ == "__main__":
    main()
