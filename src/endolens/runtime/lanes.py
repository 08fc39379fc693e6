"""One batch on its way through PyTorch. On a GPU, with pinned memory and a CUDA graph."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from endolens.core.frames import Pixels
from endolens.runtime.decode import Outputs

Forward = Callable[[Tensor], dict[str, Tensor]]

# The TF32 switches are the whole process's, which also can capture only one graph at a time.
_STARTING = threading.Lock()
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Lane:
    """Buffers of one shape, and a stream of their own, so one lane copies as another computes.

    A short batch is padded by the rows that the buffer already holds.
    """

    def __init__(self, forward: Forward, shape: tuple[int, ...], device: torch.device) -> None:
        self._gpu = device.type == "cuda"
        self._host = torch.zeros(shape, dtype=torch.uint8, pin_memory=self._gpu)
        self._image = torch.empty_like(self._host, device=device)
        self._forward = forward
        self._stream = torch.cuda.Stream(device) if self._gpu else None
        if self._gpu:
            with _STARTING, _true_float32(), torch.cuda.device(device):
                self._forward = _captured(forward, self._image.zero_(), self._stream)

    def start(self, views: Sequence[Pixels]) -> None:
        """On a GPU, this returns while the work goes on."""
        self._count = len(views)
        np.stack(views, out=self._host.numpy()[: self._count])
        stream = torch.cuda.stream(self._stream) if self._gpu else nullcontext()
        with _STARTING, _true_float32(), stream:
            outputs = self._forward(self._image.copy_(self._host, non_blocking=self._gpu))
            self._outputs = {n: x.to("cpu", non_blocking=self._gpu) for n, x in outputs.items()}

    def finish(self) -> list[Outputs]:
        """Wait for the outputs, as copies that hold on to no pinned memory."""
        if self._stream is not None:
            self._stream.synchronize()
        arrays = {name: x.numpy() for name, x in self._outputs.items()}
        return [{name: x[row].copy() for name, x in arrays.items()} for row in range(self._count)]


def _captured(forward: Forward, image: Tensor, stream: Any) -> Forward:
    """`forward` of this very tensor as one launch, unless it needs the host on its way."""
    torch.cuda.synchronize()  # the weights and `image` were written on another stream
    with torch.cuda.stream(stream):
        for _ in range(3):  # the libraries choose kernels and make workspaces on first use
            forward(image)
        if needs_host(forward, image):
            return forward
    graph = torch.cuda.CUDAGraph()
    # Captured on its own stream, a graph shares no cuBLAS workspace with another lane's.
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        outputs = forward(image)

    def replay(_: Tensor) -> dict[str, Tensor]:
        graph.replay()
        return outputs

    return replay


def needs_host(forward: Forward, image: Tensor) -> bool:
    """Whether `forward` reads a tensor's values or moves one between devices, as no graph can."""
    found = False

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            nonlocal found
            result = op(*args, **kwargs or {})
            if op is torch.ops.aten.index.Tensor:  # tagged for its masks, yet safe with integers
                found |= any(at is not None and at.dtype == torch.bool for at in args[1])
            else:
                found |= not _READS_VALUES.isdisjoint(op.tags)
            tensors = (x for x in (*args, result) if isinstance(x, Tensor) and x.dim())
            found |= any(x.device != image.device for x in tensors)
            return result

    with Watch():  # type: ignore[no-untyped-call]
        forward(image)
    return found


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
