import csv
import json

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from support.recordings import on_screen, write_video
from support.scans import LEFT, RIGHT, contents, spans, write_frames
from support.toy_models import LESION, toy_frame, toy_segmenter

import endolens
from endolens.core.errors import InputError, ModelError
from endolens.core.frames import box_iou
from endolens.media.images import read_image, write_image
from endolens.scanning.results import read_frames, read_scan, read_sightings


@pytest.fixture(scope="module")
def scanned(video, segmenter, tmp_path_factory):
    return endolens.scan(video, out=tmp_path_factory.mktemp("out"), model=segmenter, masks=True)


def test_two_polyps_and_a_flicker_are_two_findings(scanned):
    assert (scanned.status, spans(scanned)) == ("complete", [(10, 39), (80, 99)])
    last = max(scanned.findings, key=lambda finding: finding.first_frame)
    assert (last.start_s, last.end_s) == pytest.approx((3.2, 3.96))
    assert box_iou(last.box_xyxy, RIGHT) > 0.8
    assert read_scan(scanned.folder) == scanned


def test_the_files_say_the_same(scanned):
    report = json.loads((scanned.folder / "findings.json").read_text())
    assert (report["format"], report["coverage"]["analysed"]) == (1, 100)
    assert [finding["id"] for finding in report["findings"]] == ["F1", "F2"]
    with (scanned.folder / "frames.csv").open() as file:
        flagged = [int(row["frame"]) for row in csv.DictReader(file) if row["flagged"] == "1"]
    assert flagged == [*range(10, 40), 50, *range(80, 100)]
    assert [seen.frame for seen in read_sightings(scanned.folder)] == [
        f for f in flagged if f != 50
    ]
    assert "colon/review.html" in (scanned.folder.parent / "index.html").read_text()


def test_a_finding_shows_its_lesion_and_the_frames_around_it(scanned):
    finding = min(scanned.findings, key=lambda finding: finding.first_frame)
    left, top, right, bottom = finding.box_xyxy
    centre = read_image(scanned.folder / finding.picture)[(top + bottom) // 2, (left + right) // 2]
    assert centre.tolist() == pytest.approx(LESION, abs=30)
    assert [n.frame < finding.best_frame for n in finding.neighbours] == [True, True, False, False]
    assert all((scanned.folder / n.picture).is_file() for n in finding.neighbours)


def test_every_frame_has_a_mask_at_the_sources_size(scanned):
    masks = scanned.folder / "masks"
    assert {path.name for path in masks.iterdir()} == {f"{index}.png" for index in range(100)}
    empty, polyp = (np.asarray(Image.open(masks / name)) for name in ("0.png", "99.png"))
    assert empty.shape == (240, 320) and not empty.any()
    assert set(np.unique(polyp)) == {0, 255}
    assert box_iou(Image.fromarray(polyp).getbbox(), RIGHT) > 0.8


def test_a_video_scores_like_its_frames_saved_as_png(scanned, video, segmenter, tmp_path):
    with av.open(str(video)) as container:
        for index, frame in enumerate(container.decode(video=0)):
            write_image(tmp_path / "png" / f"{index}.png", frame.to_ndarray(format="rgb24"))
    stills = endolens.scan(tmp_path / "png", tmp_path / "out", model=segmenter, treat_as="sequence")
    scores = [[row.score for row in read_frames(one.folder)] for one in (scanned, stills)]
    assert scores[0] == pytest.approx(scores[1], abs=0.005)
    assert spans(stills) == spans(scanned)
    assert all(finding.start_s is None for finding in stills.findings)


def test_a_clean_image_has_a_full_report_and_a_low_score(segmenter, tmp_path):
    path = write_frames(tmp_path, {"clean.png": []}) / "clean.png"
    scan = endolens.scan(path, tmp_path / "out", model=segmenter, masks=True)
    assert (scan.status, scan.findings, scan.coverage.analysed) == ("complete", (), 1)
    assert read_frames(scan.folder)[0].score < 0.01
    assert {"review.html", "masks/clean.png"} <= set(contents(scan.folder))


def test_stills_are_separate_and_in_natural_order_and_their_masks_never_collide(
    segmenter, tmp_path
):
    frames = {
        "10.png": [LEFT],
        "2.PNG": [LEFT, RIGHT],
        "2.jpg": [],
        "a/1.png": [LEFT],
        "b/1.png": [],
    }
    folder = write_frames(tmp_path / "stills", frames)
    (folder / "Thumbs.db").write_bytes(b"litter")
    (folder / "._2.png").write_bytes(b"litter")
    scan = endolens.scan(folder, tmp_path / "out", model=segmenter, masks=True)
    names = [row.name for row in read_frames(scan.folder)]
    assert names == ["2.jpg", "2.PNG", "10.png", "a/1.png", "b/1.png"]
    assert sorted(finding.name for finding in scan.findings) == [
        "10.png",
        "2.PNG",
        "2.PNG",
        "a/1.png",
    ]
    masks = {
        name: read_image(scan.folder / name).any()
        for name in contents(scan.folder)
        if name.startswith("masks")
    }
    assert masks == {
        "masks/2.png": False,
        "masks/2.PNG.png": True,
        "masks/10.png": True,
        "masks/a/1.png": True,
        "masks/b/1.png": False,
    }


def test_an_unreadable_file_is_a_gap(segmenter, tmp_path):
    folder = write_frames(tmp_path / "stills", {"1.png": [], "3.png": []})
    (folder / "2.png").write_bytes(b"not a picture")
    scan = endolens.scan(folder, tmp_path / "out", model=segmenter)
    (gap,) = scan.coverage.gaps
    assert (scan.status, gap.state, gap.first_frame, gap.last_frame) == (
        "incomplete",
        "unreadable",
        1,
        1,
    )
    assert [row.score is None for row in read_frames(scan.folder)] == [False, True, False]


def test_a_black_video_is_not_called_clean(segmenter, tmp_path):
    path = write_video(tmp_path / "black.mp4", [np.zeros((96, 128, 3), np.uint8)] * 12)
    scan = endolens.scan(path, tmp_path / "out", model=segmenter)
    assert (scan.status, scan.coverage.not_assessable) == ("incomplete", 12)


def test_poor_quality_is_counted_and_hides_no_finding(segmenter, tmp_path):
    glare = np.full((240, 320, 3), 250, np.uint8)
    glare[40:100, 30:90] = LESION
    path = write_video(
        tmp_path / "glare.mp4", [toy_frame()] * 10 + [glare] * 10 + [toy_frame()] * 5
    )
    scan = endolens.scan(path, tmp_path / "out", model=segmenter)
    (gap,) = scan.coverage.gaps
    assert (gap.state, gap.start_s, gap.last_frame) == ("not_assessable", 0.4, 19)
    assert (scan.status, spans(scan)) == ("complete", [(10, 19)])


def test_no_name_from_the_border_or_the_path_reaches_the_result(segmenter, tmp_path):
    screen = on_screen(toy_frame((130, 90, 190, 150)), (300, 480), left=140, top=30)
    cv2.putText(screen, "ID", (141, 42), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
    path = tmp_path / "PATIENTNAME" / "still.png"
    write_image(path, screen)
    scan = endolens.scan(path, tmp_path / "out", model=segmenter)
    (finding,) = scan.findings
    assert box_iou(finding.box_xyxy, (270, 120, 330, 180)) > 0.8
    picture = read_image(scan.folder / finding.picture)
    assert picture.shape[1] <= 324 and picture[:14, :16].max() < 60
    assert not any(b"PATIENTNAME" in content for content in contents(tmp_path / "out").values())
    assert scan.source_path == path


def test_the_pictures_of_500_findings_fit_in_40_mb_even_if_they_are_noise(segmenter, tmp_path):
    noisy = np.random.default_rng(0).integers(0, 255, (640, 640, 3), np.uint8)
    noisy[..., 0] |= 128
    noisy[200:400, 200:400] = LESION
    folder = tmp_path / "noise"
    for index in range(5):
        write_image(folder / f"{index}.bmp", noisy if index == 2 else noisy[..., [0, 1, 1]] | 128)
    scan = endolens.scan(folder, tmp_path / "out", model=segmenter, treat_as="sequence")
    assert len(scan.findings) == 1
    assert 500 * sum(map(len, contents(scan.folder / "pictures").values())) < 40e6


def test_odd_names_work_and_stay_text(segmenter, tmp_path):
    names = ["=1+1.png", "<b>肠 [1] %d #.png", "line\rbreak.png", "latin-\udce9.png"]
    folder = write_frames(tmp_path / "病例 [1] %s #\udce9", dict.fromkeys(names, (LEFT,)))
    scan = endolens.scan(folder, tmp_path / "结果 %", model=segmenter, masks=True)
    assert {row.name for row in read_frames(scan.folder)} == {*names[:3], "latin-\ufffd.png"}
    assert len(scan.findings) == 4 and scan.source_path == folder
    assert ",'=1+1.png," in (scan.folder / "frames.csv").read_text(encoding="utf-8")
    assert "<b>肠" not in (scan.folder / "review.html").read_text(encoding="utf-8")


def test_sensitivity_lowers_the_threshold(segmenter, tmp_path):
    faint = toy_frame()
    faint[40:100, 30:90] = (110, 110, 120)  # its score is 1 / (1 + e^0.75) = 0.32
    write_image(path := tmp_path / "faint.png", faint)
    assert not endolens.scan(path, tmp_path / "out", model=segmenter).findings
    scan = endolens.scan(path, tmp_path / "out", model=segmenter, sensitivity=0.95)
    assert (len(scan.findings), scan.report.model.threshold) == (1, 0.2)


def test_top_cuts_a_videos_list_or_fills_it_and_says_which(video, segmenter, tmp_path):
    one = endolens.scan(video, tmp_path, model=segmenter, top=1)
    assert (len(one.findings), one.report.omitted) == (1, 1)
    three = endolens.scan(video, tmp_path, model=segmenter, top=3)
    assert [finding.flagged for finding in three.findings] == [True, True, False]
    assert three.findings[2].best_frame == 50


def test_wrong_use_is_refused_before_anything_is_written(video, segmenter, tmp_path):
    one_class = toy_segmenter(tmp_path / "boxes-only", classes=("polyp",))
    with pytest.raises(ModelError, match="never saw a normal frame"):
        endolens.scan(video, tmp_path / "out", model=one_class)
    for wrong in ({"top": 0}, {"treat_as": "film"}, {"precision": "f4"}, {"sensitivity": 95}):
        with pytest.raises(InputError):
            endolens.scan(video, tmp_path / "out", model=segmenter, **wrong)
    assert not (tmp_path / "out").exists()
