"""Train or fine-tune a model."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from endolens.core.errors import require_extra
from endolens.core.files import check_folder
from endolens.core.progress import Progress, silent
from endolens.datasets.load import Data, load_dataset
from endolens.runtime.card import find_model, read_card

if TYPE_CHECKING:
    from endolens.training.recipe import Recipe
    from endolens.training.run import Run


def train(
    recipe: "str | Path | Recipe",
    data: Data,
    out: str | Path,
    *,
    start_from: str | Path | None = None,
    teacher: str | Path | None = None,
    footage: str | Path | Sequence[str | Path] = (),
    device: str = "auto",
    settings: Mapping[str, object] | None = None,
    rename: Mapping[str, str] | None = None,
    allow_leaks: str | None = None,
    progress: Progress = silent,
    tell: Callable[[str], object] = lambda note: None,
) -> "Run":
    """Train on `data` into the folder `out`. The same call again resumes a run that was stopped.

    `settings` changes the recipe, as in `{"optimiser.rate": 1e-3}`. `start_from` is a model to
    fine-tune, whose network and input size replace the recipe's. `teacher` is a model to distil,
    which also answers for the rows without annotations and for frames from the videos in `footage`.
    `allow_leaks` is the reason to train although a patient or picture is in two splits; the card
    and every table then carry it.
    `tell` hears which form each part of the data was read as, and any warning about it.
    """
    require_extra("train")
    check_folder(Path(out))
    from endolens.reports.curves import write_curves
    from endolens.training.recipe import load_recipe
    from endolens.training.run import train_model

    parent = read_card(find_model(start_from)) if start_from else None
    chosen = load_recipe(recipe, settings, parent=parent)
    dataset = load_dataset(data, rename)
    for note in dataset.notes:
        tell(note)
    return train_model(
        chosen,
        dataset.samples,
        Path(out),
        start_from=start_from,
        teacher=teacher,
        footage=[*map(Path, [footage] if isinstance(footage, str | Path) else footage)],
        device=device,
        allow_leaks=allow_leaks,
        progress=progress,
        after_epoch=lambda run: write_curves(run.folder / "curves.svg", run.history),
    )
