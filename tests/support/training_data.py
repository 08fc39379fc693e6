"""Tiny data sets in which a lesion is a blue box, and the settings that learn them in seconds."""

import numpy as np
from support.toy_models import toy_frame

from endolens.datasets.manifest import write_manifest
from endolens.datasets.samples import Sample
from endolens.media.images import write_image

TINY = {
    "network.encoder": "test_resnet",
    "network.weights": False,
    "network.width": 16,
    "frozen": [],
    "size": 64,
    "start_size": None,
    "batch_size": 8,
    "precision": "f32",
    "optimiser.rate": 0.01,
    "optimiser.encoder_scale": 1,
}


def toy_samples(folder, splits, label="polyp", seed=0):
    """One sample for each entry of `splits`. Every third is normal."""
    rng = np.random.default_rng(seed)
    samples = []
    for row, split in enumerate(splits):
        left, top = rng.integers(10, 55, 2).tolist()
        boxes = () if row % 3 == 0 else ((left, top, left + 30, top + 30),)
        rgb = toy_frame(*boxes, size_hw=(96, 96), seed=1000 * seed + row)
        image, mask = folder / f"{seed}-{row}.png", folder / f"{seed}-{row}-mask.png"
        write_image(image, rgb)
        write_image(mask, (rgb[..., 2] > 160).astype(np.uint8) * 255)
        name = label if boxes else "normal"
        samples.append(Sample(image, mask, name, boxes, f"{seed}-{row}", "toy", split))
    return samples


def manifest(path, samples):
    write_manifest(path, samples)
    return path
