"""Finding an NVIDIA GPU, and putting a model on it."""

from pathlib import Path

import torch

from endolens.core.errors import InputError
from endolens.runtime.card import Card
from endolens.runtime.graph import TorchBackend, load_graph

_BATCH_SIZE = 32


def gpu_precisions(device: str) -> tuple[str, ...]:
    """What `cuda` or `cuda:N` computes natively. Refuses a GPU that is not there."""
    if not torch.backends.cuda.is_built():
        raise InputError(
            f"PyTorch {torch.__version__} was built without CUDA. "
            "Install a CUDA build of it, or use --device cpu."
        )
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count:
        raise InputError(
            "PyTorch finds no NVIDIA GPU. Check the driver with nvidia-smi, or use --device cpu."
        )
    if int(device.partition(":")[2] or 0) >= count:
        known = ", ".join(f"cuda:{index}" for index in range(count))
        raise InputError(f"There is no {device}. Choose from: cpu, {known}.")
    return ("bf16", "f32") if torch.cuda.get_device_capability(device) >= (8, 0) else ("f32",)


def gpu_backend(folder: Path, card: Card, device: str, precision: str) -> TorchBackend:
    graph = load_graph(folder, card).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return TorchBackend(graph, _BATCH_SIZE, precision)
