import csv
import json
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from support.reviewing import BORDER, FIRST, SECOND, by_time, save_decisions, write_video
from support.toy_models import toy_classifier, toy_frame, toy_segmenter

import endolens
from endolens import InputError
from endolens.datasets.load import load_dataset
from endolens.datasets.samples import load_image, load_mask
from endolens.media.study import find_studies
from endolens.reports.decisions import Decision, Decisions
from endolens.reports.formats.manifest import settle


@pytest.fixture
def decided(colon, tmp_path):
    first, second = by_time(colon)
    changes = {
        first.id: {"verdict": "accepted", "label": "Adenoma", "note": "=1+1"},
        second.id: {"verdict": "rejected"},
    }
    return save_decisions(tmp_path / "a.decisions.json", colon, changes, [(24, (80, 10, 120, 60))])


def truth(box):
    mask = np.zeros((240, 320 + BORDER), bool)
    mask[box[1] : box[3], box[0] + BORDER : box[2] + BORDER] = True
    return mask


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_table_has_each_verdict_and_keeps_text_as_text(colon, decided, tmp_path):
    result = endolens.convert(colon, "csv", tmp_path, decisions=decided)
    rows = sorted(read_rows(result.path), key=lambda row: int(row["first_frame"]))
    assert [(row["verdict"], row["label"], row["note"], row["first_frame"]) for row in rows] == [
        ("accepted", "Adenoma", "'=1+1", "5"),
        ("missed", "polyp", "", "24"),
        ("rejected", "polyp", "", "35"),
    ]
    assert float(rows[2]["start_s"]) == pytest.approx(4.0)


def test_an_unread_study_keeps_its_row_and_the_command_exits_with_3(blue_model, cli, tmp_path):
    dark = write_video(tmp_path / "dark.mp4", [np.zeros((64, 64, 3), np.uint8)] * 3)
    clean = write_video(tmp_path / "clean.mp4", [toy_frame()] * 3)
    endolens.scan_many([dark, clean], tmp_path / "out", model=blue_model)
    done = cli("convert", tmp_path / "out", "--to", "csv")
    assert done.returncode == 3
    assert "dark: Incomplete" in done.stderr
    rows = read_rows(tmp_path / "out" / "findings.csv")
    assert [(row["study"], row["status"], row["id"]) for row in rows] == [
        ("clean", "complete", ""),
        ("dark", "incomplete", ""),
    ]


def test_coco_loads_in_pycocotools_without_the_rejected_finding(colon, decided, tmp_path):
    coco = COCO(endolens.convert(colon, "coco", tmp_path / "c.json", decisions=decided).path)
    accepted, missed = coco.loadAnns(coco.getAnnIds())
    assert coco.cats[accepted["category_id"]]["name"] == "Adenoma"
    assert iou(coco.annToMask(accepted) > 0, truth(FIRST)) > 0.8
    assert (missed["bbox"], missed["area"]) == ([80, 10, 40, 50], 2000)
    picture = np.array(Image.open(tmp_path / coco.imgs[accepted["image_id"]]["file_name"]))
    assert iou(picture[..., 2] > 160, truth(FIRST)) > 0.9
    assert not picture[:, : BORDER - 8].any()


def test_coco_names_the_files_of_a_folder(tmp_path):
    (tmp_path / "in" / "a").mkdir(parents=True)
    Image.fromarray(toy_frame(FIRST)).save(tmp_path / "in" / "a" / "1.png")
    scan = endolens.scan(tmp_path / "in", tmp_path / "out", model=toy_classifier(tmp_path / "m"))
    coco = COCO(endolens.convert(scan, "coco").path)
    assert [(i["file_name"], i["width"], i["height"]) for i in coco.imgs.values()] == [
        ("a/1.png", 320, 240)
    ]
    assert coco.annToMask(coco.anns[1]).sum() == pytest.approx(80 * 60, rel=0.05)


def decode(path):
    with av.open(f"file:{path}") as container:
        return [
            (f.time, f.to_ndarray(format="rgb24").astype(int)) for f in container.decode(video=0)
        ]


def test_the_overlay_video_keeps_times_and_colours(colon, colon_video, decided, tmp_path):
    drawn = decode(endolens.convert(colon, "mp4", tmp_path, decisions=decided).path)
    source = decode(colon_video)
    assert [time for time, _ in drawn] == pytest.approx([time for time, _ in source], abs=1e-4)
    green = [(rgb[30:, :, 1] - rgb[30:, :, 0] > 90).sum() > 100 for _, rgb in drawn]
    assert np.flatnonzero(green).tolist() == list(range(5, 15))
    middle = np.s_[60:180, 120:300]
    assert abs(drawn[0][1][middle] - source[0][1][middle]).mean() < 3
    assert drawn[0][1][:, : BORDER - 8].max() < 20


def test_a_folder_becomes_a_video_with_a_place_for_each_unread_file(blue_model, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "1.png").write_bytes(b"broken")
    Image.fromarray(toy_frame(size_hw=(121, 161))).save(tmp_path / "in" / "2.png")
    Image.fromarray(toy_frame(FIRST)).save(tmp_path / "in" / "3.png")
    result = endolens.convert(endolens.scan(tmp_path / "in", tmp_path, model=blue_model), "mp4")
    frames = decode(result.path)
    assert not result.complete
    assert [time for time, _ in frames] == pytest.approx([0, 0.2, 0.4])
    assert [rgb.mean() > 50 for _, rgb in frames] == [False, True, True]


def test_decisions_become_a_data_set(colon, decided, tmp_path):
    result = endolens.convert(colon, "manifest", tmp_path / "set", decisions=decided)
    accepted, missed, rejected = load_dataset([result.path]).samples
    assert [one.label for one in (accepted, missed, rejected)] == ["adenoma", "polyp", "normal"]
    assert {one.group for one in (accepted, missed, rejected)} == {colon.folder.name}
    assert iou(load_mask(accepted, (240, 384)), truth(FIRST)) > 0.8
    assert accepted.extra["labelled_by"].startswith("model")
    assert (load_mask(missed, (240, 384)).sum(), missed.boxes) == (41 * 51, ((80, 10, 120, 60),))
    assert iou(load_image(rejected)[..., 2] > 160, truth(SECOND)) > 0.9
    assert not load_image(rejected)[:, : BORDER - 8].any()


def test_decisions_outlive_a_scan_by_another_model(colon, colon_video, decided, tmp_path):
    blind = toy_segmenter(tmp_path / "blind", threshold=0.99999)
    again = endolens.scan(colon_video, tmp_path / "out", model=blind)
    assert not again.findings
    shutil.copy(decided, again.folder)
    assert len(read_rows(endolens.convert(again, "manifest").path)) == 3
    with pytest.raises(InputError, match="another scan"):
        endolens.convert(again, "csv")


def mark(verdict, frame, span=None, **more):
    first, last = span or (frame, frame)
    facts = {"id": "x", "label": "polyp", "outline": [(0, 0), (9, 0), (0, 9)], **more}
    return Decision(verdict=verdict, frame=frame, first_frame=first, last_frame=last, **facts)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (mark("rejected", 50), 0),
        (mark("accepted", 90), 0),
        (mark("accepted", 50), 1),
        (mark("missed", 50), 1),
        (mark("missed", 50, outline=()), "not traced"),
        (mark("undecided", 50), "undecided"),
        (mark("undecided", 90, (40, 95)), "undecided"),
        (mark("accepted", 90, (40, 95)), "another frame"),
        (mark("accepted", 90, (55, 95)), "close by"),
        (mark("missed", 45), "close by"),
    ],
)
def test_a_rejected_frame_is_normal_only_if_nothing_else_is_there(other, expected):
    stamp = dict.fromkeys(("scan", "study", "source", "model"), "")
    saved = Decisions(**stamp, task="segmentation", decisions=(mark("rejected", 50), other))
    lesions = settle(saved, margin=10)[50]
    assert expected in lesions if isinstance(expected, str) else lesions == [other] * expected


def test_a_moved_input_is_asked_for_and_another_is_refused(blue_model, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [toy_frame(FIRST)] * 3)
    scan = endolens.scan(clip, tmp_path / "out", model=blue_model)
    moved = clip.rename(tmp_path / "b.mp4")
    with pytest.raises(InputError, match="--source"):
        endolens.convert(scan, "mp4")
    with pytest.raises(InputError, match="not what was scanned"):
        endolens.convert(scan, "mp4", source=write_video(clip, [toy_frame()] * 3))
    assert len(decode(endolens.convert(scan, "mp4", source=moved).path)) == 3


def test_nothing_is_replaced_unasked_and_an_input_never(colon, colon_video, decided, tmp_path):
    (mine := tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        endolens.convert(colon, "csv", mine)
    assert mine.read_text() == "mine"
    assert len(read_rows(endolens.convert(colon, "csv", mine, overwrite=True).path)) == 2
    for to, out in [
        ("mp4", colon_video),
        ("coco", colon.folder / "findings.json"),
        ("coco", decided),
    ]:
        with pytest.raises(InputError, match="is an input"):
            endolens.convert(colon, to, out, decisions=decided, overwrite=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": "other", "study": "case-9"}, "belongs to the study case-9"),
        ({"format": 2}, "later endolens"),
        ({"decisions": [{"verdict": "maybe"}]}, "damaged"),
        ({"decisions": []}, "no decided frame"),
    ],
)
def test_unusable_decisions_are_refused(colon, decided, tmp_path, change, message):
    decided.write_text(json.dumps(json.loads(decided.read_text()) | change))
    with pytest.raises(InputError, match=message):
        endolens.convert(colon, "manifest", tmp_path / "set", decisions=decided)
    assert not (tmp_path / "set").exists()


def test_two_different_files_for_one_scan_are_not_guessed_between(colon, decided, tmp_path):
    other = save_decisions(tmp_path / "b.json", colon, {})
    with pytest.raises(InputError, match="Choose one"):
        endolens.convert(colon, "csv", tmp_path, decisions=[decided, other])


@pytest.mark.parametrize("run", [endolens.scan, endolens.scan_many])
def test_stills_that_lie_beside_a_video_can_be_read_again(blue_model, tmp_path, run):
    (folder := tmp_path / "case").mkdir()
    Image.fromarray(toy_frame()).save(folder / "1.png")
    write_video(folder / "clip.mp4", [toy_frame()] * 2)
    run(folder, tmp_path / "out", model=blue_model)
    with av.open(endolens.convert(tmp_path / "out/case", "mp4").path) as video:
        assert next(video.decode(video=0)).width == toy_frame().shape[1]


def test_converted_results_inside_the_input_are_not_scanned(blue_model, tmp_path):
    video = write_video(tmp_path / "clip.mp4", [toy_frame()] * 2)
    scan = endolens.scan(video, tmp_path / "out", model=blue_model)
    saved = save_decisions(tmp_path / "d.json", scan, {}, [(1, (80, 10, 120, 60))])
    for form in ("mp4", "coco"):
        endolens.convert(tmp_path / "out", form, decisions=saved)
    assert list(tmp_path.glob("out/images/*.png"))
    assert find_studies(tmp_path) == [video]
