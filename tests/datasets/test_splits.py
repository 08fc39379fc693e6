from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.data_files import block, save, save_images, tissue

import endolens
from endolens.core.errors import DatasetError, InputError
from endolens.datasets.load import load_dataset
from endolens.datasets.samples import Sample
from endolens.datasets.splits import k_folds, leave_one_out, split_samples

RATIOS = {"train": 0.6, "val": 0.2, "test": 0.2}


def patients(sizes, label="polyp", source=""):
    return [
        Sample(
            Path(f"{source}{label}-{n}-{i}.png"),
            label=label,
            group=f"{source}{label}{n}",
            source=source,
        )
        for n, size in enumerate(sizes)
        for i in range(size)
    ]


@given(st.lists(st.integers(1, 20), min_size=3, max_size=12), st.integers(0, 99))
def test_no_patient_is_parted_and_no_split_is_empty(sizes, seed):
    samples = patients(sizes)
    result = split_samples(samples, RATIOS, seed)
    assert [replace(sample, split=None) for sample in result] == samples
    assert len({(sample.group, sample.split) for sample in result}) == len(sizes)
    assert {sample.split for sample in result} == set(RATIOS)


def test_a_rare_class_is_shared_in_proportion_and_the_seed_decides():
    samples = patients([1, 2, 3, 4] * 20, "normal") + patients([2] * 5, "cancer")
    result = split_samples(samples, RATIOS, 0)
    counts = Counter((sample.label, sample.split) for sample in result)
    assert [counts["cancer", split] for split in RATIOS] == [6, 2, 2]
    assert [counts["normal", split] for split in RATIOS] == pytest.approx([120, 40, 40], abs=2)
    assert result == split_samples(samples, RATIOS, 0) != split_samples(samples, RATIOS, 1)


def test_unlabelled_masks_are_stratified_by_what_they_show(tmp_path):
    full, empty = save(tmp_path / "m.png", block()), save(tmp_path / "e.png", block((0, 0, 0, 0)))
    samples = [Sample(Path(f"{n}.png"), empty if n < 5 else full) for n in range(50)]
    for seed in range(3):
        result = split_samples(samples, RATIOS, seed)
        assert Counter(s.split for s in result[:5]) == {"train": 3, "val": 1, "test": 1}


def test_copies_stay_together_without_groups(tmp_path):
    pictures = [tissue(seed, (128, 128)) for seed in range(8)]
    pictures += [picture[:, ::-1] for picture in pictures]
    samples = [Sample(save(tmp_path / f"{n}.png", picture)) for n, picture in enumerate(pictures)]
    splits = [sample.split for sample in split_samples(samples, RATIOS, 0)]
    assert splits[:8] == splits[8:]


def test_too_few_patients_and_bad_ratios_are_refused():
    with pytest.raises(DatasetError, match="the data has 1"):
        split_samples(patients([9]), RATIOS, 0)
    for ratios in ({"train": 0}, {"train": -1, "val": 2}, {"holdout": 1}, {"train": float("nan")}):
        with pytest.raises(InputError):
            split_samples(patients([1] * 5), ratios, 0)


def test_each_sample_is_tested_in_one_fold():
    samples = patients([3] * 20)
    folds = k_folds(samples, 5, 0.25, 0)
    tested = [s.image for fold in folds for s in fold if s.split == "test"]
    assert sorted(tested) == sorted(sample.image for sample in samples)
    for fold in folds:
        assert Counter(s.split for s in fold) == {"train": 36, "val": 12, "test": 12}
        assert len({(s.group, s.split) for s in fold}) == 20


def test_a_patient_of_the_centre_left_out_does_not_train():
    north, south = patients([2] * 4, source="north"), patients([2] * 4, source="south")
    visitor = Sample(Path("visit.png"), group=north[0].group, source="south")
    fold = leave_one_out([*north, *south, visitor], "Source", 0.25, 0)["north"]
    assert [sample.source for sample in fold if sample.split == "test"] == ["north"] * 8
    assert visitor.image not in {sample.image for sample in fold}
    with pytest.raises(DatasetError, match="no 'hospital'"):
        leave_one_out(north, "hospital", 0.25, 0)


@pytest.fixture
def table(tmp_path):
    save_images(tmp_path, *(f"{n}.png" for n in range(12)))
    rows = "".join(f"{n}.png,polyp,p{n // 2},St. A/{n // 6}\n" for n in range(12))
    return save(tmp_path / "data.csv", "image,label,group,hospital\n" + rows)


def test_the_command_writes_manifests_that_pass_the_check(table, tmp_path, cli):
    done = cli("split", table, "--leave-out", "hospital", "-o", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    first, second = sorted((tmp_path / "out").iterdir())
    assert (first.name, second.name) == ("fold-1-st-a-0.csv", "fold-2-st-a-1.csv")
    tested = {s.extra["hospital"] for s in load_dataset(second).samples if s.split == "test"}
    assert tested == {"St. A/1"}
    assert endolens.check(first).passed


def test_the_input_is_never_overwritten(table):
    before = table.read_bytes()
    with pytest.raises(InputError, match="being split"):
        endolens.split(table, table)
    with pytest.raises(InputError, match="Choose one"):
        endolens.split(table, table.parent, folds=2, ratios=(1, 1, 1))
    assert table.read_bytes() == before
