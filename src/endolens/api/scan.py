"""Scanning videos, images and folders into findings and review pages."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from endolens.core.errors import InputError
from endolens.core.progress import Progress, silent
from endolens.media.study import Study, find_studies, open_study
from endolens.reports.index import write_index
from endolens.reports.review import write_review
from endolens.runtime.model import Model
from endolens.scanning import batch, checker, folders
from endolens.scanning.executors import run_jobs, threads_per_job
from endolens.scanning.pipeline import Arrangement, Options, describe, load_scanner
from endolens.scanning.results import INDEX, Scan, read_scan

_INDEX_EVERY_S = 5.0  # the index reads every result, so a long batch must not rewrite it each time
GPU_JOBS = 4  # at most, since each process keeps PyTorch and the models in the GPU's memory


@dataclass(frozen=True)
class Batch:
    """The results for several inputs, by path and in the order given."""

    scans: Mapping[Path, Scan]
    failures: Mapping[Path, Exception]
    index: Path

    @property
    def complete(self) -> bool:
        return not self.failures and all(one.status == "complete" for one in self.scans.values())


def scan(
    path: str | Path,
    out: str | Path = "results",
    *,
    model: str | Path = "polyp-fast",
    check: str | Path | None = None,
    masks: bool = False,
    top: int | None = None,
    sensitivity: float | None = None,
    treat_as: Arrangement | None = None,
    device: str = "cpu",
    precision: str = "auto",
    synthetic: bool = False,
    progress: Progress = silent,
) -> Scan:
    """Scan a video, a DICOM file, an image or a folder into `out/<name>/`.

    A scan that was stopped goes on from where it was. Check `status` before you trust an empty
    list of findings. `synthetic` labels the result as not from a patient.

    `check` is a second model, by name or folder, which ranks the findings that it doubts lower and
    outlines the others.
    """
    options = Options(masks, top, treat_as, synthetic)
    path, study = Path(path), open_study(path)
    loaded = load_scanner(model, device=device, precision=precision, sensitivity=sensitivity)
    options = _with_checker(options, loaded, check, precision)
    done = _scan_all({path: study}, Path(out), loaded, options, progress)
    if done.failures:
        raise done.failures[path]
    return done.scans[path]


def scan_many(
    paths: str | Path | Iterable[str | Path],
    out: str | Path = "results",
    *,
    model: str | Path = "polyp-fast",
    check: str | Path | None = None,
    masks: bool = False,
    top: int | None = None,
    sensitivity: float | None = None,
    treat_as: Arrangement | None = None,
    device: str = "cpu",
    precision: str = "auto",
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Scan each input as `scan` does. One that fails is listed, and the others go on.

    Each video in a folder is a study of its own. `jobs` local processes share the studies, or the
    workers of the Dask cluster at `scheduler`.
    """
    options = Options(masks, top, treat_as)
    loaded = load_scanner(model, device=device, precision=precision, sensitivity=sensitivity)
    options = _with_checker(options, loaded, check, precision)
    paths = [paths] if isinstance(paths, str | Path) else paths
    studies = _open_all([Path(path) for path in paths], progress)
    if not studies:
        raise InputError("Give at least one video, image or folder to scan.")
    jobs = min(jobs, max(1, len(studies)))
    if device != "cpu":
        jobs = min(jobs, GPU_JOBS)
    worker = None
    if jobs > 1 or scheduler:
        name = checker.portable_name(loaded.folder)
        threads = None if scheduler else threads_per_job(jobs)
        worker = batch.Worker(
            name, loaded.card.fingerprint, device, loaded.precision, sensitivity, threads
        )
        if options.checker:
            options = replace(options, checker=replace(options.checker, threads=threads))
    return _scan_all(studies, Path(out), loaded, options, progress, worker, jobs, scheduler)


def _with_checker(
    options: Options, reader: Model, check: str | Path | None, precision: str
) -> Options:
    if check is None:
        return options
    return replace(options, checker=checker.Checker.for_reader(reader, check, precision))


def _open_all(paths: list[Path], progress: Progress) -> dict[Path, Study | Exception]:
    found: dict[Path, Path] = {}  # a study that is named twice is scanned once
    for path in paths:
        try:
            members = find_studies(path)
        except (InputError, OSError):
            members = [path]  # it fails again below, where the reason is kept
        for member in members:
            found.setdefault(member.resolve(), member)
    studies: dict[Path, Study | Exception] = {}
    for path in found.values():
        progress("opening", len(studies), len(found))
        try:
            study = open_study(path, stills_only=True)
            _ = study.fingerprint  # reads the whole file
        except Exception as error:
            studies[path] = error
        else:
            studies[path] = study
    return studies


def _scan_all(
    studies: dict[Path, Study | Exception],
    out: Path,
    model: Model,
    options: Options,
    progress: Progress,
    worker: batch.Worker | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Batch:
    """Empties `studies`, so that a long batch holds nothing of those that it has read."""
    folders.check_out(out)
    order = list(studies)
    failures = {path: one for path, one in studies.items() if isinstance(one, Exception)}
    if len(failures) == len(order):
        return Batch({}, failures, out / INDEX)
    given: dict[batch.Job, Path] = {}
    scans: dict[Path, Scan] = {}

    def run_here(job: batch.Job) -> Scan:
        return batch.run_job(job, cast("Study", studies.pop(given[job])), model, progress)

    # Every study is in the index before any is scanned, so that none can go missing quietly.
    for path in order:
        try:
            job = _claim(path, studies[path], out, model, options)
        except InputError as error:
            failures[path] = error
        if path not in failures:
            given[job] = path
    indexed_at = _write_index(out)
    outcomes = run_jobs(worker or run_here, list(given), jobs=jobs, scheduler=scheduler)
    count = progress if worker else silent
    count("studies", 0, len(given))
    try:
        for done, (job, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, Exception):
                failures[given[job]] = outcome
                batch.note_failure(job, model, outcome)
                with suppress(OSError):
                    _explain(job)
            else:
                scans[given[job]] = Scan(out / job.folder.name, outcome.report)
                write_review(outcome)
            if done < len(given) and time.monotonic() - indexed_at > _INDEX_EVERY_S:
                indexed_at = _write_index(out)
            count("studies", done, len(given))
    finally:
        outcomes.close()
        _write_index(out)
    for job in given:
        batch.end_job(job)
    return Batch(
        {path: scans[path] for path in order if path in scans},
        {path: failures[path] for path in order if path in failures},
        out / INDEX,
    )


def _claim(
    path: Path, study: Study | Exception, out: Path, model: Model, options: Options
) -> batch.Job:
    if isinstance(study, Exception):
        job = batch.claim_job(path, batch.unopened(path), out, model, options)
        batch.note_failure(job, model, study)
    else:
        job = batch.claim_job(path, describe(study, model, options), out, model, options)
    _explain(job)
    return job


def _explain(job: batch.Job) -> None:
    """Give a folder that has no result a page that says so."""
    if not (current := read_scan(job.folder)).report.finished:
        write_review(current)


def _write_index(out: Path) -> float:
    """Returns the time at which it was done."""
    with folders.shared(out):
        write_index(out)
    return time.monotonic()
