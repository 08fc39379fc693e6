"""The predictor: one crop, one resize and one decoding for scans, training and evaluation."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from endolens.core.errors import InputError, ModelError, require_extra
from endolens.core.frames import Frame, Pixels, Unreadable
from endolens.core.predictions import Prediction
from endolens.media.pictures import still
from endolens.runtime.card import Card, checked_graph, find_model, parity_key, read_card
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

    def __init__(
        self, folder: Path, card: Card, precision: str, backend: Backend, device: str = "cpu"
    ) -> None:
        self.folder = folder
        self.card = card
        self.precision = precision
        self.device = device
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
    device: str = "cpu",
    precision: str = "auto",
    sensitivity: float | None = None,
    threads: int | None = None,
) -> Model:
    """Open a shipped model by name, or a model folder.

    `device` is `cpu`, `cuda` or `cuda:N`. `precision` is `f32`, `bf16`, `int8`, or `auto` for the
    fastest that the device has and that passed the model's parity check there. `sensitivity`
    replaces the stored threshold with the highest one that found that share of the validation
    lesions. `threads` limits the cores that the CPU's backend takes.
    """
    folder = find_model(model)
    card = read_card(folder)
    if sensitivity is not None:
        card = card.model_copy(update={"threshold": _threshold_for(card, sensitivity)})
    precision = choose_precision(card, precision, device)
    # Each backend is imported late, so that neither needs the other's library.
    if device != "cpu":
        from endolens.runtime.gpu import gpu_backend

        return Model(folder, card, precision, gpu_backend(folder, card, device, precision), device)
    from endolens.runtime.cpu import CpuBackend

    graph = checked_graph(folder, card, precision)
    return Model(folder, card, precision, CpuBackend(graph, precision, threads))


def native_precisions(device: str) -> tuple[str, ...]:
    """The floating-point precisions of a device. Refuses a device that cannot be used."""
    if device == "cpu":
        from endolens.runtime.cpu import cpu_precisions

        return cpu_precisions()
    if not re.fullmatch("cuda(:(0|[1-9][0-9]?))?", device):
        raise InputError(f"The device is cpu, cuda or cuda:N, not {device!r}.")
    require_extra("gpu", "A GPU is driven by PyTorch, so it")
    from endolens.runtime.gpu import gpu_precisions

    return gpu_precisions(device)


def has_int8() -> bool:
    """Whether this CPU has the instructions that int8 needs."""
    from endolens.runtime.cpu import sums_bytes_exactly

    return sums_bytes_exactly()


def _threshold_for(card: Card, sensitivity: float) -> float:
    if not 0 < sensitivity <= 1:
        raise InputError(f"The sensitivity must be above 0 and at most 1, not {sensitivity}.")
    enough = [at.threshold for at in card.operating_points if at.sensitivity >= sensitivity]
    if not enough:
        raise ModelError(f"{card.name} has no threshold measured at sensitivity {sensitivity}.")
    return max(enough)


def choose_precision(card: Card, wanted: str, device: str = "cpu") -> str:
    """The precision that `load` will use. It reads no weights."""
    speedups = {}
    for name in (*native_precisions(device), "int8"):
        parity = card.precisions.get(parity_key(name, device))
        if name == "f32" or (parity and parity.passed and (name != "int8" or has_int8())):
            speedups[name] = (parity and parity.speedup) or 1.0
    if wanted not in (*speedups, "auto"):
        raise ModelError(
            f"{card.name} cannot run in {wanted} on {device}: the processor lacks it, or the model "
            f"has not passed its parity check there. Choose from: auto, {', '.join(speedups)}."
        )
    return max(speedups, key=speedups.__getitem__) if wanted == "auto" else wanted
