"""Run a whole experiment: a grid of models, seeds and data sets."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from endolens.core.errors import InputError, require_extra
from endolens.core.progress import Progress, silent
from endolens.runtime.card import find_model, read_card

if TYPE_CHECKING:
    from endolens.studies.grid import Outcome


def study(
    study: str | Path,
    data: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    seeds: Sequence[int] | None = None,
    only: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    start_from: str | Path | None = None,
    score_on: Literal["test", "val"] = "test",
    test: Literal["t", "wilcoxon"] | None = None,
    rename: Mapping[str, str] | None = None,
    allow_leaks: str | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
    tell: Callable[[str], object] = lambda note: None,
) -> "Outcome":
    """Run a built-in study or a TOML file into `out`. The same call again resumes it.

    `only` names the models to run, and `settings` changes all their recipes. `start_from` is the
    trained model that a study of secondary training begins with. With `score_on="val"`, the test
    rows are left alone. A run that fails is in the outcome's `failures`, and stops no other.
    `tell` hears how the data was read.
    """
    require_extra("train")
    from endolens.studies.definition import keep_models, load_study, make_recipes
    from endolens.studies.grid import run_study
    from endolens.studies.protocols import prepare_data

    if score_on not in ("test", "val"):
        raise InputError(f"A study scores on 'test' or 'val' rows, not {score_on!r}.")
    chosen = load_study(study, seeds=seeds, test=test)
    if only:
        chosen = keep_models(chosen, list(only))
    if any(entry.needs_parent for entry in chosen.models) != bool(start_from):
        raise InputError(
            "No model in this study starts from a trained one. Leave out --from."
            if start_from
            else "This study starts from a trained model. Name it with --from MODEL."
        )
    parent = find_model(start_from).resolve() if start_from else None
    # A mistyped setting is refused before the data is read, which can take minutes.
    make_recipes(chosen, set(), settings or {}, read_card(parent) if parent else None)
    paths = [Path(path) for path in ([data] if isinstance(data, str | Path) else data)]
    datasets = prepare_data(
        chosen,
        paths,
        score_on=score_on,
        rename=rename,
        allow_leaks=allow_leaks,
        progress=progress,
        tell=tell,
    )
    return run_study(
        chosen,
        datasets,
        Path(out).resolve(),
        settings=settings or {},
        parent=parent,
        allow_leaks=allow_leaks,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
