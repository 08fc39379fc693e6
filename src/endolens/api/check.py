"""`endolens.check`: audit a data set before training on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from endolens.core.errors import InputError
from endolens.core.files import check_folder
from endolens.core.progress import Progress, silent
from endolens.datasets.audit import Audit, audit
from endolens.datasets.dataset import Problem
from endolens.datasets.load import Data, load_dataset, read_dataset
from endolens.datasets.manifest import write_manifest
from endolens.datasets.readings import draw_second_reading
from endolens.evaluation.agreement import Agreement, agree
from endolens.reports.audit import write_audit

SECOND_READING = "second-reading.csv"


@dataclass(frozen=True)
class Check:
    audit: Audit
    agreement: Agreement | None
    page: Path | None
    second_reading: Path | None

    @property
    def problems(self) -> list[Problem]:
        return self.audit.problems

    @property
    def passed(self) -> bool:
        """True if there are no errors. There may be warnings."""
        return not self.audit.errors


def check(
    data: Data,
    out: str | Path | None = None,
    *,
    rename: Mapping[str, str] | None = None,
    second_reading: bool = False,
    against: Data | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Check:
    """Find every problem in one pass. With `out`, write `check.html` and `check.json` there.

    `second_reading` also writes a blank manifest of a random 20% of the images, and `against`
    names a second set of annotations to compare with.
    """
    folder = None if out is None else Path(out)
    if folder:
        check_folder(folder)
    sheet = folder / SECOND_READING if folder and second_reading else None
    if second_reading and not sheet:
        raise InputError("A second reading needs a folder to be written to. Give `out`.")
    if sheet and sheet.exists():
        raise InputError(f"{sheet} exists, and may hold a reader's work. Move it to draw again.")

    dataset = read_dataset(data, rename)
    second = None if against is None else load_dataset(against, rename, all_renamed=False)
    result = audit(dataset, progress)
    usable = [s for s, ok in zip(dataset.samples, result.readable, strict=True) if ok]
    agreement = None if second is None else agree(usable, second.samples)
    if sheet:
        write_manifest(sheet, draw_second_reading(usable, seed))
    page = write_audit(result, agreement, folder) if folder else None
    return Check(result, agreement, page, sheet)
