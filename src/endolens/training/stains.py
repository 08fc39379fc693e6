"""Augmentation that pours blood on normal frames.

Public bleeding frames come from a few patients, whom a network would rather memorise. Blood in
everyone's mucosa leaves its colour as the only sign.
"""

import cv2
import numpy as np
from numpy.random import Generator

from endolens.training.examples import LARGEST, Example

BLEEDING = "bleeding"

# How strongly a layer absorbs red, green and blue: the lowest and the highest drawn.
_BLOOD = ((0.0, 0.85, 0.7), (0.4, 1.15, 1.5))
_BILE_OR_SHADE = ((0.5, 0.45, 0.6), (0.55, 0.5, 1.6))


def stain(example: Example, rng: Generator, *, blood: bool) -> Example:
    """Lay a ragged pool of fluid over the mucosa. Bile and shade are the healthy look-alikes."""
    size = len(example.view)
    y, x = np.indices((size, size), np.float32) / size
    centre, radius = rng.uniform(0.25, 0.75, 2), np.exp(rng.uniform(np.log(0.07), np.log(0.6)))
    reach = radius * np.exp(rng.uniform(-0.5, 0.5, 2))
    depth = 1 - np.hypot((x - centre[0]) / reach[0], (y - centre[1]) / reach[1])
    for cells, weight in ((6, 0.25), (18, 0.12)):
        ripples = rng.normal(0, weight, (cells, cells))
        depth += cv2.resize(ripples, (size, size), interpolation=cv2.INTER_CUBIC)
    # Fluid gathers in the folds, which are darker than what is around them.
    red = example.view[..., 0].astype(np.float32) + 8
    depth += rng.uniform(0, 3) * (1 - red / cv2.blur(red, (size // 6,) * 2)).clip(-0.3, 0.3)
    depth = (depth * rng.uniform(1, 5)).clip(0, 1)
    pool = (depth > 0.5) & (red > 50)
    if pool.mean() < 0.004:  # too small or too dark to see
        return example
    absorbed = rng.uniform(*(_BLOOD if blood else _BILE_OR_SHADE)) * rng.uniform(0.55, 1.7)
    view = (example.view * np.exp(-depth[..., None] * absorbed)).astype(np.uint8)
    return Example(view, pool.astype(np.uint8) * np.uint8(LARGEST) if blood else example.truth)
