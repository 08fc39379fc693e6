import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from endolens.core.predictions import Detection
from endolens.scanning.tracker import Tracker
from endolens.scanning.tracks import Moment

RATES = pytest.mark.parametrize("fps", [25, 30, 60])


def polyp(x, y, radius=50, score=0.9):
    return Detection(
        "polyp", score, tuple(map(round, (x - radius, y - radius, x + radius, y + radius)))
    )


def follow(scene, seconds=4, fps=25, stamp=None, clear=lambda t: True):
    """The findings of a video in which `scene(t)` is detected at time t."""
    tracker, ended = Tracker(), []
    for index in range(round(seconds * fps)):
        t = index / fps
        now = Moment(
            index, "", stamp(t) if stamp else t, (1000, 1000), (0, 0, 1000, 1000), clear(t)
        )
        ended += tracker.update(now, scene(t))
    return [track for track in ended + tracker.close() if track.flagged]


@RATES
def test_one_polyp_is_one_finding_through_a_dropout(fps):
    (found,) = follow(
        lambda t: [polyp(300 + 100 * t, 500)] * (1 <= t < 1.5 or 2.2 <= t < 3), fps=fps
    )
    assert found.first.time_s == 1
    assert found.last.time_s == pytest.approx(3 - 1 / fps)


@RATES
def test_a_small_polyp_is_followed_through_fast_motion(fps):
    # It crosses up to 3.5 fields of view a second, and every fifth frame misses it.
    def scene(t):
        return [polyp(500 + 400 * math.sin(8.8 * t), 500, 20)] * (round(t * fps) % 5 != 4)

    assert len(follow(scene, fps=fps)) == 1


@RATES
def test_two_polyps_stay_two_while_they_move_together(fps):
    def scene(t):
        x = 400 + 200 * math.sin(3 * t)
        return [polyp(x, 500), polyp(x + 130, 500, score=0.8)]

    assert sorted(track.score for track in follow(scene, fps=fps)) == [0.8, 0.9]


@pytest.mark.parametrize(("second", "start_s"), [((800, 800), 1.0), ((200, 200), 2.5)])
def test_a_polyp_elsewhere_or_much_later_is_another(second, start_s):
    def scene(t):
        return [polyp(200, 200)] if t < 1 else [polyp(*second)] * (t >= start_s)

    assert len(follow(scene)) == 2


@RATES
def test_flickers_are_no_finding(fps):
    assert follow(lambda t: [polyp(500, 500)] * (0.49 < t % 1 < 0.57), fps=fps) == []


def test_one_frame_of_a_slow_recording_is_no_flicker():
    assert len(follow(lambda t: [polyp(500, 500)] * (t == 0), fps=2)) == 1


def test_a_polyp_that_appears_in_the_last_frame_is_kept():
    (found,) = follow(lambda t: [polyp(500, 500)] * (t > 3.95))
    assert (found.first.index, found.last.index) == (99, 99)


@pytest.mark.parametrize("frame", [0, 1, 2])
def test_a_very_short_clip_keeps_its_lesion(frame):
    (found,) = follow(lambda t: [polyp(500, 500)] * (round(t * 25) == frame), seconds=3 / 25)
    assert found.best.index == frame


def test_an_outline_cut_in_two_stays_one_finding():
    halves = [
        Detection("polyp", 0.9, (400, 400, 495, 600)),
        Detection("polyp", 0.8, (505, 400, 600, 600)),
    ]
    assert len(follow(lambda t: halves if 1 < t < 3 else [polyp(500, 500, 100)])) == 1


@pytest.mark.parametrize("stamp", [lambda t: None, lambda t: t % 1, lambda t: 0.0])
def test_missing_and_backward_times_change_nothing(stamp):
    def scene(t):
        return [polyp(500, 500)] * (0.5 <= t < 1.5 or t == 3)

    assert [(t.first.index, t.last.index) for t in follow(scene, stamp=stamp)] == [(13, 37)]


def test_the_best_frame_is_a_clear_one_and_the_score_is_the_peak():
    (found,) = follow(
        lambda t: [polyp(500, 500, score=0.99 if t < 1 else 0.7)], clear=lambda t: t >= 1
    )
    assert (found.best.time_s, found.score) == (1, 0.99)


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 999)), max_size=3), min_size=1)
)
def test_a_lasting_polyp_is_found_among_any_specks(specks):
    def scene(t):
        others = specks[round(t * 25) % len(specks)]
        return [polyp(500, 500, score=0.99), *(polyp(x, y, 5, 0.6) for x, y in others)]

    assert any(track.score == 0.99 for track in follow(scene, seconds=2))
