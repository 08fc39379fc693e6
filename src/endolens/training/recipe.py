"""Recipes: every setting of a training run, typed."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from endolens.core.errors import InputError
from endolens.networks.registry import NetworkConfig, task_of
from endolens.runtime.card import Card, Task

BUILT_IN = Path(__file__).parent / "recipes"

UNLEARNED = {"summary", "limits", "sources", "workers", "compile", "inherit"}
"""The settings that do not change the weights."""

_NOT_SETTLED = {
    *("flip", "vertical_flip", "padding", "zoom"),
    *("lesion_free_crop", "lesion_crop", "hide_border", "border"),  # these guard against shortcuts
}

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=32, le=1024, multiple_of=32)]


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    pass


class Optimiser(Settings, frozen=True):
    kind: Literal["adam", "adamw", "nadam"] = "adam"
    rate: PositiveFloat = 1e-4
    encoder_scale: PositiveFloat = 1.0  # the encoder's rate, as a multiple of `rate`
    finetune_scale: PositiveFloat = 0.25  # on both rates, when a trained model is the start
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: Share = 0.0  # of all steps
    final_rate: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = None


class Loss(Settings, frozen=True):
    kind: str = "bce_dice"  # a segmenter's loss on each map
    final_weight: NonNegativeFloat = 1.0  # on a segmenter's result
    side_weight: NonNegativeFloat = 0.0  # on a segmenter's intermediate maps
    stack_sides: bool = False  # the result's loss takes those maps in with it, as one
    presence_weight: NonNegativeFloat = 0.0  # on the map's peak, which is the frame's score
    label_smoothing: Share = 0.0
    box_weight: NonNegativeFloat = 1.0  # DuDeM's lambda
    box_beta: PositiveFloat = 1.0  # where Smooth L1 turns from square to linear
    evidence_weight: NonNegativeFloat = 1.0  # on a classifier's heat map


class Augment(Settings, frozen=True):
    """A `Share` is the chance that a picture gets that change. The others are strengths."""

    flip: Share = 0.0
    vertical_flip: Share = 0.0
    centre_crop: Share = 0.0
    elastic: Share = 0.0
    noise: Share = 0.0
    permute_channels: Share = 0.0
    padding: NonNegativeInt = 0  # pad by this many pixels, then crop back at a random place
    affine: Share = 0.0
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.7, 1.4)
    lesion_free_crop: Share = 0.0
    lesion_crop: Share = 0.0  # as close up as those, so that closeness does not mean health
    paste: Share = 0.0  # a piece of another picture: its lesion if it has one
    stain: Share = 0.0  # blood or bile on a normal frame, for a classifier with `bleeding`
    erase: Share = 0.0  # for a segmenter: a patch of mucosa, on the lesion or beside it
    transplant: Share = 0.0  # for a segmenter: another frame's lesion, small and in this light
    light: NonNegativeFloat = 0.0
    colour: NonNegativeFloat = 0.0
    blur: Share = 0.0
    glare: Share = 0.0
    combing: Share = 0.0
    fringes: Share = 0.0
    hide_border: Share = 0.0  # mirror the mucosa over the picture's own corners
    border: Share = 0.0
    overlays: Share = 0.0  # panels and text


class Distil(Settings, frozen=True):
    """How a teacher is followed, if the run has one."""

    weight: NonNegativeFloat = 1.0  # on its softened answers
    temperature: PositiveFloat = 2.0
    feature_weight: NonNegativeFloat = 0.0  # on its encoder's last map
    share: Annotated[float, Field(gt=0, le=1)] = 1.0  # of a segmenter's batch, which it sees
    size: Side | None = None  # at which it sees them; by default its own


class Credit(Settings, frozen=True):
    credit: str
    terms: str
    limits: tuple[str, ...] = ()  # of any model that learns from this source


class Recipe(Settings, frozen=True):
    name: str
    summary: str = "Finds {classes} in frames like those that it was trained on."
    limits: tuple[str, ...] = ()
    network: NetworkConfig
    size: Side
    inherit: bool = True  # the network and size of a model that the run starts from
    start_size: Side | None = None  # pictures grow from this to `size`, which saves time
    epochs: PositiveInt
    settle_epochs: NonNegativeInt = 0  # more of them: see `phase`
    patience: NonNegativeInt = 0  # with 0, every epoch runs and the last one is kept
    batch_size: Annotated[int, Field(ge=2)]  # for each process
    repeats: PositiveInt = 1  # how often an epoch shows each frame
    normal_repeats: PositiveInt = 1  # how many times more often it shows a normal one
    frozen: tuple[str, ...] = ()  # modules and parameters that do not learn
    box_head_only: bool = False
    val_share: Annotated[float, Field(gt=0, lt=1)] = 0.1  # held out if no row is marked `val`
    sensitivity: Annotated[float, Field(gt=0, le=1)] | None = None  # or else Youden's threshold
    seed: NonNegativeInt = 0
    precision: Literal["auto", "f32", "bf16"] = "auto"
    workers: NonNegativeInt | None = None  # by default none on a CPU, and the spare cores for a GPU
    compile: bool = False  # by torch.compile
    optimiser: Optimiser = Optimiser()
    loss: Loss = Loss()
    augment: Augment = Augment()
    distil: Distil = Distil()
    sources: dict[str, Credit] = {}  # for the card, by a pattern on the manifest's `source`

    @property
    def task(self) -> Task:
        return task_of(self.network)

    @property
    def all_epochs(self) -> int:
        return self.epochs + self.settle_epochs

    def phase(self, epoch: int) -> tuple["Recipe", int]:
        """The settings of an epoch, and its number among the epochs that share them.

        A network settles on frames that are more like real ones, at a fine-tuning's rate.
        """
        if epoch < self.epochs:
            return self, epoch
        milder = {name: value / 2 for name, value in self.augment if name not in _NOT_SETTLED}
        rate = self.optimiser.rate * self.optimiser.finetune_scale
        changes = {
            "epochs": self.settle_epochs,
            "start_size": None,
            "augment": self.augment.model_copy(update=milder),
            "optimiser": self.optimiser.model_copy(update={"rate": rate}),
        }
        return self.model_copy(update=changes), epoch - self.epochs


def recipe_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_recipe(
    recipe: str | Path | Recipe,
    settings: Mapping[str, object] | None = None,
    *,
    parent: Card | None = None,
) -> Recipe:
    """A built-in recipe or a TOML file, with `settings` such as `optimiser.rate` changed.

    The network and input size of a `parent`, which is to be fine-tuned, replace the recipe's,
    unless `inherit` is off.
    """
    settings = settings or {}
    own = parent and load_recipe(recipe, {k: v for k, v in settings.items() if k == "inherit"})
    if parent and own and own.inherit and own.task == parent.task:
        # In full, since a card lacks the settings that came after it.
        network = TypeAdapter(NetworkConfig).validate_python(parent.recipe["network"]).model_dump()
        inherited = {"network": network, "size": parent.preprocessing.size}
        settings = {**inherited, "start_size": None, **settings}
    content = recipe.model_dump() if isinstance(recipe, Recipe) else _read(recipe)
    for key, value in settings.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        content = _merged(content, value)
    try:
        return Recipe.model_validate(content)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(f"The recipe is not valid. {'; '.join(problems)}.") from error


def _read(recipe: str | Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A recipe's settings, over those of the recipe that it names as its `base`."""
    path = BUILT_IN / f"{recipe}.toml" if recipe in recipe_names() else Path(recipe)
    if seen and not path.is_absolute():
        path = seen[-1].parent / path
    if not path.is_file():
        raise InputError(
            f"{recipe} is not a recipe. Give a TOML file, or one of: {', '.join(recipe_names())}."
        )
    if path.resolve() in seen:
        raise InputError(f"{path} is its own base.")
    try:
        content = {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    if "base" not in content:
        return content
    return dict(_merged(_read(str(content.pop("base")), (*seen, path.resolve())), content))


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    if changes.get("architecture", base.get("architecture")) != base.get("architecture"):
        return changes  # another network has other settings
    return {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}}
