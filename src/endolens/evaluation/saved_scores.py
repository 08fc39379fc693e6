"""Evaluating another tool's saved table of scores."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from endolens.core.errors import DatasetError, InputError, MediaError
from endolens.core.frames import NORMAL
from endolens.datasets.samples import Sample, stored_mask
from endolens.datasets.sheets import column_key
from endolens.evaluation import cells, rows
from endolens.evaluation.ledger import Evaluation, Ledger
from endolens.evaluation.matching import match

_NAMES = ("image", "name", "file", "filename", "path")
_SCORES = ("score", "probability")
_BOXES = ("boxxyxy", "box")
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_ANY = "lesion"
_ROUNDING = 0.03


def evaluate_scores(
    path: Path, samples: Sequence[Sample], *, threshold: float = 0.5, by: Sequence[str] = ()
) -> Evaluation:
    """Score a table with a probability for each class, or one `score` for any lesion."""
    ledger, table = Ledger(samples, by), cells.read_rows(path, _NAMES)
    header = table[0][1]
    named, boxed = (next((k for k in keys if k in header), "") for keys in (_NAMES, _BOXES))
    labels = sorted({sample.label for sample in samples if sample.label} - {NORMAL})
    columns = _class_columns(path, [row for _, row in table], labels)
    classes = list(columns)
    if NORMAL not in columns and (len(columns) == 1 or any(s.label == NORMAL for s in samples)):
        classes.insert(0, NORMAL)
    # Windows paths accept both kinds of slash.
    names = [PureWindowsPath(row.get("source", ""), row[named]) for _, row in table]
    for index, place in match(ledger, names).items():
        sample = samples[index]
        try:
            truth = stored_mask(sample) if sample.label is None else None
            label = rows.true_class(sample, truth, classes)
        except (MediaError, DatasetError) as error:
            ledger.left_out[index] = str(error)
            continue
        label = _ANY if _ANY in columns and label != NORMAL else label
        line, row = (0, {}) if place is None else table[place]
        with cells.at_line(path, line):
            chances, box = _chances(row, columns, classes), cells.box(row.get(boxed, ""))
        if chances is None:
            ledger.missing[index] = "The table has no score for it."
            wrong = next(name for name in classes if name != label)
            chances, row = {name: float(name == wrong) for name in classes}, {}
        score = sum(chance for name, chance in chances.items() if name != NORMAL)
        flagged = row["flagged"] == "1" if row.get("flagged") in ("0", "1") else score >= threshold
        result = {"score": score, "flagged": flagged} | rows.score_class(label, chances, flagged)
        result |= rows.score_box(box, sample.boxes) if boxed else {}
        ledger.enter(index, rows.Scored(result, [rows.box_shape(box)] if box else ()))
    used = None if "flagged" in header else threshold
    return ledger.close({}, [], task="classification", name=path.stem, threshold=used)


def _class_columns(
    path: Path, table: Sequence[Mapping[str, str]], labels: Sequence[str]
) -> dict[str, str]:
    """The column of each class. `normal` may be left out, as what the others leave."""
    header = table[0]
    columns = {
        name: key
        for name in (NORMAL, *labels)
        for key in (column_key(name), column_key(f"p_{name}"))
        if key in header
    }
    if labels and columns.keys() >= set(labels):
        return columns | _other_classes(table, columns) if NORMAL in columns else columns
    if score := next((key for key in _SCORES if key in header), None):
        return {labels[0] if len(labels) == 1 else _ANY: score}
    raise InputError(
        f"{path} needs a column 'score', with the probability of any lesion, "
        f"or a column for each class: {', '.join((NORMAL, *labels))}."
    )


def _other_classes(table: Sequence[Mapping[str, str]], known: Mapping[str, str]) -> dict[str, str]:
    """The columns of classes that no image has. They are what brings a row's sum to 1."""
    others = {}
    for key in table[0]:
        if key and key not in (*known.values(), *_NAMES, *_SCORES, "flagged"):
            with suppress(ValueError):
                given = [cells.number(r[key], 1) for r in table if r[key].lower() not in _BLANKS]
                if any(0 < value < 1 for value in given):
                    others[key] = key
    with suppress(ValueError):
        for row in table:
            _chances(row, {**known, **others}, list(known))
        return others
    return {}


def _chances(
    row: Mapping[str, str], columns: Mapping[str, str], classes: Sequence[str]
) -> dict[str, float] | None:
    if any(row.get(key, "").lower() in _BLANKS for key in columns.values()):
        return None
    given = {name: cells.number(row[key], 1) for name, key in columns.items()}
    total = sum(given.values())
    if total > 1 + _ROUNDING or (NORMAL in given and total < 1 - _ROUNDING):
        raise ValueError(f"the probabilities of {', '.join(given)} add up to {total:.3g}, not 1.")
    return {name: given.get(name, max(0, 1 - total)) for name in classes}
