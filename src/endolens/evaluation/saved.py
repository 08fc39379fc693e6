"""Telling saved masks from saved scores."""

from collections.abc import Sequence
from pathlib import Path

from endolens.core.errors import InputError
from endolens.core.progress import Progress, silent
from endolens.datasets.samples import Sample
from endolens.evaluation.ledger import Evaluation
from endolens.evaluation.matching import stem
from endolens.evaluation.rows import Protocol
from endolens.evaluation.saved_masks import evaluate_masks, find_maps
from endolens.evaluation.saved_scores import evaluate_scores


def evaluate_saved(
    path: Path,
    samples: Sequence[Sample],
    *,
    threshold: float = 0.5,
    protocol: Protocol | None = None,
    by: Sequence[str] = (),
    progress: Progress = silent,
) -> Evaluation:
    """Score a folder of masks, a table of scores, or a folder that holds one such table."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    path = path.resolve()
    table = _table_in(path, samples) if path.is_dir() else path
    if table is None:
        return evaluate_masks(
            path, samples, threshold=threshold, protocol=protocol, by=by, progress=progress
        )
    if protocol:
        raise InputError(f"PraNet's protocol scores masks, and {table} is a table of scores.")
    return evaluate_scores(table, samples, threshold=threshold, by=by)


def _table_in(folder: Path, samples: Sequence[Sample]) -> Path | None:
    """The folder's one table, unless the folder also holds a map for one of the images."""
    tables = [file for end in ("csv", "tsv", "xlsx") for file in folder.glob(f"[!.~]*.{end}")]
    if len(tables) != 1:
        return None
    stems = {stem(sample.image) for sample in samples}
    return tables[0] if stems.isdisjoint(map(stem, find_maps(folder))) else None
