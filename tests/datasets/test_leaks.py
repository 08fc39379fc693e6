import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.data_files import framed, save, save_images, tissue

from endolens.core.errors import DatasetError, MediaError
from endolens.core.progress import silent
from endolens.datasets.duplicates import find_copies, read_each
from endolens.datasets.leaks import find_leaks, refuse_leaks
from endolens.datasets.likeness import thumbnail
from endolens.datasets.samples import Sample

SIZE_HW = (288, 384)


def sets_of(pictures):
    samples = [Sample(Path(str(number))) for number in range(len(pictures))]
    return [found.members for found in find_copies(samples, list(map(thumbnail, pictures)))]


def recompressed(rgb, quality=40):
    return cv2.imdecode(cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


CHANGES = {
    "identical": np.copy,
    "recompressed": recompressed,
    "halved": lambda rgb: recompressed(cv2.resize(rgb, None, fx=0.5, fy=0.5), 70),
    "stretched": lambda rgb: cv2.resize(rgb, (500, 500)),
    "mirrored": np.fliplr,
    "upside down and smaller": lambda rgb: cv2.resize(np.flipud(rgb), (224, 224)),
    "turned left": np.rot90,
    "turned right": lambda rgb: np.rot90(rgb, -1),
}


@pytest.fixture(scope="module")
def frames():
    return [tissue(seed, SIZE_HW) for seed in range(40)]


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_found_among_frames_with_the_same_border(frames, change):
    assert sets_of([*frames, CHANGES[change](frames[17])]) == [[17, 40]]


def test_featureless_frames_with_one_caption_are_not_copies():
    rng = np.random.default_rng(0)
    red = [framed(rng.normal([150, 30, 30], 3, (*SIZE_HW, 3))) for _ in range(10)]
    black = [np.zeros((*SIZE_HW, 3), np.uint8)] * 2
    assert sets_of(red + black) == []


def test_plain_drawings_are_copies_only_if_they_match():
    discs = [np.full((256, 256, 3), (200, 120, 110), np.uint8) for _ in range(12)]
    for number, disc in enumerate(discs):
        cv2.circle(disc, (60 + 5 * number, 100), 30, (120, 40, 40), -1)
    assert sets_of([*discs, recompressed(np.flipud(discs[3]), 80)]) == [[3, 12]]


def test_two_long_runs_of_one_scene_become_one_set(frames):
    rng = np.random.default_rng(0)
    scenes = [frames[0], recompressed(cv2.resize(frames[0], (160, 120)))]
    runs = [
        cv2.add(s, rng.integers(2, size=s.shape, dtype=np.uint8)) for s in scenes for _ in range(30)
    ]
    assert sets_of([*runs, *frames[1:]]) == [list(range(60))]


def test_a_large_search_holds_no_thumbnails_and_finds_a_copy_of_its_first_picture():
    count = 3000
    samples = [Sample(Path(str(number))) for number in range(count)]

    def read(sample):
        number = int(sample.image.name)
        if number == count - 1:
            return thumbnail(np.fliplr(tissue(0)))
        return None if number == 5 else thumbnail(tissue(number))

    tracemalloc.start()
    try:
        copies = find_copies(samples, map(read, samples))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [found.members for found in copies] == [[0, count - 1]]
    assert peak < count * read(samples[0]).grey.nbytes / 2


def test_images_are_read_in_order_and_only_a_little_ahead():
    samples, started = list(range(5000)), []
    results = read_each(lambda sample: started.append(sample) or sample, samples, silent)
    for sample, result in zip(samples, results, strict=True):
        assert result == sample and len(started) < sample + 1000


@pytest.mark.parametrize("splits", [("train", "val"), ("train", "test"), ("val", "test")])
def test_a_flipped_copy_in_another_split_is_refused_with_its_pair(tmp_path, frames, splits):
    first, second = save(tmp_path / "a.png", frames[0]), save(tmp_path / "b.jpg", frames[0][::-1])
    with pytest.raises(DatasetError, match=rf"a.png \({splits[0]}\) and .*b.jpg .*flipped"):
        refuse_leaks([Sample(second, split=splits[1]), Sample(first, split=splits[0])])
    refuse_leaks([Sample(first, split=splits[0]), Sample(second, split=splits[0])])


@pytest.mark.parametrize(
    ("names", "leaks"),
    [(("P1", "p1"), 1), (("007", "7.0"), 1), (("10", "1"), 0), ((None, None), 0)],
)
def test_the_same_name_is_the_same_patient_in_any_source(tmp_path, names, leaks):
    first, second = save_images(tmp_path, "a.png", "b.png")
    samples = [
        Sample(first, group=names[0], source="north", split="train"),
        Sample(second, group=names[1], source="south", split="test"),
    ]
    assert [leak.kind for leak in find_leaks(samples)] == ["group"] * leaks


def test_an_unreadable_image_is_not_taken_as_free_of_leaks(tmp_path):
    (good,) = save_images(tmp_path, "a.png")
    with pytest.raises(MediaError):
        find_leaks(
            [Sample(good, split="train"), Sample(save(tmp_path / "b.png", "x"), split="test")]
        )
