"""The papers' networks in our runtime, against the same network in eager float32 PyTorch."""

import math
import statistics
import time
from collections import deque
from itertools import cycle, islice
from pathlib import Path

import torch
from epochs import plan_for
from scan_inputs import training_frames

from endolens.core.files import file_digest, replacing
from endolens.media.images import read_image
from endolens.media.pictures import still
from endolens.runtime import card as cards
from endolens.runtime.graph import load_graph, named_outputs, save_weights
from endolens.runtime.model import load, native_precisions, preprocess
from endolens.scanning.executors import threads_per_job
from endolens.training.learner import starting_graph


def untrained(name: str, table: str, settings) -> Path:
    """The recipe's network with random weights, which take as long as any others."""
    plan = plan_for(name, table, settings)
    folder = settings.work / f"untrained-{name}-{plan.recipe.size}"
    if not (folder / cards.CARD).exists():
        save_weights(starting_graph(plan).network, folder)
        fingerprint = file_digest(folder / cards.WEIGHTS)
        cards.write_card(folder, plan.card.model_copy(update={"fingerprint": fingerprint}))
    if settings.device == "cpu" and not (folder / cards.GRAPH).exists():
        from endolens.training.export import write_graph

        with replacing(folder / cards.GRAPH) as draft:
            write_graph(load_graph(folder, cards.read_card(folder)), plan.recipe.size, draft)
    return folder


def our_backend(folder: Path, card: cards.Card, settings):
    """And its precision: `scan`'s, or the device's fastest if the model has had no check there."""
    device, native = settings.device, native_precisions(settings.device)
    if any(cards.parity_key(name, device) in card.precisions for name in native):
        model = load(folder, device=device, precision=settings.precision)
        return model._backend, model.precision
    precision = native[0] if settings.precision == "auto" else settings.precision
    if device == "cpu":
        from endolens.runtime.cpu import CpuBackend

        backend = CpuBackend(folder / cards.GRAPH, precision, None)
    else:
        from endolens.runtime.gpu import gpu_backend

        backend = gpu_backend(folder, card, device, precision)
    return backend, f"{precision} (parity not checked)"


def median_seconds(run, views, seconds: float) -> float:
    """From an array to the outputs as arrays, one frame at a time."""
    for view in views[:2]:
        run(view)
    times = []
    while sum(times) < seconds:
        start = time.perf_counter()
        run(views[len(times) % len(views)])
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def streaming_rate(backend, views, seconds: float) -> float:
    """Frames a second, over a stream that is lengthened until it takes that long."""
    count = 8
    while True:
        start = time.perf_counter()
        deque(backend.run_many(islice(cycle(views), count)), maxlen=0)
        if (taken := time.perf_counter() - start) >= seconds * 0.75:
            return count / taken
        count = math.ceil(count * seconds / taken)


def measure(name: str, table: str, model: str | None, settings) -> tuple[str, float, float, float]:
    """Our precision, frames a second and seconds at batch 1, and the eager loop's seconds."""
    torch.set_num_threads(threads_per_job(1))
    folder = cards.find_model(model) if model else untrained(name, table, settings)
    card, seconds = cards.read_card(folder), settings.sizes.network_s
    paths = training_frames(settings.data, table, normal=False)[:32]
    views = [preprocess(still(read_image(path)), card.preprocessing.size) for path in paths]

    backend, precision = our_backend(folder, card, settings)
    # A GPU captures a graph for each of the two batches that it has in flight.
    list(backend.run_many(views[:8] if settings.device == "cpu" else views * 3))
    rate = streaming_rate(backend, views, seconds)
    latency = median_seconds(backend.run, views, seconds / 2)

    graph = load_graph(folder, card).to(settings.device)

    @torch.no_grad()
    def eager(view):
        output = graph(torch.from_numpy(view)[None].to(settings.device))
        return [tensor.cpu().numpy() for tensor in named_outputs(output).values()]

    # Either memory layout can be the faster one, and the baseline gets the better.
    interleaved = median_seconds(eager, views, seconds / 2)
    graph.network.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    return precision, rate, latency, min(interleaved, median_seconds(eager, views, seconds / 2))
