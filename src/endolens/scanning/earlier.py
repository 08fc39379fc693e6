"""Keeping a result, and a reader's work on it, when the same command gives another result."""

import shutil
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from endolens.core.errors import InputError
from endolens.core.findings import Report
from endolens.scanning import folders
from endolens.scanning.results import DECISIONS, PRIVATE, Scan, read_scan


def earlier_scans(scan: Scan) -> list[Scan]:
    """The other results for the same input that were kept beside this one, oldest first."""
    kept = []
    for place in takewhile(Path.exists, folders.places_aside(scan.folder)):
        with suppress(InputError, OSError):
            kept.append(read_scan(place))
    source = scan.report.source.fingerprint
    return [one for one in kept if one.report.source.fingerprint == source]


def keep_if_outdated(folder: Path, new: Report) -> None:
    """Copy the folder's result aside with its decisions, unless the user asked for a change.

    Decisions apply to one list of findings, and may be in a browser, where no scan can see them.
    """
    current = read_scan(folder)
    old, decisions = current.report, list(folder.glob(DECISIONS))
    if old.id == new.id or not (old.finished and (old.findings or decisions)) or _asked(old, new):
        return
    # A run that was stopped here, or that went back and forth, has kept this result already.
    place = next((one.folder for one in earlier_scans(current) if one.report == old), None)
    if place is None or any((place / path.name).exists() for path in decisions):
        place = _copy_aside(folder)
    for path in decisions:
        path.rename(place / path.name)


def _asked(old: Report, new: Report) -> bool:
    """Whether another model or other options explain the change, where an upgrade could not."""

    def weights(report: Report) -> tuple[object, ...]:
        return report.model.fingerprint, report.checker and report.checker.fingerprint

    def options(report: Report) -> tuple[object, ...]:
        has_top = report.omitted or not all(finding.flagged for finding in report.findings)
        return report.source.kind, report.model.threshold, has_top and len(report.findings)

    if old.model.name != new.model.name:
        return True
    return weights(old) == weights(new) and options(old) != options(new)


def _copy_aside(folder: Path) -> Path:
    """The copy appears only when it is whole."""
    draft = folder / PRIVATE / "aside"
    shutil.rmtree(draft, ignore_errors=True)
    for name in folders.result_files(folder):
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / name, draft / name)
    with folders.shared(folder.parent):
        return draft.rename(next(p for p in folders.places_aside(folder) if not p.exists()))
