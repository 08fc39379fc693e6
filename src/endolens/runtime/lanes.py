"""One batch on its way through PyTorch. On a GPU, with pinned memory and a CUDA graph."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from endolens.core.frames import Pixels
from endolens.runtime.capture import captured
from endolens.runtime.decode import Outputs

Forward = Callable[[Tensor], dict[str, Tensor]]

# The TF32 switches are the whole process's, which also can capture only one graph at a time.
_STARTING = threading.Lock()


class Lane:
    """Buffers of one shape, and a stream of their own, so one lane copies as another computes.

    A short batch is padded by the rows that the buffer already holds.
    """

    def __init__(self, forward: Forward, shape: tuple[int, ...], device: torch.device) -> None:
        self._gpu = device.type == "cuda"
        self._host = torch.zeros(shape, dtype=torch.uint8, pin_memory=self._gpu)
        self._image = torch.zeros_like(self._host, device=device)
        self._forward: Callable[[], dict[str, Tensor]] = partial(forward, self._image)
        self._stream = torch.cuda.Stream(device) if self._gpu else None
        if self._gpu:
            with _STARTING, _true_float32(), torch.cuda.device(device):
                self._forward = captured(self._forward, self._stream)

    def start(self, views: Sequence[Pixels]) -> None:
        """On a GPU, this returns while the work goes on."""
        self._count = len(views)
        np.stack(views, out=self._host.numpy()[: self._count])
        stream = torch.cuda.stream(self._stream) if self._gpu else nullcontext()
        with _STARTING, _true_float32(), stream:
            self._image.copy_(self._host, non_blocking=self._gpu)
            outputs = self._forward()
            self._outputs = {n: x.to("cpu", non_blocking=self._gpu) for n, x in outputs.items()}

    def finish(self) -> list[Outputs]:
        """Wait for the outputs, as copies that hold on to no pinned memory."""
        if self._stream is not None:
            self._stream.synchronize()
        arrays = {name: x.numpy() for name, x in self._outputs.items()}
        return [{name: x[row].copy() for name, x in arrays.items()} for row in range(self._count)]


@contextmanager
def _true_float32() -> Iterator[None]:
    """By default a GPU's convolutions keep only 10 bits of each float32 (TF32)."""
    switches: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        yield
    finally:
        for switch, value in zip(switches, before, strict=True):
            switch.fp32_precision = value
