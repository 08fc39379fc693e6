"""A model as PyTorch runs it: what is exported, and what the export is checked against."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from pydantic import TypeAdapter
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from endolens.core.files import replacing
from endolens.core.frames import Pixels
from endolens.networks.outputs import Classification, Segmentation
from endolens.networks.registry import NetworkConfig, build_network
from endolens.runtime.card import WEIGHTS, Card, Preprocessing, checked_weights
from endolens.runtime.decode import Outputs


class Graph(nn.Module):
    """A network that takes RGB bytes of shape (N, H, W, 3)."""

    mean: Tensor
    scale: Tensor

    def __init__(self, network: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network = network
        mean, std = 255 * torch.tensor([preprocessing.mean, preprocessing.std]).view(2, 1, 3, 1, 1)
        self.register_buffer("mean", mean.clone(), persistent=False)
        self.register_buffer("scale", 1 / std, persistent=False)

    def forward(self, image: Tensor) -> Segmentation | Classification:
        planes = image.permute(0, 3, 1, 2).float()
        output: Segmentation | Classification = self.network((planes - self.mean) * self.scale)
        return output


def named_outputs(output: Segmentation | Classification) -> dict[str, Tensor]:
    """The outputs that a prediction is made from."""
    return output._asdict() if isinstance(output, Classification) else {"logits": output.logits}


def save_weights(network: nn.Module, folder: Path) -> None:
    """Store the weights as float16, but for the rare tensor that is too large for it."""

    def stored(tensor: Tensor) -> Tensor:
        fits = tensor.is_floating_point() and bool(tensor.half().isfinite().all())
        return (tensor.half() if fits else tensor).cpu().contiguous()

    with replacing(folder / WEIGHTS) as partial:
        save_file({name: stored(each) for name, each in network.state_dict().items()}, partial)
        partial.chmod(folder.stat().st_mode & 0o666)  # safetensors makes it private to its writer


def load_weights(folder: Path) -> dict[str, Tensor]:
    return load_file(checked_weights(folder))


def load_graph(folder: Path, card: Card) -> Graph:
    config: NetworkConfig = TypeAdapter(NetworkConfig).validate_python(card.recipe["network"])
    network = build_network(config, len(card.classes), pretrained=False)
    network.load_state_dict(load_weights(folder))
    return Graph(network, card.preprocessing).eval()


class TorchBackend:
    """Runs a graph in batches, in float32, on the device that holds it."""

    def __init__(self, graph: Graph, batch_size: int = 8) -> None:
        self._graph = graph
        self._batch_size = batch_size

    def run(self, view: Pixels) -> Outputs:
        return next(self.run_many([view]))

    def run_many(self, views: Iterable[Pixels]) -> Iterator[Outputs]:
        views = iter(views)
        while batch := list(islice(views, self._batch_size)):
            with torch.no_grad():
                output = self._graph(torch.from_numpy(np.stack(batch)).to(self._graph.mean.device))
            arrays = {name: x.float().cpu().numpy() for name, x in named_outputs(output).items()}
            for row in range(len(batch)):
                yield {name: array[row] for name, array in arrays.items()}
