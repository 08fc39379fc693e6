"""Running a model's graph on the CPU, with OpenVINO."""

import math
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from openvino import opset13 as ops

from endolens.core.errors import ModelError
from endolens.core.frames import Pixels
from endolens.runtime.decode import Outputs

_READING_S = 0.01  # a group of frames stops growing after this long


@cache
def _core() -> Any:
    return openvino.Core()


def cpu_precisions() -> tuple[str, ...]:
    """The floating-point precisions that this CPU computes natively, fastest first."""
    native = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return ("bf16", "f32") if "BF16" in native else ("f32",)


@cache
def sums_bytes_exactly() -> bool:
    """Whether the CPU has VNNI or AMX. OpenVINO lists int8 for older ones too, whose sums overflow.

    No portable call names these instructions, so this runs a convolution that would overflow.
    """
    if not _core().get_property("CPU", "DEVICE_ARCHITECTURE").startswith("intel64"):
        return False
    image = ops.parameter([1, 16, 4, 4], np.float32)
    low, high = np.float32(0), np.float32(255)
    weights = ops.convert(np.full((16, 16, 1, 1), 127, np.int8), np.float32)
    sums = ops.convolution(
        ops.fake_quantize(image, low, high, low, high, 256),
        ops.multiply(weights, np.float32(2)),
        *([1, 1], [0, 0], [0, 0], [1, 1]),
    )
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = _core().compile_model(openvino.Model([sums], [image]), "CPU", settings)
    return bool((compiled(np.full((1, 16, 4, 4), high))[0] == 16 * 255 * 127 * 2).all())


def _groups(views: Iterator[Pixels], streams: int) -> Iterator[list[Pixels]]:
    """Enough frames to keep every core busy, and more of those that are quick to read.

    The network empties a core's caches, so Python's share of a frame costs far less in a run of
    frames than between two of them. Large frames come slowly, so few of those are held.
    """
    while True:
        until = time.monotonic() + _READING_S
        group = list(islice(views, math.ceil(1.5 * streams)))
        while len(group) < 8 * streams and time.monotonic() < until:
            if (view := next(views, None)) is None:
                break
            group.append(view)
        if not group:
            return
        yield group


class CpuBackend:
    def __init__(self, graph: Path, precision: str, threads: int | None) -> None:
        try:
            self._graph = _core().read_model(graph)
        except RuntimeError as error:
            raise ModelError(
                f"{graph} or its weights are missing or damaged. Copy the model folder again, "
                "or make the graph with `endolens export`."
            ) from error
        # An int8 graph says which layers are in int8. The rest compute alike on every CPU.
        self._precision = "f32" if precision == "int8" else precision
        self._threads = threads or 0
        self._names = [output.any_name for output in self._graph.outputs]

    def run(self, view: Pixels) -> Outputs:
        """One frame, as soon as possible. Several threads may call this at once."""
        request = self._for_latency.create_infer_request()
        request.infer(view[None])
        return self._collect(request)

    def run_many(self, views: Iterable[Pixels]) -> Iterator[Outputs]:
        """Many frames, in order. The cores work on earlier frames while `views` makes the next."""
        views = iter(views)
        with ThreadPoolExecutor(1) as pool:  # the graph compiles while the input is opened
            compiling = pool.submit(lambda: self._for_throughput)
            first = list(islice(views, 1))
        compiled = compiling.result()
        streams = compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        idle: list[Any] = []
        running: list[Any] = []
        try:
            # One group runs while the one before it is used and the one after it is made.
            for group in chain(_groups(chain(first, views), streams), [[]]):
                earlier = running.copy()
                for view in group:
                    request = idle.pop() if idle else compiled.create_infer_request()
                    request.get_input_tensor().data[0] = view
                    request.start_async()
                    running.append(request)
                outputs = list(map(self._collect, reversed(earlier)))  # so this thread wakes once
                idle += earlier
                del running[: len(earlier)]
                yield from reversed(outputs)
        finally:
            for request in running:
                request.wait()

    def _collect(self, request: Any) -> Outputs:
        request.wait()
        return {name: request.get_tensor(name).data[0].copy() for name in self._names}

    @cached_property
    def _for_latency(self) -> Any:
        return self._compile("LATENCY")

    @cached_property
    def _for_throughput(self) -> Any:
        return self._compile("THROUGHPUT")

    def _compile(self, goal: str) -> Any:
        settings = {
            "PERFORMANCE_HINT": goal,
            "INFERENCE_PRECISION_HINT": self._precision,
            "INFERENCE_NUM_THREADS": self._threads,
            "ENABLE_CPU_PINNING": False,  # the decoder's threads share these cores
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,  # or some layers would run in int8, unchecked
        }
        compiled = _core().compile_model(self._graph, "CPU", settings)
        chosen = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        if chosen != self._precision:
            raise ModelError(f"OpenVINO chose {chosen} where {self._precision} was asked for.")
        return compiled
