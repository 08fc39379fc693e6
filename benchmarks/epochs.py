"""Our training loop against a plain float32 PyTorch loop.

Both sides have the same network, frozen layers, batches, augmentation and loss, at the recipe's
full size, and read frames that were resized beforehand. Each is timed within its first epoch,
after some steps of warm-up, so neither validates or saves.
"""

import time
from contextlib import suppress

import scan_inputs
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from endolens.core.progress import silent
from endolens.datasets.load import load_dataset
from endolens.scanning.executors import threads_per_job
from endolens.training.batches import Batch, Epoch, stored_size
from endolens.training.colours import recolour
from endolens.training.examples import Examples, write_examples
from endolens.training.learner import freeze, starting_graph
from endolens.training.loop import Trainer, gpu_workers
from endolens.training.plan import make_plan
from endolens.training.recipe import load_recipe
from endolens.training.tasks import loss_function

FRAMES = 64
REPEATS = 2000  # no device ends such an epoch in the time given


class Repeated(Examples):
    def __getitem__(self, row: int):
        return super().__getitem__(row % FRAMES)


class TimeIsUp(Exception):
    pass


class Clock:
    """Hears of each step, and ends the loop once it has timed enough of them."""

    def __init__(self, seconds: float, device: torch.device) -> None:
        self.seconds, self.on_gpu = seconds, device.type == "cuda"
        self.warm_up = 20 if self.on_gpu else 2

    def __call__(self, name: str, step: int, steps: int | None) -> None:
        if step == self.warm_up:
            self.start = self._now()
        elif step > self.warm_up and time.perf_counter() - self.start >= self.seconds:
            self.steps_per_s = (step - self.warm_up) / (self._now() - self.start)
            raise TimeIsUp

    def _now(self) -> float:
        if self.on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()


def plan_for(name: str, table: str, settings):
    changes = {"network.weights": False, "start_size": None} | settings.sizes.recipe
    rows = scan_inputs.manifest(settings.data, settings.scratch, table, train=FRAMES, val=2)
    samples = load_dataset(rows).samples
    return make_plan(load_recipe(name, changes), samples, None, None, silent, checked=True)


def plain_loop(plan, examples: Examples, device: torch.device, clock: Clock) -> None:
    recipe, graph = plan.recipe, starting_graph(plan).to(device).train()
    # Planes, as torchvision's transforms give them.
    graph.network.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    for part in freeze(graph.network, plan):
        part.eval()
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[recipe.optimiser.kind]
    optimiser = kind(graph.parameters(), recipe.optimiser.rate * recipe.optimiser.encoder_scale)
    loss_of, on_gpu = loss_function(plan, device), device.type == "cuda"
    workers = gpu_workers(1) if on_gpu else 0
    loader = DataLoader(Epoch(examples, recipe, 0), None, num_workers=workers, pin_memory=on_gpu)
    for step, tensors in enumerate(loader, 1):
        batch = Batch(*(tensor.to(device) for tensor in tensors))
        batch = batch._replace(views=recolour(batch.views, recipe.augment))
        optimiser.zero_grad()
        loss_of(graph(batch.views), batch).backward()
        if recipe.optimiser.clip_norm:
            torch.nn.utils.clip_grad_norm_(graph.parameters(), recipe.optimiser.clip_norm)
        optimiser.step()
        clock("", step, None)


def training_rate(name: str, table: str, settings, *, plain: bool = False) -> float:
    """Frames a second."""
    torch.set_num_threads(threads_per_job(1))
    plan, store = plan_for(name, table, settings), settings.scratch / f"{name}.npy"
    write_examples(store, plan.train, plan.recipe.task, stored_size(plan.recipe), silent)
    examples = Repeated(store, plan.train * REPEATS, plan.card)
    device = torch.device(settings.device)
    clock = Clock(settings.sizes.training_s, device)
    with suppress(TimeIsUp):
        if plain:
            plain_loop(plan, examples, device, clock)
        else:
            accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision="no")
            trainer = Trainer(plan, starting_graph(plan), accelerator, settings.scratch / "unused")
            trainer.fit(examples, examples, clock, print)
    return clock.steps_per_s * plan.recipe.batch_size
