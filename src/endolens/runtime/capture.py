"""CUDA graphs: the hundreds of kernels of a network as one launch."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

Result = TypeVar("Result")

_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def captured(work: Callable[[], Result], stream: Any) -> Callable[[], Result]:
    """`work` as one launch, unless it needs the host on its way. It is run a few times first.

    Each launch reads the very tensors that `work` read, and overwrites the last one's result.
    """
    torch.cuda.synchronize()  # those tensors were written on another stream
    with torch.cuda.stream(stream):
        for _ in range(2):  # the libraries choose kernels and make workspaces on first use
            work()
        unfit = needs_host(work, stream.device)
    stream.synchronize()
    if unfit:
        return work
    graph = torch.cuda.CUDAGraph()
    # Captured on its own stream, a graph shares no cuBLAS workspace with another.
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        result = work()

    def replay() -> Result:
        graph.replay()
        return result

    return replay


def needs_host(work: Callable[[], object], device: torch.device) -> bool:
    """Whether `work` reads a tensor's values or moves one between devices, as no graph can."""
    found = False

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            nonlocal found
            result = op(*args, **kwargs or {})
            if op is torch.ops.aten.index.Tensor:  # tagged for its masks, yet safe with integers
                found |= any(at is not None and at.dtype == torch.bool for at in args[1])
            elif op is torch.ops.aten.lift_fresh.default:  # a tensor made of Python's numbers
                found |= result.device == device
            else:
                found |= not _READS_VALUES.isdisjoint(op.tags)
            tensors = (x for x in (*args, result) if isinstance(x, Tensor) and x.dim())
            found |= any(x.device != device for x in tensors)
            return result

    with Watch():  # type: ignore[no-untyped-call]
        work()
    return found
