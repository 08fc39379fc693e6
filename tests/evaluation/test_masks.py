import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support.evaluation_data import box_mask

import endolens
from endolens.evaluation.masks import hd95, mask_scores
from endolens.evaluation.pranet import pranet_scores


def blobs(seed):
    """A truth of smooth blobs, and a soft map that is roughly right."""
    rng = np.random.default_rng(seed)
    field, noise = (ndimage.gaussian_filter(rng.normal(size=(50, 70)), 5) for _ in range(2))
    cut = np.quantile(field, rng.uniform(0.6, 0.97))
    levels = 20 + 200 / (1 + np.exp(-80 * (field + noise / 3 - cut)))
    return levels.astype(np.uint8), field > cut


def literal_protocol(levels, g):
    """PraNet's protocol pixel by pixel and threshold by threshold."""
    p = (levels - levels.min()) / np.ptp(levels)
    dice, iou, e = [], [], []
    for t in np.arange(256) / 255:
        b = p >= t - 1e-9
        dice.append(2 * (b & g).sum() / (b.sum() + g.sum()))
        iou.append((b & g).sum() / (b | g).sum())
        x, y = b - b.mean(), g - g.mean()
        e.append(((1 + 2 * x * y / (x**2 + y**2 + 1e-16)) ** 2 / 4).sum() / (g.size - 1))

    s = sum(x.size * 2 * x.mean() / (x.mean() ** 2 + 1 + x.std(ddof=1)) for x in (p[g], 1 - p[~g]))
    row, column = np.floor(np.argwhere(g).mean(axis=0) + 1.5).astype(int)
    for rows in (np.s_[:row], np.s_[row:]):
        for columns in (np.s_[:column], np.s_[column:]):
            x, y = p[rows, columns].ravel(), g[rows, columns].ravel()
            (vx, cov), (_, vy) = np.cov(x, y)
            b = (x.mean() ** 2 + y.mean() ** 2) * (vx + vy)
            s += x.size * (4 * x.mean() * y.mean() * cov / b if b > 1e-20 else 1)

    error = abs(p - g)
    distance, nearest = ndimage.distance_transform_edt(~g, return_indices=True)
    blurred = ndimage.gaussian_filter(error[tuple(nearest)], 5, radius=3, mode="constant")
    weighted = np.where(g, np.minimum(error, blurred), error * (2 - 0.5 ** (distance / 5)))
    hit = g.sum() - weighted[g].sum()
    precision, recall = hit / (hit + weighted[~g].sum()), hit / g.sum()
    return {
        "dice": np.mean(dice),
        "iou": np.mean(iou),
        "max_dice": dice,
        "max_e": e,
        "mean_e": np.mean(e),
        "mae": error.mean(),
        "s": max(0, s / g.size / 2),
        "weighted_f": 2 * precision * recall / (precision + recall),
    }


@given(st.integers(0, 10_000))
def test_the_histogram_protocol_equals_the_literal_one(seed):
    levels, truth = blobs(seed)
    ours = pranet_scores(levels, truth)
    for name, value in literal_protocol(levels, truth).items():
        # Which of two equally near pixels is the nearest moves the weighted F a little.
        # The curves are kept in float32.
        slack = {"weighted_f": 1e-3, "max_dice": 1e-7, "max_e": 1e-7}.get(name, 1e-9)
        assert ours[f"pranet_{name}"] == pytest.approx(value, abs=slack), name


@pytest.mark.parametrize("truth", [np.ones((9, 9), bool), np.arange(81).reshape(9, 9) == 80])
def test_the_protocol_takes_a_full_truth_or_one_corner_pixel(truth):
    assert pranet_scores(truth * np.uint8(255), truth)["pranet_s"] == pytest.approx(1)
    empty = pranet_scores(np.zeros((9, 9), np.uint8), truth)
    assert all(np.isfinite(value).all() for value in empty.values())


@given(st.integers(0, 10_000))
def test_hd95_agrees_with_distance_transforms(seed):
    levels, truth = blobs(seed)
    predicted = levels >= np.quantile(levels, 0.8)
    a, b = (mask & ~ndimage.binary_erosion(mask) for mask in (predicted, truth))
    directed = (ndimage.distance_transform_edt(~to)[of] for of, to in ((a, b), (b, a)))
    expected = max(np.percentile(distances, 95) for distances in directed)
    assert (
        hd95(predicted, truth) == mask_scores(predicted, truth)["hd95"] == pytest.approx(expected)
    )


@pytest.mark.parametrize(
    ("predicted", "small", "other"),
    [
        ([(10, 10, 50, 50)], 0, 1),
        ([(10, 10, 50, 50), (52, 12, 62, 22)], 1, 1),
        ([(10, 10, 50, 50), (50, 10, 60, 20)], 1, 1),  # one region over both
        ([(0, 0, 128, 96)], 0, 0),  # outlining everything finds nothing
        ([(10, 10, 20, 20)], 0, 0),
    ],
)
def test_each_polyp_is_found_or_not_by_itself(predicted, small, other):
    truth = box_mask((10, 10, 50, 50), (52, 10, 62, 20), (100, 90, 101, 91))  # and a speck
    row = mask_scores(box_mask(*predicted) > 0, truth > 0)
    assert (row["small_polyps"], row["other_polyps"]) == (1, 1)
    assert (row["small_polyps_found"], row["other_polyps_found"]) == (small, other)


def test_pranets_own_maps_give_its_published_scores(real_data):
    maps, data = real_data / "predictions", real_data / "pranet.csv"
    published = {
        "clinicdb": (0.899, 0.849, 0.896, 0.936, 0.979, 0.009),
        "cvc-300": (0.871, 0.797, 0.843, 0.925, 0.972, 0.010),
    }
    found = endolens.evaluate(data, predictions=maps / "pranet-authors", protocol="pranet")
    names = ("dice", "iou", "weighted_f", "s", "max_e", "mae")
    assert found.by_source.keys() == published.keys()
    for source, values in published.items():
        ours = [found.by_source[source][f"pranet_{name}"].value for name in names]
        assert ours == pytest.approx(values, abs=0.001)
    rerun = endolens.evaluate(data, predictions=maps / "pranet-rerun", sources=["kvasir"]).overall
    ours = [rerun[name].value for name in ("dice", "iou", "mae")]
    assert ours == pytest.approx([0.8625, 0.8057, 0.0437], abs=0.0001)
