"""Evaluating a model, through the same reader, crop and predictor as a scan."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from endolens.core.errors import DatasetError, InputError, MediaError
from endolens.core.frames import Frame, Mask, Pixels
from endolens.core.predictions import Prediction
from endolens.core.progress import Progress, silent
from endolens.datasets.samples import Sample, load_image, load_mask
from endolens.evaluation import rows
from endolens.evaluation.crops import lesion_free_square
from endolens.evaluation.ledger import Evaluation, Ledger
from endolens.evaluation.overlap import dice
from endolens.evaluation.results import Row, Rows, Training
from endolens.evaluation.robustness import CHANGES, measure_changes
from endolens.media.pictures import still
from endolens.runtime.card import Card
from endolens.runtime.model import Model

Question = tuple[Frame, Callable[[Prediction], None]]
"""A picture for the model, and what records its answer."""


def evaluate_model(
    model: Model,
    samples: Sequence[Sample],
    *,
    protocol: rows.Protocol | None = None,
    by: Sequence[str] = (),
    robustness: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """Score a model on exactly these samples, whatever their split."""
    card, ledger = model.card, Ledger(samples, by)
    if protocol and card.task != "segmentation":
        raise InputError(f"PraNet's protocol scores masks, and {card.name} is a classifier.")
    examiner = _Examiner(card, ledger, protocol, tuple(CHANGES) if robustness else ())
    recorders: deque[Callable[[Prediction], None]] = deque()

    def frames() -> Iterator[Frame]:
        for index in range(len(samples)):
            for frame, record in examiner.questions(index):
                recorders.append(record)
                yield frame
            progress("Evaluating", index + 1, len(samples))

    for _, prediction in model.stream(frames()):
        if prediction is not None:
            recorders.popleft()(prediction)

    evaluation = ledger.close(
        {sample.source: training_status(card, sample.source) for sample in samples},
        notes=[],
        task=card.task,
        name=card.name,
        fingerprint=card.fingerprint,
        threshold=model.threshold,
        leak_override=card.leak_override,
    )
    if not robustness:
        return evaluation
    changed = {name: answers.columns() for name, answers in examiner.changed.items()}
    update = {"robustness": measure_changes(evaluation.columns, changed)}
    return replace(evaluation, metrics=evaluation.metrics.model_copy(update=update))


def training_status(card: Card, source: str) -> Training:
    """Whether a source of this name gave the model training frames, or only validation frames."""
    used = [data for data in card.data if data.name == source]
    if not used:
        return "unseen" if card.data else "unknown"
    return "seen" if any(data.train_images for data in used) else "validation only"


class _Examiner:
    """Makes the pictures that each sample needs, and enters the answers in the ledger."""

    def __init__(
        self, card: Card, ledger: Ledger, protocol: rows.Protocol | None, changes: Sequence[str]
    ) -> None:
        self.card, self.ledger, self.protocol = card, ledger, protocol
        self.segments = card.task == "segmentation"
        self.changed = {name: Rows(len(ledger.samples)) for name in changes}

    def questions(self, index: int) -> Iterator[Question]:
        sample = self.ledger.samples[index]
        try:
            rgb = load_image(sample)
            needed = self.segments or sample.label is None
            truth = load_mask(sample, (rgb.shape[0], rgb.shape[1])) if needed else None
            lesion = rows.has_lesion(sample, truth)
            label = None if self.segments else rows.true_class(sample, truth, self.card.classes)
        except (MediaError, DatasetError) as error:
            self.ledger.left_out[index] = str(error)
            return
        frame = still(rgb)
        truth = truth if self.segments and truth is not None and truth.any() else None
        yield frame, partial(self._record, index, lesion, label, truth)
        if truth is not None and (square := lesion_free_square(truth, frame.field_xyxy)):
            crop: Pixels = rgb[square[1] : square[3], square[0] : square[2]].copy()
            yield still(crop), self._record_crop
        for name in self.changed:
            change = CHANGES[name]
            moved = None if truth is None else change.mask(truth, frame.field_xyxy)
            picture = still(change.picture(rgb, frame.field_xyxy))
            yield picture, partial(self._record_change, name, label, moved)

    def _record(
        self, index: int, lesion: bool, label: str | None, truth: Mask | None, answer: Prediction
    ) -> None:
        true_boxes = self.ledger.samples[index].boxes
        row = {"lesion": lesion, "score": answer.score, "flagged": answer.flagged}
        if label is None:
            scored = rows.score_mask(answer.mask(), answer.probabilities, truth, self.protocol)
        else:
            chosen = rows.score_class(label, answer.class_scores, answer.flagged)
            scored = rows.Scored(
                chosen, [rows.box_shape(found.box_xyxy) for found in answer.detections]
            )
        row |= scored.row | rows.score_box(answer.best.box_xyxy if true_boxes else None, true_boxes)
        self.ledger.enter(index, replace(scored, row=row))

    def _record_crop(self, answer: Prediction) -> None:
        self.ledger.rows.amend({"crop_flagged": answer.flagged})

    def _record_change(
        self, name: str, label: str | None, truth: Mask | None, answer: Prediction
    ) -> None:
        row: Row = {"flagged": answer.flagged}
        if label is not None:
            row |= rows.score_class(label, answer.class_scores, answer.flagged)
        if truth is not None:
            row["dice"] = dice(answer.mask(), truth)
        self.changed[name].append(row)
