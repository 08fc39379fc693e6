"""The predictor: one crop, one resize and one decoding for scans, training and evaluation."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from endolens.core.errors import InputError, ModelError
from endolens.core.frames import Frame, Pixels, Unreadable
from endolens.core.predictions import Prediction
from endolens.media.pictures import still
from endolens.runtime.card import GRAPH, Card, checked_weights, find_model, read_card
from endolens.runtime.decode import Outputs, decode

Result = tuple[Frame, Prediction] | tuple[Unreadable, None]


class Backend(Protocol):
    def run(self, view: Pixels) -> Outputs: ...

    def run_many(self, views: Iterable[Pixels]) -> Iterator[Outputs]: ...


def preprocess(frame: Frame, size: int) -> Pixels:
    """What a network sees of a frame."""
    return frame.picture.view(frame.field_xyxy, (size, size))


class Model:
    """A model that is ready to predict. `load` makes one."""

    def __init__(self, folder: Path, card: Card, precision: str, backend: Backend) -> None:
        self.folder = folder
        self.card = card
        self.precision = precision
        self._backend = backend

    @property
    def threshold(self) -> float:
        return self.card.threshold

    def predict(self, rgb: Pixels) -> Prediction:
        """Predict on an RGB array of shape (height, width, 3) and type uint8."""
        rgb = np.asarray(rgb)
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise InputError(
                "predict needs an RGB array of shape (height, width, 3) and type uint8, "
                f"not one of shape {rgb.shape} and type {rgb.dtype}."
            )
        return self.predict_frame(still(np.ascontiguousarray(rgb)))

    def predict_frame(self, frame: Frame) -> Prediction:
        view = preprocess(frame, self.card.preprocessing.size)
        return decode(self._backend.run(view), view, frame, self.card)

    def stream(self, frames: Iterable[Frame | Unreadable]) -> Iterator[Result]:
        """Predict on every frame, in order, while the following ones are being read."""
        waiting: deque[tuple[Frame, Pixels] | Unreadable] = deque()

        def views() -> Iterator[Pixels]:
            for frame in frames:
                if isinstance(frame, Unreadable):
                    waiting.append(frame)
                else:
                    view = preprocess(frame, self.card.preprocessing.size)
                    waiting.append((frame, view))
                    yield view

        for outputs in self._backend.run_many(views()):
            while isinstance(first := waiting.popleft(), Unreadable):
                yield first, None
            frame, view = first
            yield frame, decode(outputs, view, frame, self.card)
        yield from ((last, None) for last in waiting if isinstance(last, Unreadable))


def load(
    model: str | Path = "polyp-fast",
    *,
    precision: str = "auto",
    sensitivity: float | None = None,
    threads: int | None = None,
) -> Model:
    """Open a shipped model by name, or a model folder.

    `precision` is `f32`, `bf16`, or `auto` for the fastest that this CPU has and that passed the
    model's parity check. `sensitivity` replaces the stored threshold with the highest one that
    found that share of the validation lesions.
    """
    folder = find_model(model)
    card = read_card(folder)
    checked_weights(folder)
    if sensitivity is not None:
        card = card.model_copy(update={"threshold": _threshold_for(card, sensitivity)})
    # Imported late, so that training can share this module on a machine without OpenVINO.
    from endolens.runtime.cpu import CpuBackend, supported_precisions

    precision = _choose_precision(card, precision, supported_precisions())
    return Model(folder, card, precision, CpuBackend(folder / GRAPH, precision, threads))


def _threshold_for(card: Card, sensitivity: float) -> float:
    if not 0 < sensitivity <= 1:
        raise InputError(f"The sensitivity must be above 0 and at most 1, not {sensitivity}.")
    enough = [at.threshold for at in card.operating_points if at.sensitivity >= sensitivity]
    if not enough:
        raise ModelError(f"{card.name} has no threshold measured at sensitivity {sensitivity}.")
    return max(enough)


def _choose_precision(card: Card, wanted: str, supported: tuple[str, ...]) -> str:
    passed = {name for name, parity in card.precisions.items() if parity.passed} | {"f32"}
    usable = [name for name in supported if name in passed]
    if wanted not in (*usable, "auto"):
        raise ModelError(
            f"{card.name} cannot run in {wanted}: this CPU lacks it, or the model has not passed "
            f"its parity check. Choose from: auto, {', '.join(usable)}."
        )
    return usable[0] if wanted == "auto" else wanted
