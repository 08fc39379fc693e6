"""Tiny data sets for studies: noise with a red square, every image its own picture."""

import numpy as np

from endolens.datasets.manifest import write_manifest
from endolens.datasets.samples import Sample
from endolens.media.images import write_image


def make_samples(folder, count, *, source="site", split=None, lesion="bleeding", seed=0):
    """Even rows are normal, and odd ones have a lesion with a mask and a box."""
    rng, samples = np.random.default_rng(seed), []
    for number in range(count):
        rgb = rng.integers(70, 190, (8, 8, 3), np.uint8).repeat(4, 0).repeat(4, 1)
        mask, boxes = np.zeros((32, 32), np.uint8), ()
        if number % 2:
            x, y = map(int, rng.integers(0, 18, 2))
            rgb[y : y + 14, x : x + 14], mask[y : y + 14, x : x + 14] = (250, 10, 10), 255
            boxes = ((x, y, x + 14, y + 14),)
        image, outline = (folder / f"{source}-{seed}-{number}{end}.png" for end in ("", "-mask"))
        write_image(image, rgb)
        write_image(outline, mask)
        label = lesion if boxes else "normal"
        samples.append(Sample(image, outline, label, boxes, source=source, split=split))
    return samples


def write_data(folder, name, count=40, **options):
    write_manifest(folder / f"{name}.csv", make_samples(folder / name, count, **options))
    return folder / f"{name}.csv"
