import os

import pytest
from support.jobs import work

from endolens.core.errors import InputError
from endolens.scanning.executors import run_jobs


def outcomes(folder, names, **options):
    done = list(run_jobs(work, [folder / name for name in names], **options))
    assert sorted(item.name for item, _ in done) == sorted(names)
    return {item.name: outcome for item, outcome in done}


def test_one_job_runs_in_this_process_and_an_error_stops_nothing(tmp_path):
    done = outcomes(tmp_path, ["raises", "a"])
    assert str(done["raises"]) == "a bad item"
    assert done["a"] == os.getpid()


def test_a_lost_workers_item_is_redone_and_a_deadly_one_takes_no_other_along(tmp_path):
    done = outcomes(tmp_path, ["a", "dies-once", "always-dies", "b", "raises", "c"], jobs=2)
    assert "died twice" in str(done.pop("always-dies"))
    assert isinstance(done.pop("raises"), ValueError)
    assert all(isinstance(pid, int) and pid != os.getpid() for pid in done.values())


def test_a_death_in_a_shared_pool_is_not_held_against_an_item(tmp_path):
    assert isinstance(outcomes(tmp_path, ["dies-twice"], jobs=2)["dies-twice"], int)


def test_no_jobs_is_refused(tmp_path):
    with pytest.raises(InputError, match="at least 1"):
        outcomes(tmp_path, ["a"], jobs=0)
