"""Measure a model, saved predictions or scans against the truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from endolens.core.errors import InputError, require_extra
from endolens.core.progress import Progress, silent
from endolens.datasets.load import load_dataset
from endolens.evaluation.selection import select

if TYPE_CHECKING:
    from endolens.evaluation.ledger import Evaluation
    from endolens.evaluation.rows import Protocol
    from endolens.runtime.model import Model


def evaluate(
    data: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    model: str | Path | Model | None = None,
    predictions: str | Path | None = None,
    scans: str | Path | None = None,
    split: str | None = None,
    sources: Sequence[str] = (),
    by: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    protocol: Protocol | None = None,
    robustness: bool = False,
    threshold: float | None = None,
    device: str = "cpu",
    precision: str = "auto",
    progress: Progress = silent,
) -> Evaluation:
    """Score one of a `model`, saved `predictions` or `scans`, and write the report to `out`.

    `split` is `train`, `val`, `test` or `all`: by default the test rows, or all if there are none.
    `threshold` cuts saved predictions; a model uses its own.
    """
    require_extra("evaluate")
    if sum(given is not None for given in (model, predictions, scans)) != 1:
        raise InputError("Give exactly one of --model, --predictions and --scans.")
    if robustness and model is None:
        raise InputError("--robustness changes the pictures, so it needs --model.")
    if threshold is not None and (predictions is None or not 0 < threshold <= 1):
        raise InputError("--threshold is above 0 and at most 1, and is only for --predictions.")
    if protocol not in (None, "pranet"):
        raise InputError(f"The only protocol is 'pranet', not {protocol!r}.")
    if out is not None and Path(out).is_file():
        raise InputError(f"{out} is a file. Give a folder for the results.")
    paths = [Path(path) for path in ([data] if isinstance(data, str | Path) else data)]

    if scans is not None:
        from endolens.evaluation.video import evaluate_scans

        if len(paths) != 1 or split or sources or rename or protocol:
            raise InputError("--scans takes one table of lesions as --data, and only --by besides.")
        evaluation = evaluate_scans(Path(scans), paths[0], by=by)
    else:
        dataset = load_dataset(paths, rename)
        samples, note = select(dataset.samples, split, sources)
        if model is not None:
            from endolens.evaluation.evaluate import evaluate_model
            from endolens.runtime.model import load

            if isinstance(model, str | Path):
                model = load(model, device=device, precision=precision)
            evaluation = evaluate_model(
                model, samples, protocol=protocol, by=by, robustness=robustness, progress=progress
            )
        elif predictions is not None:
            from endolens.evaluation.saved import evaluate_saved

            evaluation = evaluate_saved(
                Path(predictions),
                samples,
                threshold=threshold or 0.5,
                protocol=protocol,
                by=by,
                progress=progress,
            )
        notes = (*dataset.notes, note, *evaluation.metrics.notes)
        evaluation = replace(
            evaluation, metrics=evaluation.metrics.model_copy(update={"notes": notes})
        )

    del model  # so that one which was loaded here frees its memory for the report
    if out is not None:
        from endolens.reports.evaluation import write_evaluation

        write_evaluation(evaluation, Path(out))
    return evaluation
