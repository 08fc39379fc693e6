"""What a study is: models, seeds, how the data is split, and which figures it reports."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, ValidationError, model_validator

from endolens.core.errors import InputError
from endolens.evaluation.paired import Test
from endolens.evaluation.rows import Protocol
from endolens.runtime.card import Card
from endolens.training.recipe import Recipe, Settings, load_recipe

BUILT_IN = Path(__file__).parent / "built_in"


class Entry(Settings, frozen=True):
    """One row of the tables."""

    name: str
    recipe: str | None = None  # without one, the `--from` model is scored as it is
    fine_tune: bool = False  # training starts from the `--from` model
    set: dict[str, Any] = {}

    @property
    def needs_parent(self) -> bool:
        return self.fine_tune or self.recipe is None


class Ratios(Settings, frozen=True):
    train: PositiveFloat = 0.72
    val: PositiveFloat = 0.08
    test: PositiveFloat = 0.2


class Study(Settings, frozen=True):
    title: str
    models: tuple[Entry, ...] = Field(min_length=1)  # the others are tested against the first
    seeds: tuple[NonNegativeInt, ...] = Field((0, 1, 2), min_length=1)
    metrics: tuple[str, ...] = Field(min_length=1)  # shown where the data defines them
    tested: tuple[str, ...] = ()  # by default, the first metric
    test: Test = "t"
    protocol: Protocol | None = None
    join_data: bool = False  # the inputs are one data set, not one each
    train_sources: tuple[str, ...] = ()  # if any are named, all other sources only test
    split: Literal["given", "fill", "anew"] = "fill"
    ratios: Ratios = Ratios()
    sizes: dict[str, int] = {}  # the input's side, for data from these sources
    set: dict[str, Any] = {}

    @model_validator(mode="after")
    def _runs_are_distinct(self) -> Self:
        if len({slug(entry.name) for entry in self.models}) < len(self.models):
            raise ValueError("give the models names that differ in a letter or digit")
        if len({*self.seeds}) < len(self.seeds):
            raise ValueError("give each seed once")
        return self


def slug(name: str) -> str:
    """A name as a folder's."""
    return re.sub(r"\W+", "-", name.casefold()).strip("-") or "unnamed"


def study_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_study(study: str | Path, **changes: object) -> Study:
    """A built-in study or a TOML file, with those `changes` to it that are not `None`."""
    path = BUILT_IN / f"{study}.toml" if study in study_names() else Path(study)
    if not path.is_file():
        raise InputError(
            f"{study} is not a study. Give a TOML file, or one of: {', '.join(study_names())}."
        )
    try:
        content = {"title": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
        loaded = Study.model_validate(content | {k: v for k, v in changes.items() if v is not None})
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))} {e['msg']}".strip() for e in error.errors())
        raise InputError(f"The study {study} is not valid. {'; '.join(problems)}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    models = (
        entry.model_copy(update={"recipe": str(path.parent / entry.recipe)})
        if entry.recipe and entry.recipe.endswith(".toml")
        else entry
        for entry in loaded.models
    )
    return loaded.model_copy(update={"models": tuple(models)})


def keep_models(study: Study, names: list[str]) -> Study:
    known = [slug(entry.name) for entry in study.models]
    wanted = list(map(slug, names))
    if unknown := [name for name in names if slug(name) not in known]:
        raise InputError(f"The study has no model {unknown[0]!r}. It has: {', '.join(known)}.")
    kept = tuple(entry for entry in study.models if slug(entry.name) in wanted)
    return study.model_copy(update={"models": kept})


def make_recipes(
    study: Study, sources: set[str], settings: Mapping[str, object], parent: Card | None
) -> dict[str, Recipe]:
    """The recipe of each model that trains, by its name.

    The study's settings come first, then the user's, then the model's own, which make it what it
    is. A shared setting of the network goes to the networks that have it.
    """
    shared = dict(_dotted(study.set))
    if sizes := [study.sizes[source] for source in sorted(sources) if source in study.sizes]:
        shared["size"] = sizes[0]
    shared |= _dotted(settings)
    if "seed" in shared:
        raise InputError("A study sets each run's seed itself. Use --seeds.")
    of_network = {key for key in shared if key.startswith("network.")}
    recipes, unused = {}, of_network & dict(_dotted(settings)).keys()
    for entry in study.models:
        if entry.recipe is None:
            continue
        own = load_recipe(entry.recipe, entry.set, parent=parent if entry.fine_tune else None)
        foreign = of_network - {f"network.{field}" for field in type(own.network).model_fields}
        fitting = {key: value for key, value in shared.items() if key not in foreign}
        recipes[entry.name] = load_recipe(own, fitting | dict(_dotted(entry.set)))
        unused &= foreign
    if unused:
        raise InputError(f"No network in this study has the setting {min(unused)}.")
    if len({recipe.task for recipe in recipes.values()}) > 1:
        raise InputError("A study compares segmenters or classifiers, not both. Make it two.")
    return recipes


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
