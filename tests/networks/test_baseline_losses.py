"""Each comparison model's loss, against its definition in NumPy."""

import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter
from scipy.special import expit

from endolens.networks.outputs import Segmentation
from endolens.training.batches import Batch
from endolens.training.losses import segmentation_loss
from endolens.training.recipe import load_recipe

RNG = np.random.default_rng(0)
FINAL, FIRST, SECOND, GREY = RNG.normal(0, 2, (4, 2, 1, 40, 40)).astype(np.float32)
VIEWS = RNG.integers(0, 256, (2, 40, 40, 3), np.uint8)
TRUTH = np.zeros((2, 1, 40, 40))
TRUTH[0, 0, 5:30, 2:20] = TRUTH[1, 0, 30:34, 30:36] = 1
EACH = (1, 2, 3)


def bce(logits, truth=TRUTH):
    return -np.mean(truth * np.log(expit(logits)) + (1 - truth) * np.log(expit(-logits)))


def dice(logits, axes):
    p = expit(logits)
    return np.mean(1 - (2 * (p * TRUTH).sum(axes) + 1) / ((p + TRUTH).sum(axes) + 1))


def structure(logits):
    p, w = (
        expit(logits),
        1 + 5 * abs(uniform_filter(TRUTH, (1, 1, 31, 31), mode="constant") - TRUTH),
    )
    shared, total = (w * p * TRUTH).sum(EACH), (w * (p + TRUTH)).sum(EACH)
    return bce(logits) + np.mean(1 - (shared + 1) / (total - shared + 1))


LUMA = (0.299 * VIEWS[..., 0] + 0.587 * VIEWS[..., 1] + 0.114 * VIEWS[..., 2])[:, None] / 255
CASES = {
    "unet": ((), None, bce(FINAL)),
    "resunetpp": ((), None, dice(FINAL, EACH)),
    "doubleunet": ((FIRST,), None, dice(np.concatenate([FINAL, FIRST], 1), EACH)),
    "ddanet": ((), GREY, bce(FINAL) + dice(FINAL, None) + bce(GREY, LUMA)),
    "pranet": ((FIRST, SECOND), None, structure(FINAL) + structure(FIRST) + structure(SECOND)),
    "polyp-pvt": ((FIRST, SECOND), None, structure(FIRST) + structure(SECOND)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_recipe_gives_the_models_own_loss(name):
    sides, grey, expected = CASES[name]
    output = Segmentation(
        torch.tensor(FINAL),
        tuple(map(torch.tensor, sides)),
        None if grey is None else torch.tensor(grey),
    )
    batch = Batch(torch.tensor(VIEWS), torch.tensor(TRUTH * 255).byte(), None, None)
    loss = segmentation_loss(output, batch, load_recipe(name).loss)
    assert loss.item() == pytest.approx(expected, rel=1e-5)
