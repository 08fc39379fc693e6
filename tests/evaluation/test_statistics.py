import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from statsmodels.stats.contingency_tables import mcnemar as their_mcnemar

import endolens
from endolens.evaluation import bootstrap
from endolens.evaluation.bootstrap import Draws, estimate, mean, mean_over
from endolens.evaluation.catalogue import metrics_of
from endolens.evaluation.decisions import Decisions, auc, calibration_error, macro_auc
from endolens.evaluation.paired import holm, mcnemar, paired_test
from endolens.reports.plots import roc_points


@given(st.integers(0, 10_000), st.integers(2, 4))
def test_a_resample_scores_as_scikit_learn_does_on_the_repeated_rows(seed, classes):
    rng = np.random.default_rng(seed)
    truth, said = (rng.permutation(np.arange(48) % classes) for _ in range(2))
    scores = rng.random((classes, 48)).round(1)  # with ties
    patient, counts = np.arange(48) // 3, rng.integers(1, 4, (16, 1))
    draws = Draws(np.arange(48), patient, counts.astype(float))
    rows = np.arange(48).repeat(counts[patient, 0])
    pair, one = (truth[rows], said[rows]), (truth[rows] == 1, said[rows] == 1)
    decisions = Decisions(truth, said, classes)
    ours, aucs = decisions.against_rest(1), [auc(truth == k, scores[k]) for k in range(classes)]
    their_aucs = [sk.roc_auc_score(truth[rows] == k, scores[k, rows]) for k in range(classes)]
    expected = [
        (ours["sensitivity"], sk.recall_score(*one)),
        (ours["specificity"], sk.recall_score(*one, pos_label=False)),
        (ours["precision"], sk.precision_score(*one)),
        (ours["f1"], sk.f1_score(*one)),
        (ours["mcc"], sk.matthews_corrcoef(*one)),
        (ours["youden"], sk.balanced_accuracy_score(*one, adjusted=True)),
        (decisions.accuracy(), sk.accuracy_score(*pair)),
        (decisions.macro("f1"), sk.f1_score(*pair, average="macro")),
        (decisions.macro("precision"), sk.precision_score(*pair, average="macro")),
        (decisions.mcc(), sk.matthews_corrcoef(*pair)),
        (decisions.kappa(), sk.cohen_kappa_score(*pair)),
        (aucs[1], their_aucs[1]),
        (macro_auc(aucs), np.mean(their_aucs)),
    ]
    for metric, value in expected:
        assert metric.statistic(draws)[0] == pytest.approx(value, abs=1e-9)
    assert (decisions.confusion() == sk.confusion_matrix(truth, said)).all()


@given(st.integers(0, 10_000))
def test_the_roc_curve_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    true, scores = rng.permutation(np.arange(30) < 9), rng.random(30).round(1)
    expected = sk.roc_curve(true, scores, drop_intermediate=False)[:2]
    assert np.allclose(roc_points(true, scores), expected)


def test_resampling_in_steps_holds_little_and_changes_no_figure(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    rng, size = np.random.default_rng(0), 5001
    columns = {name: rng.random(size) for name in ("image", "score", "dice")}
    lesion, curves = rng.random(size) < 0.5, rng.random((size, 256), np.float32)
    curves[~lesion] = np.nan
    columns |= {"lesion": 1.0 * lesion, "flagged": columns["score"].round(), "pranet_max_e": curves}
    metrics, patient = metrics_of("segmentation", columns, ()), np.arange(size)
    tracemalloc.start()
    stepped = estimate(metrics, patient)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size * 400 * 8  # all that is held is less than one table of counts
    best = curves[lesion].mean(axis=0, dtype=float).max()
    assert stepped["pranet_max_e"].value == pytest.approx(best)
    monkeypatch.setattr(bootstrap, "_CELLS", size * 400)
    for name, whole in estimate(metrics, patient).items():
        assert stepped[name].model_dump() == pytest.approx(whole.model_dump(), abs=1e-12)


def test_calibration_error_on_paper():
    confidence, right = np.array([0.9, 0.9, 0.9, 0.9, 0.55]), np.array([1.0, 1, 1, 0, 1])
    found = estimate({"ece": calibration_error(confidence, right)}, np.arange(5))["ece"]
    assert found.value == pytest.approx(0.8 * 0.15 + 0.2 * 0.45)


@pytest.mark.parametrize("patients", [12, 40])
def test_intervals_cover_about_95_percent_when_frames_of_a_patient_agree(patients, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 500)
    rng, runs = np.random.default_rng(0), 400
    # A patient's effect and a frame's noise add up to a standard normal.
    true = {"mean": 0, "share": stats.norm.cdf(1), "auc": stats.norm.cdf(2**-0.5)}
    true |= {"sources": 0.5, "by frame": 0}
    covered = dict.fromkeys(true, 0)
    for _ in range(runs):
        patient = np.arange(patients).repeat(rng.integers(2, 20, patients))
        x = 0.8 * rng.normal(size=patients)[patient] + 0.6 * rng.normal(size=len(patient))
        odd, third = patient % 2 == 1, patient % 3 == 0
        metrics = {"mean": mean(x), "share": mean(x < 1, share=True), "auc": auc(odd, x + odd)}
        found = estimate(metrics, patient)
        found |= mean_over({"sources": mean(x + third)}, patient, [third, ~third])
        found |= estimate({"by frame": mean(x)}, np.arange(len(x)))
        for name, value in true.items():
            covered[name] += (found[name].low <= value <= found[name].high) / runs
    assert covered.pop("by frame") < 0.7
    assert all(0.92 <= share <= 0.985 for share in covered.values()), covered


def test_a_single_patient_gets_no_interval_even_among_others():
    lesion, patient = np.array([1, 1, 0, 0, 0], bool), np.array([0, 0, 1, 2, 2])
    scores = np.array([0.9, 0.3, 0.4, 0.1, 0.2])
    metrics = {"lesion": mean(scores, lesion), "auc": auc(lesion, scores), "all": mean(scores)}
    found = estimate(metrics, patient)
    assert (found["lesion"].value, found["lesion"].low, found["lesion"].n) == (0.6, None, 2)
    assert found["auc"].value == pytest.approx(5 / 6) and found["auc"].high is None
    assert found["all"].low < found["all"].value < found["all"].high
    assert mean_over(metrics, patient, [lesion, ~lesion])["all"].low is None


def test_a_perfect_share_gets_the_exact_interval_over_patients():
    found = estimate({"x": mean(np.ones(60), share=True)}, np.arange(60) // 3)["x"]
    assert (found.low, found.high) == pytest.approx(stats.binomtest(20, 20).proportion_ci())


def test_paired_tests_and_their_correction():
    a, b = np.random.default_rng(1).normal([[0], [0.6]], size=(2, 15))
    assert paired_test(a, b) == pytest.approx(stats.ttest_rel(a, b).pvalue)
    assert paired_test(a, b, "wilcoxon") == pytest.approx(stats.wilcoxon(a, b).pvalue)
    assert paired_test(a, a) == paired_test(a, a, "wilcoxon") == 1
    assert paired_test([1], [2]) is None
    assert holm([0.01, None, 0.04, 0.03]) == pytest.approx([0.03, None, 0.06, 0.06])


def test_mcnemar_is_the_exact_test_and_counts_a_patient_once():
    gains = np.array([1.0] * 2 + [-1] * 9 + [0] * 20)
    exact = their_mcnemar([[20, 9], [2, 0]]).pvalue
    assert mcnemar(gains, np.arange(31)) == pytest.approx(exact)
    assert mcnemar(gains.repeat(10), np.arange(31).repeat(10)) == pytest.approx(exact)


def test_sample_size_gives_the_papers_figures(cli):
    size = endolens.sample_size()
    assert (size.target_value.exact, size.diagnostic_test.exact) == pytest.approx(
        (78, 73), abs=0.05
    )
    assert (size.target_value.per_arm, size.diagnostic_test.per_arm, size.total) == (98, 92, 196)
    assert "203 patients in each arm" in cli("sample-size", "--margin", 0.03, "--dropout", 0).stdout


@pytest.mark.parametrize("wrong", [{"expected": 95}, {"target": 0.95}, {"dropout": 1}])
def test_sample_size_names_an_impossible_input(wrong):
    with pytest.raises(endolens.InputError, match=next(iter(wrong))):
        endolens.sample_size(**wrong)
