"""Running every model with every seed on every data set, and writing what they showed."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from endolens.core.errors import EndolensError, InputError
from endolens.core.locks import claim
from endolens.core.progress import Progress, silent
from endolens.datasets.manifest import write_manifest
from endolens.reports.metric_tables import metric_title
from endolens.reports.study import Section, write_study
from endolens.reports.tables import Table
from endolens.runtime.card import read_card
from endolens.scanning.executors import run_jobs, threads_per_job
from endolens.studies import summary
from endolens.studies.definition import Study, make_recipes
from endolens.studies.protocols import Data
from endolens.studies.runs import Job, Result, finished, run_job


@dataclass(frozen=True)
class Outcome:
    page: Path
    results: dict[str, summary.Runs]  # by data set, then by model
    tables: dict[str, dict[str, Table]]  # by data set, then by file name
    failures: list[str]  # a line for each run that did not finish


def run_study(
    study: Study,
    datasets: Sequence[Data],
    out: Path,
    *,
    settings: Mapping[str, object],
    parent: Path | None,
    allow_leaks: str | None,
    jobs: int,
    scheduler: str | None,
    progress: Progress,
) -> Outcome:
    """Make the runs that `out` lacks. One that fails stops no other, and is named in the tables."""
    threads = threads_per_job(jobs) if jobs > 1 and not scheduler else None
    grid = []
    for data in datasets:
        sources = {sample.source for sample in data.samples}
        recipes = make_recipes(study, sources, settings, read_card(parent) if parent else None)
        for seed in study.seeds:
            for entry in study.models:
                recipe = recipes.get(entry.name)
                seeded = recipe.model_copy(update={"seed": seed}) if recipe else None
                start = parent if entry.needs_parent else None
                job = Job(
                    out, data, entry.name, seed, seeded, start, study.protocol, allow_leaks, threads
                )
                grid.append(job)

    with claim(out / ".lock", "study", out):
        done = {job.folder: result for job in grid if (result := finished(job))}
        for data in datasets:
            write_manifest(out / data.name / "split.csv", data.samples)
        waiting = [job for job in grid if job.folder not in done]
        work = partial(run_job, progress=progress if jobs == 1 and not scheduler else silent)
        errors: list[tuple[Job, Exception]] = []
        progress("Runs", len(done), len(grid))
        with closing(run_jobs(work, waiting, jobs=jobs, scheduler=scheduler)) as answers:
            for job, answer in answers:
                if isinstance(answer, Exception):
                    errors.append((job, answer.with_traceback(None)))  # frees the run's memory
                else:
                    done[job.folder] = answer
                progress("Runs", len(done) + len(errors), len(grid))
        for frames in {job.frames for job in grid}:
            shutil.rmtree(frames, ignore_errors=True)
        if not done:
            job, error = errors[0]
            kind = InputError if isinstance(error, InputError) else EndolensError
            raise kind(f"No run finished. {_failure(job, error)}") from error
        return _report(study, datasets, out, [(job, done.get(job.folder)) for job in grid], errors)


def _failure(job: Job, error: Exception) -> str:
    cause = str(error) if isinstance(error, EndolensError) else f"{type(error).__name__}: {error}"
    return f"{job.name}, on {job.data.name}: {cause}"


def _report(
    study: Study,
    datasets: Sequence[Data],
    out: Path,
    grid: Sequence[tuple[Job, Result | None]],
    errors: Sequence[tuple[Job, Exception]],
) -> Outcome:
    failures = [_failure(*each) for each in errors]
    lost = "; ".join(f"{job.name}, on {job.data.name}" for job, _ in errors)
    notes = [f"Incomplete. These runs failed: {lost}."] if errors else []
    results: dict[str, summary.Runs] = {}
    sections = []
    for data in datasets:
        mine = [result for job, result in grid if result and job.data is data]
        by_model = {e.name: [run for run in mine if run.model == e.name] for e in study.models}
        if runs := {name: each for name, each in by_model.items() if each}:
            results[data.name] = runs
            sections.append(_section(study, data, runs, notes))
    overview = summary.overview(study, results, notes) if len(results) > 1 else None
    page = write_study(out, study.title, sections, overview, failures)
    return Outcome(page, results, {section.name: section.tables for section in sections}, failures)


def _section(study: Study, data: Data, runs: summary.Runs, notes: Sequence[str]) -> Section:
    def by_model(read: Callable[[Result], float | None]) -> dict[str, list[float]]:
        return {name: [x for x in map(read, each) if x is not None] for name, each in runs.items()}

    def by_epoch(column: str) -> dict[str, list[list[float]]]:
        return {
            name: [[row[column] for row in run.history if column in row] for run in each]
            for name, each in runs.items()
        }

    points = {
        metric_title(metric): by_model(partial(summary.figure_of, metric=metric))
        for metric in summary.defined(study.tested or study.metrics[:1], runs)
    }
    points["Training time (s)"] = by_model(summary.training_seconds)
    points["Latency (ms)"] = by_model(lambda run: run.latency_ms)
    curves = {
        "Training loss": by_epoch("train_loss"),
        "Validation accuracy": by_epoch("val_accuracy"),
        "Validation Dice": by_epoch("val_dice"),
    }
    return Section(data.name, summary.make_tables(study, runs, [data.note, *notes]), points, curves)
