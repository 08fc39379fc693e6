import numpy as np
import pytest
from sklearn import metrics as sk
from support.evaluation_data import box_mask, save, write_data
from support.toy_models import toy_classifier, toy_segmenter

import endolens
from endolens.evaluation.robustness import CHANGES
from endolens.media.images import read_image
from endolens.runtime.card import DataSource

POLYP, FOLD = (8, 16, 40, 48), (72, 32, 104, 56)


@pytest.fixture(scope="module")
def polyps(tmp_path_factory):
    cases = [
        {"truth": [POLYP], "source": "here"},
        {"truth": [POLYP], "shown": [POLYP, FOLD], "source": "here"},
        {"truth": [POLYP], "shown": [], "source": "tuned"},
        {"label": "normal", "shown": [FOLD], "source": "away"},
        {"label": "normal", "source": "away"},
    ]
    return write_data(tmp_path_factory.mktemp("polyps"), cases)


def test_a_segmenter_is_scored_on_what_predict_gives(polyps, tmp_path):
    data = [
        DataSource(name=name, train_images=count, val_images=1, fingerprint="")
        for name, count in (("here", 5), ("tuned", 0))
    ]
    folder = toy_segmenter(tmp_path / "toy", data=data, leak_override="a pilot")
    found = endolens.evaluate(polyps, tmp_path / "out", model=folder, protocol="pranet")
    model, truth = endolens.load(folder), box_mask(POLYP).ravel() > 0
    answers = [model.predict(read_image(polyps.parent / f"images/{i}.png")) for i in range(5)]
    dice = [sk.f1_score(truth, answer.mask().ravel()) for answer in answers[:3]]
    assert dice[0] > 0.9 and found.overall["dice"].value == pytest.approx(np.mean(dice))
    assert found.overall["polyps_found"].value == pytest.approx(2 / 3)
    assert found.overall["false_positive_rate"].value == 0.5
    assert found.columns["crop_flagged"][:3].tolist() == [0, 1, 0]
    training = {name: source.training for name, source in found.metrics.sources.items()}
    assert training == {"here": "seen", "tuned": "validation only", "away": "unseen"}
    stamped = [*(tmp_path / "out" / "tables").iterdir(), tmp_path / "out" / "metrics.json"]
    assert len(stamped) > 10 and all("a pilot" in path.read_text() for path in stamped)

    for index, answer in enumerate(answers):
        (tmp_path / "saved").mkdir(exist_ok=True)
        np.save(tmp_path / "saved" / f"{index}.npy", answer.probabilities())
    saved = endolens.evaluate(polyps, predictions=tmp_path / "saved", protocol="pranet")
    assert saved.overall["pranet_dice"] == found.overall["pranet_dice"]


def test_the_gallery_holds_the_twelve_poorest_outlines_worst_first(tmp_path):
    widths = [3, 15, 1, 7, 7, 32, 12, 9, 20, 2, 5, 30, 11, 25, 4, 14]
    data = write_data(tmp_path, [{"truth": [POLYP]}] * len(widths))
    for index, width in enumerate(widths):
        save(tmp_path / f"saved/{index}.png", box_mask((8, 16, 8 + width, 48)))
    worst = endolens.evaluate(data, predictions=tmp_path / "saved").worst
    assert [int(case.sample.image.stem) for case in worst] == sorted(
        range(len(widths)), key=widths.__getitem__
    )[:12]


def test_the_truth_moves_with_the_picture(polyps, tmp_path):
    model = toy_segmenter(tmp_path / "toy")
    changes = endolens.evaluate(polyps, model=model, robustness=True).metrics.robustness
    assert changes.keys() == CHANGES.keys()
    for change in changes.values():
        assert abs(change.dice_points.value) < 5
        assert (change.sensitivity_points.value, change.kappa.value, change.mcnemar_p) == (0, 1, 1)


def test_a_classifier_and_what_darkness_costs_it(tmp_path):
    square = (48, 36, 80, 60)
    bleeding = {"label": "bleeding", "shown": [square], "boxes": f"[[0,0,9,9],{list(square)}]"}
    data = write_data(tmp_path, [bleeding] * 8 + [{"label": "normal"}] * 4)
    for index in range(6):  # blue leads red by 27 here, and the model needs 25
        faint = np.full((96, 128, 3), (200, 110, 90), np.uint8)
        faint[box_mask(square) > 0] = (150, 110, 177)
        save(tmp_path / f"images/{index}.png", faint)
    model = toy_classifier(tmp_path / "toy")
    found = endolens.evaluate(data, tmp_path / "out", model=model, robustness=True)
    assert [found.overall[name].value for name in ("accuracy", "auc", "box_centre")] == [1, 1, 1]
    assert found.overall["box_iou"].value > 0.8 and found.metrics.confusion == ((4, 0), (0, 8))
    darker = found.metrics.robustness["darker"]
    assert (darker.sensitivity_points.value, darker.specificity_points.value) == (-75, 0)
    assert darker.mcnemar_p == pytest.approx(2 / 2**6) and darker.mcnemar_p_holm > darker.mcnemar_p
    kappa = sk.cohen_kappa_score([1] * 8 + [0] * 4, [0] * 6 + [1] * 2 + [0] * 4)
    assert darker.kappa.value == pytest.approx(kappa)
    assert found.metrics.robustness["flip_vertical"].sensitivity_points.value == 0


def test_an_unreadable_image_and_a_strange_label_are_stated(tmp_path):
    data = write_data(tmp_path, [{"label": "ulcer", "shown": [POLYP]}, *[{"label": "normal"}] * 2])
    (tmp_path / "images/2.png").write_bytes(b"\x89PNG\r\n\x1a\n cut off")
    model = toy_classifier(tmp_path / "toy")
    found = endolens.evaluate(data, model=model)
    assert (list(found.metrics.left_out), found.metrics.status) == (["data: 2.png"], "incomplete")
    assert (found.overall["sensitivity"].value, found.overall["accuracy"].value) == (1, 0.5)
    assert any("ulcer always counts as the wrong class" in note for note in found.metrics.notes)
    renamed = endolens.evaluate(data, model=model, rename={"ulcer": "bleeding"})
    assert renamed.overall["accuracy"].value == 1


def test_a_scans_masks_and_scores_give_the_models_own_figures(polyps, tmp_path):
    model = toy_segmenter(tmp_path / "toy")
    own = endolens.evaluate(polyps, model=model).overall
    scan = endolens.scan(polyps.parent / "images", out=tmp_path / "scan", model=model, masks=True)
    assert endolens.evaluate(polyps, predictions=tmp_path / "scan").overall["dice"] == own["dice"]
    scores = endolens.evaluate(polyps, predictions=scan.folder / "frames.csv").overall
    assert [scores[name] for name in ("sensitivity", "specificity")] == [
        own["sensitivity"],
        own["specificity"],
    ]
