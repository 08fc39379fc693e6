"""Compare evaluations that were made on the same images."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from endolens.core.errors import require_extra

if TYPE_CHECKING:
    from endolens.evaluation.comparison import Comparison
    from endolens.evaluation.paired import Test


def compare(
    evaluations: Sequence[str | Path],
    out: str | Path | None = None,
    *,
    metrics: Sequence[str] = (),
    test: Test = "t",
) -> Comparison:
    """Compare each folder that `evaluate` wrote with the first, and write the tables to `out`."""
    require_extra("evaluate")
    from endolens.evaluation.comparison import compare_evaluations
    from endolens.reports.evaluation import write_comparison

    comparison = compare_evaluations(list(map(Path, evaluations)), metrics=metrics, test=test)
    if out is not None:
        write_comparison(comparison, Path(out))
    return comparison
