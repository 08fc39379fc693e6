"""A model as PyTorch runs it: what is exported, and what the export is checked against."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from pydantic import TypeAdapter
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from endolens.core.files import replacing
from endolens.core.frames import Pixels
from endolens.networks.outputs import Classification, Segmentation
from endolens.networks.registry import NetworkConfig, build_network
from endolens.runtime.bfloat import fold_norms, narrow
from endolens.runtime.card import WEIGHTS, Card, Preprocessing, checked_weights, read_card
from endolens.runtime.decode import Outputs
from endolens.runtime.lanes import Lane


class Graph(nn.Module):
    """A network that takes RGB bytes of shape (N, H, W, 3)."""

    mean: Tensor
    scale: Tensor

    def __init__(self, network: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network = network
        mean, std = 255 * torch.tensor([preprocessing.mean, preprocessing.std])
        self.register_buffer("mean", mean.clone(), persistent=False)
        self.register_buffer("scale", 1 / std, persistent=False)

    def forward(self, image: Tensor) -> Segmentation | Classification:
        # Whole rows vectorise, and a permute that comes last costs OpenVINO no copy.
        width = image.shape[2]
        rows = (image.flatten(2).float() - self.mean.repeat(width)) * self.scale.repeat(width)
        planes = rows.view(image.shape).permute(0, 3, 1, 2)
        output: Segmentation | Classification = self.network(planes)
        return output


def named_outputs(output: Segmentation | Classification) -> dict[str, Tensor]:
    """The outputs that a prediction is made from."""
    return output._asdict() if isinstance(output, Classification) else {"logits": output.logits}


def save_weights(network: nn.Module, folder: Path) -> None:
    """Store the weights as float16, but for the rare tensor that is too large for it."""

    def stored(tensor: Tensor) -> Tensor:
        fits = tensor.is_floating_point() and bool(tensor.half().isfinite().all())
        return (tensor.half() if fits else tensor).cpu().contiguous()

    with replacing(folder / WEIGHTS) as draft:
        save_file({name: stored(each) for name, each in network.state_dict().items()}, draft)
        draft.chmod(folder.stat().st_mode & 0o666)  # safetensors makes it private to its writer


def load_weights(folder: Path) -> dict[str, Tensor]:
    return load_file(checked_weights(folder, read_card(folder)))


def load_graph(folder: Path, card: Card) -> Graph:
    config: NetworkConfig = TypeAdapter(NetworkConfig).validate_python(card.recipe["network"])
    network = build_network(config, len(card.classes), pretrained=False)
    network.load_state_dict(load_file(checked_weights(folder, card)))
    return Graph(network, card.preprocessing).eval()


class TorchBackend:
    """Runs a graph in batches, on the device that holds it. For `bf16` it converts the graph."""

    def __init__(self, graph: Graph, batch_size: int = 8, precision: str = "f32") -> None:
        self._batch_size = batch_size
        self._device = graph.mean.device
        self._forward = partial(_forward, graph, precision == "bf16")
        self._idle: defaultdict[tuple[int, ...], list[Lane]] = defaultdict(list)
        if precision == "bf16":
            fold_norms(graph)
            narrow(graph)

    def run(self, view: Pixels) -> Outputs:
        """One frame, as soon as possible. Several threads may call this at once."""
        return self._finish(*self._start([view], 1))[0]

    def run_many(self, views: Iterable[Pixels]) -> Iterator[Outputs]:
        """Many frames, in order. A GPU works on one batch while `views` makes the next.

        The last batch is padded, so a frame meets the same kernels wherever it comes.
        """
        views, running = iter(views), None
        while batch := list(islice(views, self._batch_size)):
            earlier, running = running, self._start(batch, self._batch_size)
            if earlier:
                yield from self._finish(*earlier)
        if running:
            yield from self._finish(*running)

    def _start(self, views: list[Pixels], rows: int) -> tuple[Lane, list[Lane]]:
        shape = (rows, *views[0].shape)
        home = self._idle[shape]
        try:
            lane = home.pop()
        except IndexError:
            lane = Lane(self._forward, shape, self._device)
        lane.start(views)
        return lane, home

    def _finish(self, lane: Lane, home: list[Lane]) -> list[Outputs]:
        outputs = lane.finish()
        home.append(lane)
        return outputs


@torch.no_grad()
def _forward(graph: Graph, bf16: bool, image: Tensor) -> dict[str, Tensor]:
    # A cached cast would be freed while a CUDA graph still reads it.
    with torch.autocast(image.device.type, torch.bfloat16, bf16, cache_enabled=False):
        outputs = named_outputs(graph(image))
    return {name: x.float().contiguous() for name, x in outputs.items()}
