import pytest
from scipy import stats

from endolens.evaluation.results import Estimate, Metrics, SourceSummary
from endolens.studies.definition import load_study
from endolens.studies.runs import Result
from endolens.studies.summary import make_tables, spread

STUDY = load_study("dudem-ablation")


def runs(name, accuracies, start="pretrained x", learning=(0.5, 0.96), **facts):
    def metrics(accuracy):
        overall = {"accuracy": Estimate(value=accuracy, low=None, high=None, n=9)}
        halved = {"accuracy": Estimate(value=accuracy / 2, low=None, high=None, n=4)}
        return Metrics(
            task="classification",
            name=name,
            sources={"a": SourceSummary(n=5, patients=5), "b": SourceSummary(n=4, patients=4)},
            overall=overall,
            by_source={"a": overall, "b": halved},
            mean_over_sources=overall,
            **facts,
        )

    history = [
        {"epoch": epoch, "train_loss": 1 / epoch, "val_accuracy": accuracy, "seconds": 10}
        for epoch, accuracy in enumerate(learning, 1)
    ]
    fixed = {"size": 64, "parameters": 7, "flops": 2 * 10**9, "latency_ms": 3, "hardware": "CPU"}
    return {
        name: [
            Result(
                key="",
                model=name,
                seed=seed,
                start=start,
                history=history,
                metrics=metrics(accuracy),
                **fixed,
            )
            for seed, accuracy in accuracies.items()
        ]
    }


def named(table):
    return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def test_spread_is_the_mean_and_sample_sd_and_hides_no_undefined_seed():
    assert spread([0.7, 0.8, 0.9]) == "0.800 ± 0.100"
    assert spread([0.7]) == "0.700"
    assert spread([0.7, None]) == "0.700 (1 of 2 seeds)"
    assert spread([None]) == "undefined"


def test_differences_pair_by_seed_and_match_scipy():
    full = runs("Full", {0: 0.90, 1: 0.94, 2: 0.91, 3: 0.95})
    less = runs("Less", {1: 0.90, 2: 0.89, 3: 0.90}) | runs("Other", {0: 0.8, 1: 0.99, 2: 0.9})
    first, _ = named(make_tables(STUDY, full | less, [])["significance"])
    expected = stats.ttest_rel([0.90, 0.89, 0.90], [0.94, 0.91, 0.95])
    gap = first["Difference"]
    assert (first["Against"], first["Seeds"]) == ("Full", 3)
    assert (first["p"], first["p (Holm)"]) == pytest.approx((expected.pvalue, 2 * expected.pvalue))
    assert (gap.low, gap.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_a_random_start_is_tested_only_against_a_random_start_and_one_seed_not_at_all():
    grid = runs("Full", {0: 0.9}) | runs("Scratch", {0: 0.7}, "random weights")
    grid |= runs("Stem", {0: 0.6}, "random weights")
    [row] = named(make_tables(STUDY, grid, [])["significance"])
    assert (row["Model"], row["Against"], row["p"], row["p (Holm)"]) == (
        "Stem",
        "Scratch",
        None,
        None,
    )
    assert (row["Difference"].value, row["Difference"].low) == (pytest.approx(-0.1), None)


def test_cost_and_scores_by_source():
    grid = runs("Quick", {0: 0.8, 1: 0.6}) | runs("Slow", {0: 0.5}, learning=(0.5, 0.94))
    tables = make_tables(STUDY, grid, [])
    quick, slow = named(tables["cost"])
    assert (quick["Epochs to 95% accuracy"], slow["Epochs to 95% accuracy"]) == (
        "2.0 ± 0.0",
        "not reached",
    )
    assert (slow["Mean training loss"], slow["Training (s)"], slow["GFLOPs"]) == ("0.750", "20", 2)
    assert named(tables["scores_source_2"])[0]["Accuracy"] == "0.350 ± 0.071"


def test_every_table_tells_of_a_leak_and_of_unscored_images():
    grid = runs("A", {0: 0.9}) | runs(
        "B", {0: 0.8}, leak_override="as published", left_out={"x": ""}
    )
    for table in make_tables(STUDY, grid, []).values():
        assert "as published" in " ".join(table.notes)
        assert "1 images could not be scored" in " ".join(table.notes)
