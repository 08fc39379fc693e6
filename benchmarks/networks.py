"""Time a model folder in our runtime against the same network in eager float32 PyTorch.

python benchmarks/networks.py MODEL MANIFEST [--split val] [--frames 400]
"""

import argparse
import time

import numpy as np

import endolens
from endolens.datasets.load import load_dataset
from endolens.datasets.samples import load_image
from endolens.media.pictures import still
from endolens.runtime.graph import TorchBackend, load_graph
from endolens.runtime.model import Model


def run(model, frames):
    """Frames a second, and the decisions."""
    list(model.stream(frames[:8]))
    start = time.perf_counter()
    decisions = [said.flagged and said.best.label for _, said in model.stream(frames)]
    return len(frames) / (time.perf_counter() - start), decisions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("manifest")
    parser.add_argument("--split", default="val")
    parser.add_argument("--frames", type=int, default=400)
    settings = parser.parse_args()
    samples = [s for s in load_dataset(settings.manifest).samples if s.split == settings.split]
    frames = [still(load_image(sample)) for sample in samples[: settings.frames]]

    ours = endolens.load(settings.model)
    graph = load_graph(ours.folder, ours.card)
    reference = Model(ours.folder, ours.card, "f32", TorchBackend(graph, batch_size=1))
    eager, expected = run(reference, frames)
    # Either memory layout can be the faster one, and the baseline gets the better.
    graph.network.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    eager = max(eager, run(reference, frames)[0])
    print(f"{len(frames)} frames. Eager float32, batch 1: {eager:.1f} a second")
    for precision in dict.fromkeys(["f32", ours.precision]):
        rate, decisions = run(endolens.load(settings.model, precision=precision), frames)
        same = np.mean([a == b for a, b in zip(decisions, expected, strict=True)])
        print(f"{precision}: {rate:.1f} a second, {rate / eager:.1f}x, same decision on {same:.1%}")


if __name__ == "__main__":
    main()
