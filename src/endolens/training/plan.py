"""What a run will do: which rows train and which validate, the classes, and where it starts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from endolens.core.errors import DatasetError, ModelError
from endolens.core.frames import NORMAL
from endolens.core.progress import Progress
from endolens.datasets.leaks import refuse_leaks
from endolens.datasets.samples import Sample, fingerprint, group_key
from endolens.datasets.splits import find_units, split_samples
from endolens.runtime.card import Card, DataSource, Preprocessing, Task, read_card
from endolens.training.recipe import UNLEARNED, Credit, Recipe, recipe_names


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    train: list[Sample]
    val: list[Sample]  # empty only when a trained model is tuned on a single patient
    card: Card  # all that is known before training
    parent: Path | None
    teacher: Path | None


def annotated(sample: Sample, task: Task) -> bool:
    """Whether the task can learn from this row without a teacher."""
    if task == "segmentation":
        return sample.mask is not None or sample.label == NORMAL
    return bool(sample.label)


def make_plan(
    recipe: Recipe,
    samples: Sequence[Sample],
    parent: Path | None,
    allow_leaks: str | None,
    progress: Progress,
    *,
    checked: bool = False,
    teacher: Path | None = None,
) -> Plan:
    inherited = read_card(parent) if parent else None
    taught = read_card(teacher) if teacher else None
    elders = [card for card in (inherited, taught) if card]
    for elder in elders:
        if elder.task != recipe.task:
            raise ModelError(
                f"{elder.name} is a {elder.task} model, but {recipe.name} is a recipe for "
                f"{recipe.task}. Choose a recipe of the model's kind."
            )
    rows = [sample for sample in samples if sample.split != "test"]
    bare = [sample for sample in rows if not annotated(sample, recipe.task)]
    if bare and not teacher:
        lack, remedy = "label", "Add the labels"
        if recipe.task == "segmentation":
            lack, remedy = "mask", "Add the masks, label the images 'normal'"
        raise DatasetError(
            f"{bare[0].image} has no {lack} ({len(bare)} rows have none). "
            f"{remedy}, or let a --teacher answer for them."
        )
    if not any(sample.split != "val" for sample in rows):
        raise DatasetError("No row is left to train on. Mark some rows as split 'train'.")
    train, val = _training_rows(recipe, rows, inherited is not None, progress)
    if not (allow_leaks or checked):
        test = [sample for sample in samples if sample.split == "test"]
        refuse_leaks([*train, *val, *test], progress=progress)
    classes = _taught_classes(taught, rows) if taught else _classes(recipe, train, val, inherited)
    if len(classes) > 1 and recipe.task == "classification" and _lesions_only(train) and not taught:
        # One class cannot teach the classes apart, and would wash out what was learned.
        recipe = recipe.model_copy(update={"box_head_only": True})
    lesions = ", ".join(name for name in classes if name != NORMAL)
    credits = filter(None, (_credit(recipe, name) for name in sorted({s.source for s in train})))
    known = lesions if recipe.task == "classification" else f"the class '{lesions}'"
    limits = [f"It knows {known} and nothing else.", *recipe.limits]
    limits += [limit for credit in credits for limit in credit.limits]
    # What a parent or a teacher learned from binds this model too.
    handed_down = [source for elder in elders for source in elder.data]
    card = Card(
        name=recipe.name,
        task=recipe.task,
        summary=recipe.summary.replace("{classes}", lesions),
        limits=tuple(dict.fromkeys(limits)),
        classes=classes,
        preprocessing=Preprocessing(size=recipe.size),
        recipe=recipe.model_dump(mode="json", exclude=UNLEARNED),
        initialised_from=_origin(recipe, inherited),
        taught_by=_identity(taught) if taught else None,
        data=tuple(dict.fromkeys([*handed_down, *_sources(recipe, train, val)])),
        leak_override=allow_leaks or next(filter(None, (e.leak_override for e in elders)), None),
    )
    return Plan(recipe, train, val, _as_tuned(card, inherited), parent, teacher)


def _training_rows(
    recipe: Recipe, samples: Sequence[Sample], tuning: bool, progress: Progress
) -> tuple[list[Sample], list[Sample]]:
    """Only annotated rows validate. The others train, unless their patient validates."""
    rows = [sample for sample in samples if annotated(sample, recipe.task)]
    bare = [s for s in samples if not annotated(s, recipe.task) and s.split != "val"]
    if not rows and not tuning:
        raise DatasetError(
            "No row is annotated, so none can validate and set the threshold. "
            "Add some that are, or fine-tune a trained model with --from."
        )
    if rows and not any(sample.split == "val" for sample in rows):
        if len(find_units(rows, progress)) > 1:
            shares = {"train": 1 - recipe.val_share, "val": recipe.val_share}
            rows = split_samples(rows, shares, recipe.seed, progress=progress)
            held_out = {group_key(sample) for sample in rows if sample.split == "val"} - {None}
            bare = [sample for sample in bare if group_key(sample) not in held_out]
        elif not tuning:
            raise DatasetError(
                "All rows come from one patient or picture, so none can validate. "
                "Add other patients, or fine-tune a trained model with --from."
            )
    train = [replace(sample, split="train") for sample in rows + bare if sample.split != "val"]
    return train, [sample for sample in rows if sample.split == "val"]


def _lesions_only(samples: Sequence[Sample]) -> bool:
    labels = {sample.label for sample in samples}
    return len(labels) == 1 and NORMAL not in labels


def _classes(
    recipe: Recipe, train: list[Sample], val: list[Sample], inherited: Card | None
) -> tuple[str, ...]:
    labels = {sample.label for sample in train if sample.label}
    if recipe.task == "segmentation":
        if not inherited and all(sample.label == NORMAL for sample in train):
            raise DatasetError("Every training row is 'normal'. Add frames that show a lesion.")
        lesions = labels - {NORMAL} or {inherited.classes[-1] if inherited else "polyp"}
        return NORMAL, lesions.pop() if len(lesions) == 1 else "lesion"

    classes = tuple(sorted(labels, key=lambda label: (label != NORMAL, label)))
    if inherited and labels <= set(inherited.classes):
        classes = inherited.classes
    if unseen := {sample.label for sample in val} - set(classes):
        raise DatasetError(f"The class {unseen.pop()!r} has validation rows but none to train on.")
    if classes == (NORMAL,) or (_lesions_only(train) and not any(s.boxes for s in train)):
        raise DatasetError(
            f"Every training row is {train[0].label!r} and none has a box: there is nothing to "
            "learn. Add another class, or boxes."
        )
    return classes


def _taught_classes(teacher: Card, rows: Sequence[Sample]) -> tuple[str, ...]:
    unknown = {sample.label for sample in rows if sample.label} - set(teacher.classes)
    any_lesion = teacher.task == "segmentation" and teacher.classes[-1] == "lesion"
    if unknown and not any_lesion:
        raise ModelError(
            f"The teacher {teacher.name} does not know the class {min(unknown)!r}. "
            "Fine-tune it on these rows first, or change the label with --rename."
        )
    return teacher.classes


def _identity(card: Card) -> str:
    return f"{card.name} ({card.fingerprint[:12]})"


def _origin(recipe: Recipe, inherited: Card | None) -> str:
    if inherited:
        return _identity(inherited)
    network = recipe.network.model_dump()
    if not (network.get("weights") and network["encoder"]) or network.get("shallow_stem"):
        return "random weights"
    weights = network["weights"]
    return weights.name if isinstance(weights, Path) else f"pretrained {network['encoder']}"


def _credit(recipe: Recipe, source: str) -> Credit | None:
    return next((each for key, each in recipe.sources.items() if fnmatch(source, key)), None)


def _sources(recipe: Recipe, train: list[Sample], val: list[Sample]) -> list[DataSource]:
    by_source = defaultdict(list)
    for sample in train + val:
        by_source[sample.source].append(sample)
    return [
        DataSource(
            name=name,
            train_images=sum(sample.split == "train" for sample in rows),
            val_images=sum(sample.split == "val" for sample in rows),
            fingerprint=fingerprint(rows),
            **(c.model_dump(exclude={"limits"}) if (c := _credit(recipe, name)) else {}),
        )
        for name, rows in sorted(by_source.items())
    ]


def _as_tuned(card: Card, inherited: Card | None) -> Card:
    """The card, with what it keeps of its parent's until validation rows say otherwise."""
    changes: dict[str, object] = {}
    if inherited and card.name in recipe_names():  # or else the user chose the name
        changes["name"] = f"{inherited.name.removesuffix('-tuned')}-tuned"
    if inherited and inherited.classes == card.classes:
        kept = ("summary", "calibration", "threshold", "mask_threshold")
        changes |= {field: getattr(inherited, field) for field in kept}
        changes["limits"] = tuple(dict.fromkeys(inherited.limits + card.limits))
    return card.model_copy(update=changes)
