from collections import Counter

import pytest
from support.studying import make_samples

from endolens.core.errors import DatasetError
from endolens.studies.definition import load_study
from endolens.studies.protocols import assign_splits


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    return [
        *make_samples(folder, 80, source="kvasir", split="train", seed=1),
        *make_samples(folder, 20, source="kvasir", split="test", seed=2),
        *make_samples(folder, 6, source="colondb", seed=3),
    ]


def images(samples, *splits):
    return {sample.image for sample in samples if sample.split in splits}


def counts(samples, source):
    found = Counter(sample.split for sample in samples if sample.source == source)
    return found["train"], found["val"], found["test"]


def test_the_papers_protocol_splits_anew_and_only_tests_on_other_sources(published):
    rows = assign_splits(published, load_study("ddpvt-comparison"), "test")
    assert (counts(rows, "kvasir"), counts(rows, "colondb")) == ((80, 10, 10), (0, 0, 6))


def test_pranets_protocol_keeps_the_test_rows_and_validates_on_training_rows(published):
    rows = assign_splits(published, load_study("ddpvt-comparison-pranet"), "test")
    assert counts(rows, "kvasir") == (72, 8, 20)
    assert images(rows, "test") == images(published, "test", None)


def test_dudems_protocol_is_eight_to_two_with_a_tenth_of_training_to_validate(tmp_path):
    rows = assign_splits(make_samples(tmp_path, 100), load_study("dudem-ablation"), "test")
    assert counts(rows, "site") == (72, 8, 20)


@pytest.mark.parametrize("name", ["ddpvt-comparison", "ddpvt-comparison-pranet", "dudem-small"])
def test_scoring_on_validation_rows_never_touches_the_protocols_test_rows(name, published):
    study = load_study(name)
    whole, trial = (assign_splits(published, study, on) for on in ("test", "val"))
    assert images(trial, "test") == images(whole, "val")
    assert images(trial, "train", "val") == images(whole, "train")
    assert images(trial, "val")


def test_data_that_does_not_fit_the_protocol_is_refused(published):
    with pytest.raises(DatasetError, match="marked 'test'"):
        assign_splits(published[:80], load_study("ddpvt-comparison-pranet"), "test")
    with pytest.raises(DatasetError, match="only colondb"):
        assign_splits(published[100:], load_study("ddpvt-comparison"), "test")
