"""A training step on a GPU, which Python could not launch as fast as the GPU computes it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from endolens.runtime.capture import captured
from endolens.training.batches import Batch

Learn = Callable[[Batch, Tensor], Tensor]
"""From a batch and its views before recolouring to its loss. It leaves new gradients behind."""


class Replayed:
    """`learn` as a CUDA graph, which is captured anew when the pictures change their size."""

    def __init__(self, learn: Learn, network: nn.Module) -> None:
        self._learn, self._network = learn, network
        self._inputs: list[Tensor] = []

    def __call__(self, batch: Batch, plain: Tensor) -> Tensor:
        tensors = [*batch, plain]
        if [(x.shape, x.dtype) for x in tensors] != [(x.shape, x.dtype) for x in self._inputs]:
            self._capture(tensors)
        for held, tensor in zip(self._inputs, tensors, strict=True):
            held.copy_(tensor)
        return self._replay()

    def _capture(self, tensors: list[Tensor]) -> None:
        self._inputs = *batch, plain = [x.clone() for x in tensors]
        statistics = [(x, x.clone()) for x in self._network.buffers()]
        stream = torch.cuda.Stream(plain.device)
        self._replay = captured(lambda: self._learn(Batch(*batch), plain), stream)
        for buffer, before in statistics:  # the trial runs are not to count in batch norm
            buffer.copy_(before)
