"""How fast scans are on this machine."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from endolens.api.scan import Batch, scan_many
from endolens.core.errors import InputError
from endolens.core.files import check_folder
from endolens.core.progress import Progress, silent
from endolens.core.records import write_record
from endolens.media.study import find_studies, open_study
from endolens.scanning.pipeline import load_scanner
from endolens.scanning.recorder import as_text
from endolens.timing.decoding import decoding_seconds
from endolens.timing.inputs import SYNTHETIC, Synthetic
from endolens.timing.speeds import Bench, Speed, this_machine

MOST_SECONDS = 60  # an input for longer would fill gigabytes

_Scanner = Callable[[Path, str], tuple[Batch, float]]


def bench(
    paths: str | Path | Iterable[str | Path] = (),
    out: str | Path | None = None,
    *,
    model: str | Path | None = None,
    check: str | Path | None = None,
    device: str = "cpu",
    precision: str = "auto",
    seconds: float = 5,
    progress: Progress = silent,
) -> Bench:
    """Time whole scans beside decoding alone, and keep nothing but the JSON file `out`.

    Each of `paths` is scanned to its end. Without any, synthetic inputs are made long enough for a
    scan of each to take about `seconds`. The model is `polyp-fast` by default, and
    `capsule-bleeding` for the synthetic capsule study. The other options are those of `scan`.
    """
    given = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    if not 0 < seconds <= MOST_SECONDS:
        raise InputError(f"Give above 0 and at most {MOST_SECONDS} seconds, not {seconds}.")
    if out is not None:
        _check_out(Path(out))
    for study in (study for path in given for study in find_studies(path)):
        open_study(study)
    load_scanner(model or "polyp-fast", device=device, precision=precision)

    def scan(path: Path, name: str, usual: str = "polyp-fast") -> tuple[Batch, float]:
        with TemporaryDirectory(prefix="endolens-bench-") as results:
            start = perf_counter()
            batch = scan_many(
                path,
                results,
                model=model or usual,
                check=check,
                device=device,
                precision=precision,
                progress=lambda _, done, total: progress(name, done, total),
            )
            taken = perf_counter() - start
        for error in batch.failures.values():
            raise error
        return batch, taken

    speeds = []
    for path in given:
        name = as_text(path.resolve().name)
        speeds.append(_speed(path, name, *scan(path, name), progress))
    for kind in () if given else SYNTHETIC:
        scanner = scan if kind.is_video else partial(scan, usual="capsule-bleeding")
        speeds.append(_synthetic_speed(kind, scanner, seconds, progress))
    result = Bench(machine=this_machine(), device=device, synthetic=not given, speeds=tuple(speeds))
    if out is not None:
        write_record(Path(out), result)
    return result


def _check_out(out: Path) -> None:
    check_folder(out.parent)
    if out.suffix.lower() != ".json" or out.is_dir():
        raise InputError(f"{out} is not a JSON file. Give a name such as speed.json.")


def _synthetic_speed(kind: Synthetic, scan: _Scanner, seconds: float, progress: Progress) -> Speed:
    """Lengthen the input until its scan is long enough to time, however fast the machine is."""
    with TemporaryDirectory(prefix="endolens-bench-") as folder:
        pieces = 2
        while True:
            progress(f"{kind.name}: drawing", 0, None)
            path = kind.write(Path(folder), pieces)
            batch, taken = scan(path, kind.name)
            if taken >= seconds * 2 / 3:
                return _speed(path, kind.name, batch, taken, progress)
            pieces = math.ceil(pieces * seconds / taken)


def _speed(path: Path, name: str, batch: Batch, taken: float, progress: Progress) -> Speed:
    progress(f"{name}: decoding alone", 0, None)
    reports = [scan.report for scan in batch.scans.values()]
    durations = [report.source.duration_s for report in reports]
    return Speed(
        input=name,
        model=reports[0].model.name,
        checker=next((report.checker.name for report in reports if report.checker), None),
        precision=reports[0].model.precision,
        frames=sum(report.coverage.frames - report.coverage.unreadable for report in reports),
        findings=sum(len(report.findings) for report in reports),
        unreadable=sum(report.coverage.unreadable for report in reports),
        duration_s=sum(filter(None, durations)) if all(durations) else None,
        scan_s=taken,
        decoding_s=decoding_seconds(path),
    )
