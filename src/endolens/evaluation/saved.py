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
    if path.is_dir():
        maps, stems = find_maps(path), {stem(sample.image) for sample in samples}
        tables = [file for end in ("csv", "tsv", "xlsx") for file in path.glob(f"[!.~]*.{end}")]
        if len(tables) != 1 or any(stem(file) in stems for file in maps):
            if not maps:
                raise InputError(f"{path} holds no masks, nor one table of scores. Name the file.")
            return evaluate_masks(
                path, samples, threshold=threshold, protocol=protocol, by=by, progress=progress
            )
        path = tables[0]
    if protocol:
        raise InputError(f"PraNet's protocol scores masks, and {path} is a table of scores.")
    return evaluate_scores(path, samples, threshold=threshold, by=by)
