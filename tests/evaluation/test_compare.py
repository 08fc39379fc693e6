import json

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from support.evaluation_data import box_mask, save, write_data, write_table

import endolens
from endolens.core.records import write_record

WIDTHS = {
    "base": np.array([10, 14, 30, 22, 8, 35, 17, 26, 12, 20, 31, 9]),
    "better": np.array([13, 15, 33, 27, 9, 34, 21, 30, 17, 21, 33, 16]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two evaluations of six patients with two frames each."""
    folder = tmp_path_factory.mktemp("compare")
    data = write_data(
        folder, [{"truth": [(0, 0, 40, 40)], "group": f"p{i // 2}"} for i in range(12)]
    )
    for name, widths in WIDTHS.items():
        for index, width in enumerate(widths):
            save(folder / "saved" / name / f"{index}.png", box_mask((0, 0, width, 40)))
        endolens.evaluate(data, folder / name, predictions=folder / "saved" / name)
    return folder


@pytest.mark.parametrize(("test", "theirs"), [("t", stats.ttest_rel), ("wilcoxon", stats.wilcoxon)])
def test_differences_are_paired_by_patient_and_corrected(folder, test, theirs):
    sides = [folder / "base", folder / "better", folder / "base"]
    better, same = endolens.compare(sides, test=test).differences
    a, b = ((2 * w / (w + 40)).reshape(6, 2).mean(axis=1) for w in WIDTHS.values())
    assert better.difference.value == pytest.approx((b - a).mean())
    assert 0 < better.difference.low < better.difference.value < better.difference.high
    assert (better.p, better.p_holm) == pytest.approx(theirs(a, b).pvalue * np.array([1, 2]))
    assert (same.difference.value, same.p) == (0, 1)


def test_the_command_writes_tables_with_the_leak_stamp(folder, cli, tmp_path):
    data, saved = folder / "data.csv", folder / "saved" / "better"
    metrics = endolens.evaluate(data, tmp_path / "leaky", predictions=saved).metrics
    stamped = metrics.model_copy(update={"leak_override": "a pilot"})
    write_record(tmp_path / "leaky" / "metrics.json", stamped)
    done = cli("compare", folder / "base", tmp_path / "leaky", "--metric=iou", "-o", tmp_path / "o")
    assert done.returncode == 0 and "a pilot" in done.stdout
    assert ["a pilot" in path.read_text() for path in (tmp_path / "o").iterdir()] == [True] * 5
    (row,) = json.loads((tmp_path / "o" / "comparison.json").read_text())["differences"]
    assert row["difference"]["value"] == pytest.approx(
        np.mean(WIDTHS["better"] - WIDTHS["base"]) / 40
    )


def test_other_images_or_an_unknown_metric_are_refused(folder, tmp_path):
    data = write_data(tmp_path, [{"truth": [(0, 0, 40, 40)]}])
    endolens.evaluate(data, tmp_path / "few", predictions=folder / "saved" / "base")
    with pytest.raises(endolens.InputError, match="do not hold the same images"):
        endolens.compare([folder / "base", tmp_path / "few"])
    with pytest.raises(endolens.InputError, match="Choose from: dice"):
        endolens.compare([folder / "base", folder / "better"], metrics=["dise"])


def test_aucs_are_compared_by_resampling(tmp_path):
    rng, lesion = np.random.default_rng(0), np.arange(40) % 2
    data = write_data(tmp_path, [{"label": ("normal", "=ulcer")[k]} for k in lesion])
    scores = {"weak": rng.random(40), "strong": 0.6 * rng.random(40) + 0.4 * lesion}
    for name, values in scores.items():
        rows = [{"image": index, "score": score} for index, score in enumerate(values)]
        endolens.evaluate(data, tmp_path / name, predictions=write_table(tmp_path / "s.csv", rows))
    (row,) = endolens.compare([tmp_path / name for name in scores], metrics=["auc"]).differences
    weak, strong = (roc_auc_score(lesion, values) for values in scores.values())
    assert row.difference.value == pytest.approx(strong - weak)
    assert row.test == "bootstrap" and row.p < 0.01 and row.difference.low > 0
