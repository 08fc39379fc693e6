"""Writing scans, and a reader's decisions on them, in other formats."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from endolens.core.errors import InputError, require_extra
from endolens.core.progress import Progress, silent
from endolens.reports.decisions import Review, match_decisions
from endolens.reports.index import scan_folders
from endolens.reports.review import shortfall
from endolens.scanning.results import FINDINGS, FRAMES, Scan, read_scan

Format = Literal["csv", "coco", "mp4", "dicom", "manifest"]
Paths = str | Path | Iterable[str | Path]

# What each format is called inside a folder.
_NAMES = {
    "csv": "findings.csv",
    "coco": "coco.json",
    "mp4": "overlay.mp4",
    "dicom": "dicom",
    "manifest": "training/manifest.csv",
}


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote."""

    path: Path  # a folder for DICOM, and else a file
    complete: bool  # false if any of the scans is incomplete
    notes: tuple[str, ...]  # what the output leaves out


def convert(
    scans: Scan | Paths,
    to: Format,
    out: str | Path | None = None,
    *,
    decisions: Paths = (),
    source: str | Path | None = None,
    study_of: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Conversion:
    """Convert a scan's folder, several of them, or a folder that holds them.

    `out` is a file with the format's suffix, or a folder. By default it is the scan's folder for
    MP4 and DICOM, and else the first folder given.
    `decisions` are files saved from the review page; one in a scan's folder is found unasked.
    `source` is where the scanned input is now, and `study_of` a DICOM file of the study to join.
    """
    if to not in _NAMES:
        raise InputError(f"{to!r} is not a format. Choose from: {', '.join(_NAMES)}.")
    given = [scans.folder] if isinstance(scans, Scan) else _paths(scans)
    found = _read_scans(given)
    single = to in ("mp4", "dicom")
    if len(found) > 1 and (source or single):
        what = "--source" if source else to
        raise InputError(f"{what} is for one study, not {len(found)}. Give one scan's folder.")
    files = _paths(decisions)
    saved = match_decisions(found, files, any_scan=to == "manifest")
    moved = Path(source) if source else None
    reviews = [Review(scan, chosen, moved) for scan, chosen in zip(found, saved, strict=True)]
    home = found[0].folder if single else given[0].resolve()
    path = _target(to, Path(out) if out else None, home)
    _refuse_loss(path, reviews, files, overwrite)
    notes = _write(to, reviews, path, Path(study_of) if study_of else None, progress)
    short = [f"{one.name}: {why}" for one in reviews if (why := shortfall(one.scan.report))]
    return Conversion(path, not short, (*notes, *short))


def _paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))


def _read_scans(given: Sequence[Path]) -> list[Scan]:
    if not given:
        raise InputError("Give at least one scan's folder.")
    folders = []
    for path in given:
        folders += [path] if (path / FINDINGS).is_file() else scan_folders(path) or [path]
    return [read_scan(folder) for folder in dict.fromkeys(path.resolve() for path in folders)]


def _target(to: Format, out: Path | None, default: Path) -> Path:
    name = Path(_NAMES[to])
    if out is None:
        return default / name
    if to == "dicom" or out.suffix.lower() == name.suffix:
        return out
    if out.is_file() or out.suffix.lower() in (".csv", ".json", ".mp4", ".dcm"):
        raise InputError(f"{out} does not suit {to}. Give a folder, or a {name.suffix} file.")
    return out / name.name


def _refuse_loss(path: Path, reviews: Sequence[Review], files: list[Path], overwrite: bool) -> None:
    inputs = [*files]
    for review in reviews:
        inputs += [review.scan.folder / name for name in (FINDINGS, FRAMES)]
        inputs += filter(None, (review.source, review.scan.source_path))
    if path.resolve() in {one.resolve() for one in inputs}:
        raise InputError(f"{path} is an input of this conversion. Give another place with -o.")
    if not overwrite and (path.is_file() or any(path.glob("*.dcm"))):
        raise InputError(
            f"{path} holds earlier output. Give another place with -o, or --overwrite."
        )


def _write(
    to: Format, reviews: Sequence[Review], path: Path, study_of: Path | None, progress: Progress
) -> list[str]:
    match to:
        case "csv":
            from endolens.reports.formats.table import write_table

            write_table(reviews, path)
        case "coco":
            from endolens.reports.formats.coco import write_coco

            write_coco(reviews, path)
        case "mp4":
            from endolens.reports.formats.video import write_video

            write_video(reviews[0], path, progress)
        case "dicom":
            require_extra("dicom")
            from endolens.reports.formats.dicom import write_dicom

            return write_dicom(reviews[0], path, study_of)
        case "manifest":
            from endolens.reports.formats.manifest import write_training_set

            return write_training_set(reviews, path)
    return []
