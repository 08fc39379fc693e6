"""One run of a study: train a model with one seed, score it, and measure what it costs."""

import hashlib
import json
import platform
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import torch
from accelerate import PartialState
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from endolens.core.errors import InputError
from endolens.core.progress import Progress, silent
from endolens.core.records import Record, read_record, write_record
from endolens.evaluation.evaluate import evaluate_model
from endolens.evaluation.results import Metrics
from endolens.evaluation.rows import Protocol
from endolens.reports.evaluation import write_evaluation
from endolens.runtime.card import read_card
from endolens.runtime.graph import Graph, TorchBackend, load_graph
from endolens.runtime.model import Model
from endolens.studies.definition import slug
from endolens.studies.keys import keyed_settings
from endolens.studies.protocols import Data
from endolens.training.recipe import Recipe
from endolens.training.run import train_model

_RESULT = "result.json"


class Result(Record):
    """The content of `result.json`, which marks a run as finished."""

    format: int = 1
    key: str
    model: str
    seed: int
    start: str  # where the weights came from
    size: int
    parameters: int
    flops: int
    latency_ms: float
    hardware: str
    history: list[dict[str, float]]  # empty for a model that was scored as it is
    metrics: Metrics


@dataclass(frozen=True)
class Job:
    out: Path
    data: Data
    model: str
    seed: int
    recipe: Recipe | None
    parent: Path | None
    protocol: Protocol | None
    allow_leaks: str | None
    threads: int | None

    @property
    def name(self) -> str:
        return f"{self.model}, seed {self.seed}"

    @property
    def folder(self) -> Path:
        return self.out / self.data.name / slug(self.model) / f"seed-{self.seed}"

    @property
    def frames(self) -> Path:
        """Where the data set's runs share its resized frames."""
        return self.out / self.data.name / f".frames-{self.data.key[:16]}"

    @property
    def key(self) -> str:
        """A digest of all that the result depends on."""
        recipe = self.recipe and keyed_settings(self.recipe)
        parent = self.parent and read_card(self.parent).fingerprint
        facts = [self.model, recipe, parent, self.data.key, self.protocol, self.allow_leaks]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def finished(job: Job) -> Result | None:
    """The job's stored result. One that other settings gave is an error, never mixed in."""
    path = job.folder / _RESULT
    if not path.exists():
        return None
    result = read_record(path, Result, "Delete its folder to repeat that run.")
    if result.key != job.key:
        raise InputError(
            f"{job.folder} holds a run with other settings or other data. "
            "Choose another folder, or repeat that study's command to resume it."
        )
    return result


def run_job(job: Job, progress: Progress = silent) -> Result:
    if job.threads:
        torch.set_num_threads(job.threads)

    def named(step: str, done: int, total: int | None) -> None:
        progress(f"{job.name}: {step}", done, total)

    folder, history = job.parent, []
    if job.recipe:
        run = train_model(
            job.recipe,
            job.data.samples,
            job.folder,
            start_from=job.parent,
            allow_leaks=job.allow_leaks,
            checked=True,
            frames=job.frames,
            export=False,
            progress=named,
        )
        folder, history = run.model, run.history
    assert folder is not None
    card, device = read_card(folder), PartialState().device
    graph = load_graph(folder, card).requires_grad_(False).to(device)
    backend = TorchBackend(graph)
    scored = [sample for sample in job.data.samples if sample.split == "test"]
    evaluation = evaluate_model(
        Model(folder, card, "f32", backend), scored, protocol=job.protocol, progress=named
    )
    write_evaluation(evaluation, job.folder / "evaluation")
    size = card.preprocessing.size
    result = Result(
        key=job.key,
        model=job.model,
        seed=job.seed,
        start=card.initialised_from if job.recipe else f"{card.name}, not trained further",
        size=size,
        parameters=card.parameters,
        flops=count_flops(graph, size),
        latency_ms=_latency_ms(backend, size),
        hardware=_hardware(device),
        history=history,
        metrics=evaluation.metrics,
    )
    write_record(job.folder / _RESULT, result)
    (job.folder / "checkpoint.pt").unlink(missing_ok=True)  # six times the model's size
    return result


def count_flops(graph: Graph, size: int) -> int:
    """In the convolutions and matrix products of one image. A multiply-add counts as two."""
    image = torch.zeros(1, size, size, 3, dtype=torch.uint8, device=graph.mean.device)
    # The counter does not see inside the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        graph(image)
    return int(counter.get_total_flops())


def _latency_ms(backend: TorchBackend, size: int) -> float:
    view, seconds = np.zeros((size, size, 3), np.uint8), []
    for _ in range(21):
        started = time.perf_counter()
        backend.run(view)
        seconds.append(time.perf_counter() - started)
    return 1000 * median(seconds)


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} {device.type.upper()}, threads: {torch.get_num_threads()}"
