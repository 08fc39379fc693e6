import json
import shutil

import numpy as np
import pytest
from sklearn import metrics as sk
from support.evaluation_data import box_mask, read_table, save, write_data, write_table

import endolens
from endolens import InputError

POLYP, HALF = (20, 20, 60, 60), (20, 20, 40, 60)


@pytest.fixture
def data(tmp_path):
    """Dice 1, 2/3 and 0 on three polyps; one of two normal frames flagged; one training row."""
    cases = [
        {"truth": [POLYP], "label": "polyp", "group": "a", "source": "x", "site": "colon"},
        {"truth": [POLYP], "label": "polyp", "group": "b", "source": "x", "site": "rectum"},
        {"truth": [(0, 0, 9, 9)], "label": "polyp", "group": "c", "source": "y", "site": "colon"},
        {"label": "normal", "group": "a", "source": "x", "site": "colon"},
        {"label": "normal", "group": "b", "source": "x", "site": "colon"},
    ]
    cases = [case | {"split": "test"} for case in cases]
    for index, boxes in enumerate([[POLYP], [HALF], [], [], [HALF], [POLYP]]):
        save(tmp_path / "saved" / f"{index}.png", box_mask(*boxes))
    return write_data(tmp_path, [*cases, cases[0] | {"split": "val", "group": "d"}])


def run(data, **options):
    return endolens.evaluate(data, predictions=data.parent / "saved", **options)


def test_the_command_writes_the_figures_that_paper_gives(data, cli, tmp_path):
    out = tmp_path / "结果 [1] 100% #"
    done = cli(
        "evaluate", "--predictions", tmp_path / "saved", "--data", data, "-o", out, "--by=Site"
    )
    assert done.returncode == 0, done.stderr
    assert "The test rows were chosen: 5 of 6" in done.stdout and "0.556" in done.stdout
    metrics = json.loads((out / "metrics.json").read_text())
    dice = metrics["overall"]["dice"]
    assert (metrics["format"], dice["value"], dice["n"]) == (1, pytest.approx(5 / 9), 3)
    assert dice["low"] < dice["value"] < dice["high"]
    assert metrics["overall"]["false_positive_rate"]["value"] == 0.5
    assert metrics["overall"]["hd95"]["n"] == 2
    assert metrics["overall"]["small_polyps_found"]["value"] == 0
    assert (
        metrics["by_source"]["y"]["dice"] | {"value": 0, "low": None}
        == metrics["by_source"]["y"]["dice"]
    )
    assert metrics["by_source"]["y"]["false_positive_rate"]["value"] is None
    assert metrics["mean_over_sources"]["dice"]["value"] == pytest.approx(5 / 12)
    assert metrics["by"]["Site"]["colon"]["dice"]["value"] == 0.5
    assert metrics["by"]["lesion_size"]["10% or more"]["dice"]["n"] == 2
    assert "y has a single patient" in done.stdout
    assert [row["dice"][:4] for row in read_table(out / "per_image.csv")] == [
        "1",
        "0.66",
        "0",
        "",
        "",
    ]
    assert (out / "report.html").read_text().count("data:image/jpeg") == 3

    run(data, out=out, split="val")
    assert len(read_table(out / "per_image.csv")) == 1
    assert not (out / "tables" / "by_Site.md").exists() and not (out / "roc.svg").exists()


def test_a_missing_or_broken_prediction_is_wrong_and_named(data, cli, tmp_path):
    (tmp_path / "saved" / "0.png").unlink()
    (tmp_path / "saved" / "3.png").write_bytes(b"not a picture")
    done = cli(
        "evaluate", "--predictions", tmp_path / "saved", "--data", data, "-o", tmp_path / "o"
    )
    metrics = json.loads((tmp_path / "o" / "metrics.json").read_text())
    assert (done.returncode, metrics["status"]) == (3, "incomplete")
    assert list(metrics["missing"]) == ["x: 0.png", "x: 3.png"] and "0.png" in done.stdout
    assert metrics["overall"]["dice"]["value"] == pytest.approx(2 / 9)
    assert metrics["overall"]["false_positive_rate"]["value"] == 1
    assert "2 missing" in (tmp_path / "o" / "tables" / "by_source.tex").read_text()


FORMS = {
    "zero and one": lambda mask: mask // 255,
    "one bit": lambda mask: mask > 0,
    "sixteen bits": lambda mask: mask.astype(np.uint16) * 257,
    "255 in sixteen bits": lambda mask: mask.astype(np.uint16),
    "red": lambda mask: np.dstack([mask, 0 * mask, 0 * mask]),
    "soft": lambda mask: np.where(mask, 128, 127).astype(np.uint8),
    "soft in colour": lambda mask: np.dstack([np.where(mask, 140, 100).astype(np.uint8)] * 3),
    "twice the size": lambda mask: mask.repeat(2, 0).repeat(2, 1),
    "array": lambda mask: np.where(mask, 0.6, 0.4)[None],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_prediction_scores_the_same(data, form):
    for index, boxes in enumerate([[POLYP], [HALF], [], [], [HALF]]):
        path, pixels = data.parent / "saved" / f"{index}.png", FORMS[form](box_mask(*boxes))
        path.unlink()
        np.save(path.with_suffix(".npy"), pixels) if form == "array" else save(path, pixels)
    overall = run(data).overall
    assert (overall["dice"].value, overall["false_positive_rate"].value) == pytest.approx(
        (5 / 9, 0.5)
    )


def test_a_faint_map_among_soft_ones_is_not_a_mask_of_ones(data):
    save(data.parent / "saved" / "0.png", np.maximum(box_mask(POLYP), 9))
    save(data.parent / "saved" / "3.png", box_mask(POLYP) // 255)
    assert run(data).overall["false_positive_rate"].value == 0.5


def test_two_spellings_of_a_patient_are_one_patient(tmp_path):
    data = write_data(tmp_path, [{"truth": [POLYP], "group": name} for name in ("007", "7")])
    for index, box in enumerate([POLYP, HALF]):
        save(tmp_path / "saved" / f"{index}.png", box_mask(box))
    dice = run(data).overall["dice"]
    assert (dice.n, dice.patients, dice.low) == (2, 1, None)


def test_equal_stems_are_told_apart_by_folder_or_refused(tmp_path):
    cases = [
        {"image": f"{name}/1.png", "truth": [box], "source": name}
        for name, box in (("x", POLYP), ("y", HALF))
    ]
    data = write_data(tmp_path, cases)
    save(tmp_path / "saved" / "1.png", box_mask(POLYP))
    with pytest.raises(InputError, match="could be the prediction for"):
        run(data)
    assert run(data, sources=["x"]).overall["dice"].value == 1
    shutil.rmtree(tmp_path / "saved")
    save(tmp_path / "saved" / "y" / "1.png", box_mask(HALF))
    assert list(run(data).metrics.left_out) == ["x: x/1.png"]
    save(tmp_path / "saved" / "x" / "1.png", box_mask(POLYP))
    assert (run(data).overall["dice"].value, run(data).metrics.status) == (1, "complete")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": ["hospital"]}, "no column 'hospital'.*site"),
        ({"split": "train"}, "no train rows"),
        ({"sources": ["z"]}, "no source 'z'"),
        ({"robustness": True}, "needs --model"),
        ({"model": "polyp-fast"}, "exactly one"),
        ({"threshold": 50}, "at most 1"),
    ],
)
def test_wrong_use_is_named(data, options, message):
    with pytest.raises(InputError, match=message):
        run(data, **options)


def test_class_scores_agree_with_scikit_learn_and_labels_stay_text(tmp_path):
    rng, classes = np.random.default_rng(0), ["normal", "<b>$x$_&", "=1+1"]
    truth = np.arange(30) % 3
    chances = rng.dirichlet([1, 1, 1], 30) * 0.8 + 0.2 * np.eye(3)[truth]
    data = write_data(tmp_path, [{"label": classes[k], "source": "[甲]|%"} for k in truth])
    rows = [
        {"image": f"{i}.png"} | dict(zip(classes, p, strict=True)) for i, p in enumerate(chances)
    ]
    write_table(tmp_path / "saved" / "scores.csv", rows[::-1])
    found = run(data, out=(out := tmp_path / "out"))
    said = np.where(chances[:, 0] > 0.5, 0, 1 + chances[:, 1:].argmax(axis=1))
    assert found.overall["accuracy"].value == pytest.approx(sk.accuracy_score(truth, said))
    assert found.overall["auc"].value == pytest.approx(sk.roc_auc_score(truth > 0, -chances[:, 0]))
    macro = sk.roc_auc_score(truth, chances, multi_class="ovr")
    assert found.overall["macro_auc"].value == pytest.approx(macro)
    f1 = sk.f1_score(truth, said, average=None)
    assert [found.metrics.by_class[name]["f1"].value for name in classes] == pytest.approx(f1)
    assert np.array_equal(found.metrics.confusion, sk.confusion_matrix(truth, said))

    for name in ("report.html", "roc.svg", "confusion.svg"):
        assert "&lt;b&gt;$x$_&amp;" in (out / name).read_text()
    assert r"\textless{}b\textgreater{}\$x\$\_\& &" in (out / "tables/by_class.tex").read_text()
    assert "\n{[}甲{]}\\textbar{}\\% &" in (out / "tables/by_source.tex").read_text()
    assert r"| \[甲\]\|% |" in (out / "tables/by_source.md").read_text()
    assert read_table(out / "tables/by_class.csv")[2]["Class"] == "'=1+1"
    assert read_table(out / "per_image.csv")[2]["label"] == "'=1+1"


def test_scores_from_a_spreadsheet_with_a_gap_and_an_empty_class(tmp_path):
    data = write_data(tmp_path, [{"label": "bleeding", "boxes": "[[0,0,20,10]]"}] * 4)
    table = tmp_path / "scores.csv"
    lines = [
        "Run 3",
        "Image;Score;Box",
        "images\\0.png;0,9;[0,0,10,10]",
        "1;50%;",
        "2.png;0,2;",
        "3;;",
    ]
    table.write_text("\r\n".join(lines), encoding="utf-8-sig")
    found = endolens.evaluate(data, predictions=table)
    assert (found.overall["sensitivity"].value, found.overall["box_iou"].value) == (0.5, 0.125)
    assert [found.overall[name].value for name in ("specificity", "auc", "mcc")] == [None] * 3
    assert list(found.metrics.missing) == ["data: 3.png"]
    assert any("No image is labelled normal" in note for note in found.metrics.notes)
    table.write_text("image,score\n0.png,0.5\n1.png,7.3\n")
    with pytest.raises(InputError, match=r"line 3: '7\.3' is not a number from 0 to 1"):
        endolens.evaluate(data, predictions=table)


def test_a_class_that_no_image_has_can_still_be_the_wrong_answer(tmp_path):
    data = write_data(tmp_path, [{"label": "ulcer"}, {"label": "normal"}])
    table = tmp_path / "scores.csv"
    table.write_text("image,normal,ulcer,polyp,age\n0,0.1,0.2,0.7,61\n1,0.8,0.1,0.1,45\n")
    assert endolens.evaluate(data, predictions=table).columns["predicted"][0] == "polyp"
    table.write_text("image,normal,ulcer\n0,0.1,0.2\n1,0.8,0.2\n")
    with pytest.raises(InputError, match=r"line 2: .* add up to 0\.3"):
        endolens.evaluate(data, predictions=table)
