"""Who owns which folder and file under OUT. A scan replaces only what a scan wrote."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock

from endolens.core.errors import InputError
from endolens.core.files import check_folder, write_text
from endolens.core.findings import Report
from endolens.core.locks import claim
from endolens.core.tables import write_csv
from endolens.scanning.results import (
    FINDINGS,
    FRAMES,
    INDEX,
    ORIGIN,
    PRIVATE,
    REVIEW,
    SIGHTINGS,
    FrameRow,
    Origin,
    read_origin,
    read_scan,
)

_LEDGER = f"{PRIVATE}/written"  # the name and size of each picture and mask that a scan put here


def check_out(out: Path) -> None:
    """Refuse an OUT that cannot take the results, before any work is done."""
    check_folder(out)
    index = out / INDEX
    if index.exists() and not (index.is_file() and b"endolens" in index.read_bytes()):
        raise InputError(f"{index} is not a page of endolens. Give another folder for the results.")


@contextmanager
def shared(out: Path) -> Iterator[None]:
    """Take turns with other runs that write to the same OUT."""
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / f"{PRIVATE}-lock"):
        yield


def exclusive(folder: Path) -> AbstractContextManager[object]:
    """Hold a scan's folder."""
    return claim(folder / PRIVATE / "lock", "scan", folder)


def claim_folder(out: Path, name: str, origin: Origin) -> Path:
    """The folder for an input: the one that it had, or else `name`, `name-2` and so on.

    If the same path held something else when it was last scanned, that result is moved aside.
    """
    check_out(out)
    name = name.strip(". ") or "study"
    with shared(out):
        for folder in _candidates(out, name):
            owner = read_origin(folder)
            if owner == origin:
                return folder
            if owner and origin.path and owner.path == origin.path:
                if not Path(origin.path).exists():  # its drive may only be unplugged
                    return folder
                _move_aside(folder)
                break
            if _is_free(folder):
                break
        # This goes first, so that a folder input that holds OUT never sees the pictures.
        write_text(folder / ORIGIN, json.dumps(origin.model_dump()))
    return folder


def _candidates(out: Path, name: str) -> Iterator[Path]:
    return (out / (f"{name}-{number}" if number > 1 else name) for number in count(1))


def _is_free(folder: Path) -> bool:
    if folder.is_dir():
        return not any(folder.iterdir())
    return not folder.exists() and folder.name != INDEX


def _move_aside(folder: Path) -> None:
    with exclusive(folder):
        if not (folder / _LEDGER).exists():  # no scan ever finished here
            return
    folder.rename(next(path for path in places_aside(folder) if not path.exists()))


def places_aside(folder: Path) -> Iterator[Path]:
    """Where a folder's earlier results go: `name-earlier`, `name-earlier-2` and so on."""
    return _candidates(folder.parent, f"{folder.name}-earlier")


def result_files(folder: Path) -> list[str]:
    """The names of the files that make up a folder's result."""
    names = [name for name, _ in _read_ledger(folder)]
    names += FINDINGS, FRAMES, SIGHTINGS, REVIEW, ORIGIN, _LEDGER
    return [name for name in names if _size(folder, name) is not None]


def mark_unfinished(folder: Path, notice: Report) -> None:
    """Say that the folder has no result yet, unless it holds an earlier one that is whole."""
    with suppress(InputError):
        if (current := read_scan(folder).report).finished or current == notice:
            return
    _withdraw(folder, notice)


def _withdraw(folder: Path, notice: Report) -> None:
    (folder / REVIEW).unlink(missing_ok=True)
    _write_report(folder, notice)
    write_csv(folder / FRAMES, FrameRow._fields, ())
    write_text(folder / SIGHTINGS, "")


def refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    """Stop if a new file would replace one that a person added or edited."""
    ledger = _read_ledger(folder)
    for name in names:
        if (size := _size(folder, name)) is not None and (name, size) not in ledger:
            raise InputError(
                f"{folder / name} was added or edited after the last scan. "
                "Move it away, and run the same command to finish."
            )


def publish(
    folder: Path, work: Path, names: Mapping[str, str], notice: Report, report: Report
) -> None:
    """Replace the earlier result with the one in `work`. `findings.json` changes first and last.

    `names` gives, for each picture and mask, its name in `work`.
    """
    _withdraw(folder, notice)
    earlier = _read_ledger(folder)
    for name, size in earlier:
        if _size(folder, name) == size:
            (folder / name).unlink()
    for parent in sorted({(folder / name).parent for name, _ in earlier}, reverse=True):
        while parent != folder and parent.is_dir() and not any(parent.iterdir()):
            parent.rmdir()
            parent = parent.parent
    sizes = [(name, _size(work, staged)) for name, staged in names.items()]
    write_text(folder / _LEDGER, json.dumps(sizes))
    for subfolder in {name.rpartition("/")[0] for name in names}:
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for name, staged in {**names, FRAMES: FRAMES, SIGHTINGS: SIGHTINGS}.items():
        os.replace(f"{work}/{staged}", f"{folder}/{name}")  # noqa: PTH105 (far faster than Path)
    _write_report(folder, report)


def _write_report(folder: Path, report: Report) -> None:
    write_text(folder / FINDINGS, report.model_dump_json() + "\n")


def _read_ledger(folder: Path) -> set[tuple[str, int]]:
    try:
        entries = json.loads((folder / _LEDGER).read_bytes())
    except (OSError, ValueError):
        return set()
    return {
        (name, size) for name, size in entries if ".." not in name.split("/") and name[0] != "/"
    }


def _size(folder: Path, name: str) -> int | None:
    try:
        return os.stat(f"{folder}/{name}").st_size  # noqa: PTH116
    except FileNotFoundError:
        return None
