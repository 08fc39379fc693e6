import shutil

import pytest
from support.recordings import mucosa, number_of, numbered, on_screen, write_video

from endolens.core.errors import MediaError
from endolens.core.frames import Frame, Unreadable
from endolens.media.images import write_image
from endolens.media.study import find_studies, open_study

NAMES = ["1.png", "2.JPG", "10.png", "day 2/1.png", "day 10/1.png", "结肠 [1] 5%#.bmp"]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "study"
    for number, name in enumerate(NAMES):
        write_image(folder / name, numbered(number))
    return folder


def test_natural_order_without_litter(folder):
    results = ("out/a/findings.json", "out/a/frames.csv")
    for name in ("Thumbs.db", "._1.png", "index.html", "__MACOSX/1.png", *results):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"litter")
    write_image(folder / "out/a/pictures/1.jpg", mucosa())
    (folder / "day 2" / "loop").symlink_to(folder)
    study = open_study(folder)
    expected = [(number, name, number) for number, name in enumerate(NAMES)]
    assert [(f.index, f.name, number_of(f)) for f in study.frames()] == expected
    assert [(f.index, f.name, number_of(f)) for f in study.frames(start=4)] == expected[4:]
    assert (study.name, study.kind, study.frame_count) == ("study", "folder", 6)


def test_files_that_cannot_be_read_keep_their_place(folder):
    (folder / "2.JPG").write_bytes((folder / "2.JPG").read_bytes()[:900])
    (folder / "3.heic").write_bytes(b"a format that we lack")
    (folder / "4.png").symlink_to(folder / "absent")
    lost = [frame for frame in open_study(folder).frames() if isinstance(frame, Unreadable)]
    assert [(f.index, f.name) for f in lost] == [(1, "2.JPG"), (2, "3.heic"), (3, "4.png")]
    assert not any(folder.name in frame.reason for frame in lost)


def test_a_video_in_a_folder_is_never_passed_over(folder):
    video = write_video(folder / "clip.mp4", [mucosa()] * 2)
    assert [type(frame) for frame in open_study(folder).frames()] == [Frame] * 6 + [Unreadable]
    assert find_studies(folder) == [folder, video]
    assert [type(frame) for frame in open_study(folder, stills_only=True).frames()] == [Frame] * 6


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(MediaError, match="no picture or video"):
        open_study(tmp_path)


def test_the_fingerprint_follows_content_and_not_place(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    assert open_study(copy).fingerprint == open_study(folder).fingerprint
    write_image(copy / NAMES[-1], numbered(99))
    assert open_study(copy).fingerprint != open_study(folder).fingerprint


def test_a_sequence_shares_one_field_and_stills_do_not(tmp_path):
    for number in range(9):
        rgb = on_screen(mucosa((160, 200), number), (180, 320), 110, 10)
        if number == 3:
            rgb[:, 280:] = 8
        write_image(tmp_path / f"{number}.png", rgb)
    study = open_study(tmp_path)
    assert len({frame.field_xyxy for frame in study.frames()}) == 1
    assert len({frame.field_xyxy for frame in study.frames(ordered=False)}) == 2


def test_another_tools_findings_do_not_hide_a_folder(folder):
    (folder / "day 2" / "findings.json").write_text("{}")
    assert [frame.name for frame in open_study(folder).frames()] == NAMES


@pytest.mark.parametrize("name", ["a.3GP", "a.m2t", "a.h265", "a.ogv"])
def test_videos_with_rarer_suffixes_are_studies_too(folder, name):
    (folder / name).touch()
    assert find_studies(folder) == [folder, folder / name]


def test_large_pictures_keep_their_order_and_their_gaps(tmp_path):
    for number in range(14):
        write_image(tmp_path / f"{number}.bmp", numbered(number, (400, 512)))
    (tmp_path / "5.bmp").write_bytes(b"BM")
    frames = list(open_study(tmp_path).frames(start=1))
    assert isinstance(frames.pop(4), Unreadable)
    assert [(f.index, number_of(f)) for f in frames] == [(n, n) for n in range(1, 14) if n != 5]
