"""`endolens.split`: write manifests whose splits share no patient and no picture."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from endolens.core.errors import InputError
from endolens.core.files import check_folder
from endolens.core.progress import Progress, silent
from endolens.datasets.dataset import Dataset
from endolens.datasets.load import Data, load_dataset
from endolens.datasets.manifest import write_manifest
from endolens.datasets.samples import SPLITS, Sample
from endolens.datasets.splits import k_folds, leave_one_out, split_samples

RATIOS = (70.0, 15.0, 15.0)
VAL_SHARE = 0.15


@dataclass(frozen=True)
class Splits:
    dataset: Dataset  # as it was read
    manifests: dict[Path, list[Sample]]


def split(
    data: Data,
    out: str | Path,
    *,
    ratios: Sequence[float] | None = None,
    folds: int | None = None,
    leave_out: str | None = None,
    val_share: float | None = None,
    rename: Mapping[str, str] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Splits:
    """Split by patient, stratified by class, with copies of a picture kept together.

    Give at most one of `ratios` (train, val, test), `folds`, and `leave_out`, a column such as
    `source`. The last two write a manifest for each fold, in which `val_share` of what is not
    tested validates. `out` is a folder, or for `ratios` it may be a CSV file.
    """
    out = Path(out)
    several = folds is not None or leave_out is not None
    if sum(choice is not None for choice in (ratios, folds, leave_out)) > 1:
        raise InputError("Choose one of --ratios, --folds and --leave-out.")
    if ratios is not None and len(ratios) != len(SPLITS):
        raise InputError("Give three ratios, for train, val and test, such as 80,0,20.")
    if val_share is not None and not several:
        raise InputError("--val-share goes with --folds or --leave-out. Use --ratios instead.")
    if several and out.suffix.lower() == ".csv":
        raise InputError(f"Each fold gets its own manifest, so -o must be a folder, not {out}.")
    check_folder(out.parent if out.suffix.lower() == ".csv" else out)

    dataset = load_dataset(data, rename)
    samples, val = dataset.samples, VAL_SHARE if val_share is None else val_share
    if folds is not None:
        parts = k_folds(samples, folds, val, seed, progress=progress)
        manifests = {out / f"fold-{n}-of-{folds}.csv": part for n, part in enumerate(parts, 1)}
    elif leave_out is not None:
        centres = leave_one_out(samples, leave_out, val, seed, progress=progress)
        manifests = {
            out / f"fold-{number}-{_file_name(centre)}.csv": part
            for number, (centre, part) in enumerate(centres.items(), 1)
        }
    else:
        shares: dict[str, float] = dict(zip(SPLITS, ratios or RATIOS, strict=True))
        path = out if out.suffix.lower() == ".csv" else out / "split.csv"
        manifests = {path: split_samples(samples, shares, seed, progress=progress)}

    if taken := [path for path in manifests if path.resolve() in dataset.forms]:
        raise InputError(f"{taken[0]} is the table being split. Choose another -o.")
    for path, rows in manifests.items():
        write_manifest(path, rows)
    return Splits(dataset, manifests)


def _file_name(text: str) -> str:
    return re.sub(r"\W+", "-", text).strip("-")[:60]
