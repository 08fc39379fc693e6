import cv2
import numpy as np
import pytest
from support.recordings import difference

import endolens
from endolens.media.phantom import render, write_clip
from endolens.media.study import open_study


def test_a_seed_fixes_the_picture():
    assert np.array_equal(render(1.0, seed=1)[0], render(1.0, seed=1)[0])
    assert difference(render(1.0, seed=1)[0], render(1.0, seed=0)[0]) > 2


def test_a_clip_shows_what_its_truth_says(tmp_path):
    polyps = [range(2, 8), range(5, 10)]
    truth = write_clip(tmp_path / "a.mp4", frames=10, polyps=polyps, size_hw=(240, 320))
    frames = list(open_study(tmp_path / "a.mp4").frames())
    assert [list(boxes) for boxes in truth.boxes] == [list(polyp) for polyp in polyps]
    assert truth.box(2) != truth.box(7)
    for index, count in ((0, 0), (3, 1), (6, 2)):
        rgb, mask = render(index / 25, polyps=count, size_hw=(240, 320))
        assert difference(frames[index].picture.rgb(), rgb) < 2.5
        assert np.array_equal(truth.mask(index), mask)
        assert cv2.connectedComponents(mask.view(np.uint8))[0] == count + 1
        assert frames[index].field_xyxy == pytest.approx(truth.field_xyxy, abs=8)


def test_a_model_trained_on_real_frames_finds_its_polyps_and_nothing_else():
    model = endolens.load("polyp-fast")
    for count in (0, 1, 2):
        rgb, mask = render(1.5, polyps=count)
        prediction = model.predict(rgb)
        assert len(prediction.detections) == count
        assert (prediction.mask() ^ mask).sum() <= 0.25 * mask.sum()
