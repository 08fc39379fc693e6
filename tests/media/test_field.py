import csv

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.recordings import mucosa, on_screen

from endolens.media import quality
from endolens.media.field import find_field
from endolens.media.images import read_image
from endolens.media.masks import read_mask
from endolens.media.phantom import render
from endolens.media.pictures import still

FIELD = (170, 10, 610, 350)
TISSUE = mucosa((340, 440))


def screen(border=(8, 8, 10)):
    return on_screen(TISSUE, (360, 640), 170, 10, border)


def hugs(box, truth):
    """All of the field, and at most one step of the grid more."""
    margins = np.subtract(box, truth) * (-1, -1, 1, 1)
    return margins.min() >= 0 and margins.max() <= 6


@pytest.mark.parametrize(
    "border", [(0, 0, 0), (16, 16, 16), (30, 34, 40), (20, 40, 110), (128,) * 3, (255,) * 3]
)
def test_border_and_text_are_dropped(border):
    assert hugs(find_field(screen(border)), FIELD)


@given(st.integers(100, 200), st.integers(0, 20))
def test_the_field_is_found_wherever_it_lies(left, top):
    box = find_field(on_screen(TISSUE, (360, 640), left, top))
    assert hugs(box, (left, top, left + 440, top + 340))


def test_a_position_display_that_touches_the_field_is_dropped():
    rgb = screen()
    rgb[200:, :190] = (40, 185, 140)
    assert hugs(find_field(rgb), FIELD)


@pytest.mark.parametrize("is_round", [False, True])
def test_an_inset_picture_is_dropped(is_round):
    rgb, truth = screen(), FIELD
    if is_round:
        rgb[:] = 0
        cv2.circle(rgb, (400, 180), 170, (190, 100, 80), -1)
        truth = (231, 11, 570, 350)
    rgb[100:220, 10:150] = mucosa((120, 140))
    assert hugs(find_field(rgb), truth)


def test_dark_lumen_at_the_edge_is_not_border():
    rgb = screen()
    side = rgb[:, 480:]
    side[side[..., 0] > 20] = (14, 6, 4)
    assert hugs(find_field(rgb), FIELD)


def test_tissue_beyond_black_lumen_is_kept():
    rgb = screen((0, 0, 0))
    cv2.ellipse(rgb, (560, 120), (150, 330), 25, 0, 360, (0, 0, 0), -1)
    cv2.circle(rgb, (580, 180), 24, (200, 90, 80), -1)
    assert find_field(rgb)[2] >= 604


def test_blue_dye_is_not_a_panel():
    dyed = TISSUE.copy()
    dyed[:, :120] = np.random.default_rng(0).normal((20, 70, 150), 5, (340, 120, 3))
    assert hugs(find_field(on_screen(dyed, (360, 640), 170, 10)), FIELD)


@pytest.mark.parametrize("rgb", [TISSUE, TISSUE * 0, TISSUE[:1, :1], TISSUE[:3], TISSUE[:28, :28]])
def test_a_picture_without_border_stays_whole(rgb):
    assert find_field(rgb) == (0, 0, rgb.shape[1], rgb.shape[0])


def view_of(rgb):
    frame = still(rgb)
    return frame.picture.view(frame.field_xyxy, (256, 256))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda view: view, None),
        (lambda view: view * 0.6, None),
        (lambda view: view * 0.1, quality.DARK),
        (lambda view: view * 0.2 + 200, quality.WASHED_OUT),
        (lambda view: view[..., ::-1], quality.OUT_OF_BODY),
        (lambda view: view[..., [1, 1, 1]], quality.OUT_OF_BODY),
        (lambda view: cv2.GaussianBlur(view, (0, 0), 8), quality.BLURRED),
        (lambda view: view * 0 + (140, 15, 20), None),  # fresh blood
        (lambda view: view * 0 + (58, 27, 36), None),  # old blood
    ],
)
def test_quality(spoil, reason):
    view = view_of(render(polyps=0)[0])
    assert quality.assess(np.ascontiguousarray(spoil(view), np.uint8)) == reason


def test_real_frames_keep_their_lesions_and_are_assessable(real_data):
    lost, refused = [], []
    for table in ("pranet", "polypgen", "bleeding", "gastric"):
        with (real_data / f"{table}.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["split"] != "test"]
        for row in rows[::20]:
            rgb = read_image(real_data / row["image"])
            refused.append(quality.assess(view_of(rgb)) is not None)
            if row.get("mask") and (mask := read_mask(real_data / row["mask"])).any():
                left, top, right, bottom = find_field(rgb)
                lost.append(1 - mask[top:bottom, left:right].sum() / mask.sum())
    assert np.mean(lost) < 0.001
    assert np.mean(refused) < 0.01
