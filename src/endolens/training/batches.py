"""An epoch's batches. They depend on the seed and the epoch alone, so a resume is exact."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from endolens.training.appearance import restyle
from endolens.training.examples import Example, Examples, box_cxcywh
from endolens.training.geometry import warp
from endolens.training.grafts import erase, paste, transplant
from endolens.training.recipe import Recipe
from endolens.training.stains import BLEEDING, stain


class Batch(NamedTuple):
    views: Tensor  # (N, H, W, 3) bytes
    truth: Tensor  # (N, 1, H, W) bytes, as in `Example`
    labels: Tensor  # (N,) class numbers
    box_cxcywh: Tensor  # (N, 4), all 0 where a frame has no box


def collate(examples: Sequence[Example], labels: Sequence[int]) -> Batch:
    views, truth = (torch.from_numpy(np.stack(each)) for each in zip(*examples, strict=True))
    boxes = torch.from_numpy(np.stack([box_cxcywh(example.truth) for example in examples]))
    return Batch(views, truth[:, None], torch.tensor(labels), boxes)


def stored_size(recipe: Recipe) -> int:
    """The side at which training frames are kept: larger if they will be zoomed into."""
    how = recipe.augment
    zoomed = how.affine or how.centre_crop or how.lesion_crop or how.lesion_free_crop
    return recipe.size * 5 // 4 if zoomed else recipe.size


def size_in_epoch(recipe: Recipe, epoch: int) -> int:
    """The side grows in steps of 32, and is full for the last quarter of the epochs."""
    start = recipe.start_size or recipe.size
    grown = min(1, (epoch + 1) / (0.75 * recipe.epochs))
    return min(recipe.size, start + int(grown * (recipe.size - start)) // 32 * 32)


class Epoch(Dataset[Batch]):
    """One process's batches. All are full, so batch norm never meets a batch of one."""

    def __init__(
        self, examples: Examples, recipe: Recipe, epoch: int, rank: int = 0, ranks: int = 1
    ) -> None:
        self.examples = examples
        self.recipe = recipe
        self.size = size_in_epoch(recipe, epoch)
        self.seed = [recipe.seed, epoch]
        repeats = recipe.repeats * np.where(examples.normal, recipe.normal_repeats, 1)
        rows = np.random.default_rng(self.seed).permutation(
            np.arange(len(examples)).repeat(repeats)
        )
        batch_size = max(2, min(recipe.batch_size, len(rows) // ranks))
        steps = -(-len(rows) // (batch_size * ranks))
        self.rows = np.resize(rows, (steps, ranks, batch_size))[:, rank]
        self.seed.append(rank + 1)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([*self.seed, step])
        examples, labels = zip(*(self._augmented(row, rng) for row in self.rows[step]), strict=True)
        return collate(examples, labels)

    def _augmented(self, row: int, rng: Generator) -> tuple[Example, int]:
        how, soft = self.recipe.augment, self.recipe.task == "segmentation"
        example = self.examples[row]
        if soft and how.erase and rng.random() < how.erase:
            example = erase(example, rng)
        if soft and how.transplant and rng.random() < how.transplant:
            example = transplant(example, self.examples[int(rng.integers(len(self.examples)))], rng)
        example = warp(example, self.size, how, rng, soft=soft)
        # A classifier's frame has one label, so only a normal frame can take another's.
        if how.paste and (soft or self.examples.normal[row]) and rng.random() < how.paste:
            other = int(rng.integers(len(self.examples)))
            donor = warp(self.examples[other], self.size, how, rng, soft=soft)
            if self.examples.normal[other] or donor.truth.any():
                example, row = paste(example, donor, rng), other
        label = self.examples.labels[row]
        may_bleed = not soft and self.examples.normal[row] and BLEEDING in self.examples.classes
        if how.stain and may_bleed and rng.random() < how.stain:
            example = stain(example, rng, blood=rng.random() < 0.6)
            label = self.examples.classes.index(BLEEDING) if example.truth.any() else label
        return restyle(example, how, rng), label


class Course(Dataset[Batch]):
    """The batches of every epoch in a row, so that workers start once and run ahead throughout."""

    def __init__(self, examples: Examples, recipe: Recipe, rank: int = 0, ranks: int = 1) -> None:
        self.recipe = recipe
        self._make = partial(Epoch, examples, rank=rank, ranks=ranks)
        self._held: dict[int, Epoch] = {}
        self.steps = len(self.epoch(0))

    def epoch(self, number: int) -> Epoch:
        if number not in self._held:
            self._held = {number: self._make(self.recipe.phase(number)[0], number)}
        return self._held[number]

    def __len__(self) -> int:
        return self.recipe.all_epochs * self.steps

    def __getitem__(self, step: int) -> Batch:
        return self.epoch(step // self.steps)[step % self.steps]
