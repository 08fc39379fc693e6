"""Which rows of a data set an evaluation scores."""

from collections.abc import Sequence

from endolens.core.errors import InputError
from endolens.datasets.samples import SPLITS, Sample


def select(
    samples: Sequence[Sample], split: str | None, sources: Sequence[str]
) -> tuple[list[Sample], str]:
    """The chosen rows, and a sentence that says which they are."""
    if split not in (*SPLITS, "all", None):
        raise InputError(f"The split is train, val, test or all, not {split!r}.")
    known = dict.fromkeys(sample.source for sample in samples)
    if unknown := [name for name in sources if name not in known]:
        raise InputError(f"The data has no source {unknown[0]!r}. It has: {', '.join(known)}.")
    pool = [sample for sample in samples if not sources or sample.source in sources]
    wanted = split or ("test" if any(sample.split == "test" for sample in pool) else "all")
    chosen = [sample for sample in pool if wanted in (sample.split, "all")]
    if not chosen:
        raise InputError(f"The data has no {wanted} rows. Choose others with --split.")
    if wanted != "all":
        return chosen, f"The {wanted} rows were chosen: {len(chosen):,} of {len(pool):,}."
    note = f"All {len(pool):,} rows were chosen" + ("." if split else ", as none is a test row.")
    if training := sum(sample.split == "train" for sample in pool):
        note += f" Training rows among them: {training:,}."
    return chosen, note
