"""One job for each input: claiming its folder, and running it wherever a worker is."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from endolens.core.errors import InputError, MediaError
from endolens.core.files import write_text
from endolens.core.findings import Source
from endolens.core.progress import Progress, silent
from endolens.media.study import Study, open_study
from endolens.runtime.model import Model
from endolens.scanning import folders
from endolens.scanning.pipeline import Options, load_scanner, scan_study
from endolens.scanning.recorder import as_text, scan_key
from endolens.scanning.results import PRIVATE, Origin, Scan, read_scan
from endolens.scanning.summary import unfinished_report

_DONE = f"{PRIVATE}/done"  # lets a stopped batch skip the studies that it had finished


@dataclass(frozen=True)
class Job:
    """A study to scan. Its paths are absolute, since a worker may be in any folder."""

    path: Path
    folder: Path
    source: Source
    options: Options


@dataclass(frozen=True)
class Worker:
    """What another process needs in order to run jobs with the same model."""

    model: str | Path
    fingerprint: str
    device: str
    precision: str
    sensitivity: float | None
    threads: int | None

    def __call__(self, job: Job) -> Scan:
        study = open_study(job.path, stills_only=True)
        if study.fingerprint != job.source.fingerprint:
            raise MediaError(f"{job.path} changed while it waited for its turn. Scan it again.")
        return run_job(job, study, _model_of(self, threading.get_ident()))


@lru_cache(maxsize=16)
def _model_of(worker: Worker, thread: int) -> Model:
    """Each of a worker's threads loads the model once."""
    model = load_scanner(
        worker.model,
        device=worker.device,
        precision=worker.precision,
        sensitivity=worker.sensitivity,
        threads=worker.threads,
    )
    if model.card.fingerprint != worker.fingerprint:
        raise InputError(f"A worker has another {model.card.name}. Install the same on all.")
    return model


def unopened(path: Path) -> Source:
    """What can be said of an input that could not be opened."""
    return Source(name=as_text(path.stem), kind="video", fingerprint="", duration_s=None)


def claim_job(path: Path, source: Source, out: Path, model: Model, options: Options) -> Job:
    """Give the input a folder, which says from now on that its scan has not finished."""
    origin = Origin(path=str(path.resolve()), fingerprint=source.fingerprint)
    folder = folders.claim_folder(out, source.name, origin)
    with folders.exclusive(folder):
        folders.mark_unfinished(folder, unfinished_report(source, model))
    return Job(path.absolute(), folder.absolute(), source, options)


def run_job(job: Job, study: Study, model: Model, progress: Progress = silent) -> Scan:
    key = scan_key(job.source, model, job.options.checker, job.options.top, job.options.masks)
    done = job.folder / _DONE
    with suppress(OSError, InputError):
        if done.read_text() == key:
            return read_scan(job.folder)
    done.unlink(missing_ok=True)
    scan = scan_study(study, job.source, job.folder, model, job.options, progress)
    write_text(done, key)
    return scan


def note_failure(job: Job, model: Model, error: Exception) -> None:
    """Put the reason in the place of the result, without the folders that lead to the input."""
    reason = str(error)
    parents = {str(path.parent) for path in (job.path, job.path.resolve(), job.folder)}
    for parent in sorted(parents, key=len, reverse=True):
        reason = reason.replace(f"{parent}/", "").replace(f"{parent}\\", "")
    # On a full disk the notice that is there already has to do.
    with suppress(InputError, OSError), folders.exclusive(job.folder):
        folders.mark_unfinished(job.folder, unfinished_report(job.source, model, as_text(reason)))


def end_job(job: Job) -> None:
    """The batch has run to its end, so the same command scans this study afresh."""
    (job.folder / _DONE).unlink(missing_ok=True)
