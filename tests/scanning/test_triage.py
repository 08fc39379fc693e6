import numpy as np
import pytest
from support.scans import LEFT, RIGHT, spans
from support.toy_models import toy_frame

import endolens
from endolens.media.images import write_image
from endolens.scanning.results import read_frames


@pytest.fixture
def triage(classifier, tmp_path):
    def run(frames, **options):
        for index, rgb in enumerate(frames):
            write_image(tmp_path / "study" / f"{index}.bmp", rgb)
        return endolens.scan(tmp_path / "study", tmp_path / "out", model=classifier, **options)

    return run


def faint(level):
    """A lesion whose score is 1 / (1 + e^((25 - level) / 20))."""
    rgb = toy_frame()
    rgb[40:100, 30:90] = (110, 110, 110 + level)
    return rgb


def test_a_lesion_in_one_frame_survives(triage):
    scan = triage(toy_frame(*[LEFT] * (index == 12), seed=index) for index in range(25))
    (finding,) = scan.findings
    assert (finding.label, finding.name, finding.start_s) == ("bleeding", "12.bmp", None)
    assert [neighbour.frame for neighbour in finding.neighbours] == [10, 11, 13, 14]
    assert (scan.folder / finding.heat).is_file()


def test_near_identical_frames_collapse_to_the_best(triage):
    scan = triage(np.roll(toy_frame(LEFT, seed=i), i % 7, axis=1) for i in range(120))
    assert spans(scan) == [(0, 119)]
    scores = [row.score for row in read_frames(scan.folder)]
    assert scores[scan.findings[0].best_frame] == max(scores) == scan.findings[0].score


def test_different_lesions_in_consecutive_frames_stay_apart_when_the_capsule_rocks(triage):
    assert spans(triage(toy_frame(box) for box in [LEFT, RIGHT] * 3)) == [(0, 4), (1, 5)]


def test_a_lesion_at_the_same_place_in_another_scene_is_another(triage):
    darker = toy_frame(LEFT)
    darker[120:] //= 3
    assert len(triage([toy_frame(LEFT), darker]).findings) == 2


def test_a_lesion_that_returns_much_later_is_another(triage):
    assert spans(triage([toy_frame(LEFT), *[toy_frame()] * 15, toy_frame(LEFT)])) == [
        (0, 0),
        (16, 16),
    ]


def test_a_score_that_hovers_around_the_threshold_is_one_finding(triage):
    assert spans(triage([faint(30), *[faint(20)] * 15, faint(30)])) == [(0, 16)]


def test_as_stills_nothing_collapses(triage):
    assert len(triage([toy_frame(LEFT)] * 3, treat_as="stills").findings) == 3


def test_top_gives_the_most_suspicious_distinct_frames(triage):
    def scene(number, level):
        rgb = faint(level)
        rgb[120:200, 60 + 40 * number : 100 + 40 * number] //= 4
        rgb[120:200, 60 + 40 * number : 100 + 40 * number, 2] = 0
        return rgb

    levels = [(0, -10), (1, 10), (1, 15), (1, 12), (2, 20), (2, 60), (2, 22), (3, 0), (4, 5)]
    scan = triage([scene(*pair) for pair in levels], top=3)
    assert [(f.best_frame, f.flagged) for f in scan.findings] == [(5, True), (2, False), (8, False)]
    assert len(list(scan.folder.glob("pictures/*-heat.jpg"))) == 3
