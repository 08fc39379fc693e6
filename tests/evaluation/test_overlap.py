import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from endolens.evaluation import crops
from endolens.evaluation.overlap import dice, overlap

seeds = st.integers(0, 10_000)


@given(seeds)
def test_overlap_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    predicted, truth = rng.random((2, 9, 14)) < rng.uniform(0.2, 0.8, (2, 1, 1))
    ours, pair = overlap(predicted, truth), (truth.ravel(), predicted.ravel())
    assert ours.dice == pytest.approx(metrics.f1_score(*pair))
    assert ours.iou == pytest.approx(metrics.jaccard_score(*pair))
    assert ours.miou == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
    assert ours.precision == pytest.approx(metrics.precision_score(*pair))
    assert ours.recall == pytest.approx(metrics.recall_score(*pair))
    assert ours.f2 == pytest.approx(metrics.fbeta_score(*pair, beta=2))


def test_a_missed_lesion_scores_zero_and_two_empty_masks_are_undefined():
    empty, lesion = np.zeros((4, 4), bool), np.eye(4, dtype=bool)
    assert dice(empty, lesion) == overlap(empty, lesion).precision == 0
    assert math.isnan(dice(empty, empty))


@given(seeds)
def test_the_lesion_free_square_is_the_largest_that_a_full_search_finds(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random((150, 190)) < 0.0002
    field = left, top, right, bottom = 7, 3, 180, 141
    free, largest = ~mask[top:bottom, left:right], 0
    while free.any():  # the corners of the free squares that are one pixel larger
        free, largest = free[1:, 1:] & free[1:, :-1] & free[:-1, 1:] & free[:-1, :-1], largest + 1
    square = crops.lesion_free_square(mask, field)
    if largest < crops.MINIMUM_SIDE:
        assert square is None
        return
    x0, y0, x1, y1 = square
    assert x1 - x0 == y1 - y0 == largest
    assert left <= x0 and top <= y0 and x1 <= right and y1 <= bottom
    assert not mask[y0:y1, x0:x1].any()


def test_a_frame_full_of_lesion_has_no_free_square():
    assert crops.lesion_free_square(np.ones((99, 99), bool), (0, 0, 99, 99)) is None
