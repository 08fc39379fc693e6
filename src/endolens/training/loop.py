"""The one training loop, for both tasks, on any number of devices."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object, send_to_device
from torch import Tensor
from torch.utils.data import DataLoader

from endolens.core.errors import EndolensError
from endolens.core.files import replacing
from endolens.core.progress import Progress
from endolens.runtime.bfloat import narrow
from endolens.runtime.graph import Graph
from endolens.scanning.executors import threads_per_job
from endolens.training.batches import Batch, Course, collate
from endolens.training.colours import recolour
from endolens.training.depthwise import speed_up_depthwise
from endolens.training.distillation import Student
from endolens.training.examples import Examples
from endolens.training.heap import reusing_memory
from endolens.training.learner import freeze, make_optimiser, scheduled_rate
from endolens.training.plan import Plan
from endolens.training.replay import Learn, Replayed
from endolens.training.tasks import Row, averaged, frame_figures, loss_function

_MOST_WORKERS = 14


def gpu_workers(ranks: int) -> int:
    """How many processes make one GPU's batches. Two cores are left to feed it."""
    cores = threads_per_job(min(ranks, torch.cuda.device_count()))
    return max(1, min(cores - 2, _MOST_WORKERS))


class Trainer:
    def __init__(
        self, plan: Plan, graph: Graph, accelerator: Accelerator, checkpoint: Path
    ) -> None:
        self.recipe = plan.recipe
        self.accelerator = accelerator
        self.checkpoint = checkpoint
        self.device = accelerator.device
        self.graph = graph.to(self.device)
        self.student = Student(graph, plan.teacher, plan.recipe.distil)
        self.student.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.frozen = freeze(graph.network, plan)
        self.loss = loss_function(plan, self.device)
        self.optimiser = make_optimiser(self.student, plan)
        self.history: list[Row] = []
        self.best: dict[str, Any] = {}
        if self.device.type == "cpu":
            speed_up_depthwise(graph)
            taught = self.student.teacher.graph.modules() if self.student.teacher else ()
            for part in (*graph.modules(), *taught):
                if hasattr(part, "fused_attn"):  # a CPU is faster at plain matrix products
                    part.fused_attn = False
        elif self.student.teacher and self._in_bf16():
            narrow(self.student.teacher.graph)
        if plan.recipe.compile:
            graph.compile(mode="reduce-overhead", dynamic=False)
        if checkpoint.exists():
            state = torch.load(checkpoint, "cpu", weights_only=True)
            graph.load_state_dict(state["weights"])
            self.student.projections.load_state_dict(state.get("projections", {}))
            self.optimiser.load_state_dict(state["optimiser"])
            self.history, self.best = state["history"], state["best"]
        self.parallel = accelerator.prepare(self.student)

    @reusing_memory()
    def fit(
        self,
        train: Examples,
        val: Examples,
        progress: Progress,
        after_epoch: Callable[[list[Row]], None],
    ) -> None:
        """Train to the end from wherever the checkpoint stopped, and keep the chosen weights."""
        ranks = self.accelerator.num_processes
        course = Course(train, self.recipe, self.accelerator.process_index, ranks)
        batches = self._load(course)
        replays = self.device.type == "cuda" and ranks == 1 and not self.recipe.compile
        learn: Learn = Replayed(self._learn, self.student) if replays else self._learn
        while not self._finished():
            started = time.perf_counter()
            loss = self._train(course, batches, learn, progress)
            row: Row = {"epoch": len(self.history) + 1, "train_loss": loss} | self._validate(val)
            self.history.append(row | {"seconds": time.perf_counter() - started})
            if self.recipe.patience and len(val) and self._since_best() == 0:
                self.best = {name: x.cpu().clone() for name, x in self.graph.state_dict().items()}
            if self.accelerator.is_main_process:
                self._save()
                after_epoch(self.history)
        if self.best:
            self.graph.load_state_dict(self.best)

    def _finished(self) -> bool:
        stalled = bool(self.best) and self._since_best() >= self.recipe.patience
        return stalled or len(self.history) >= self.recipe.all_epochs

    def _since_best(self) -> int:
        losses = [row["val_loss"] for row in self.history]
        return len(losses) - 1 - losses.index(min(losses))

    def _load(self, course: Course) -> Iterator[Batch]:
        """The batches that are still to come, on the device."""
        on_gpu, workers = self.device.type == "cuda", self.recipe.workers
        if workers is None:
            workers = gpu_workers(self.accelerator.num_processes) if on_gpu else 0
        loader = DataLoader(
            course,
            batch_size=None,
            sampler=range(len(self.history) * course.steps, len(course)),
            num_workers=workers,
            pin_memory=on_gpu,
            worker_init_fn=_one_thread,
            generator=torch.Generator(),  # or else starting would draw from the epoch's seed
        )
        return (send_to_device(batch, self.device, non_blocking=True) for batch in loader)

    def _train(
        self, course: Course, batches: Iterator[Batch], learn: Learn, progress: Progress
    ) -> float:
        epoch, steps = len(self.history), course.steps
        recipe, in_phase = self.recipe.phase(epoch)
        torch.manual_seed(hash(tuple(course.epoch(epoch).seed)))
        self.graph.train()
        for part in self.frozen:
            part.eval()
        total = torch.zeros((), device=self.device)
        name = f"Epoch {epoch + 1} of {self.recipe.all_epochs}{self._last_figures()}"
        for step, batch in enumerate(islice(batches, steps)):
            rate = scheduled_rate(recipe.optimiser, in_phase * steps + step, recipe.epochs * steps)
            for group in self.optimiser.param_groups:
                group["lr"] = group["scale"] * rate
            total += learn(batch._replace(views=recolour(batch.views, recipe.augment)), batch.views)
            self.optimiser.step()
            progress(name, epoch * steps + step + 1, len(course))
        return self._checked(self.accelerator.reduce(total, "mean").item() / steps)

    def _learn(self, batch: Batch, plain: Tensor) -> Tensor:
        self.optimiser.zero_grad()
        with self._autocast():
            output, lesson = self.parallel(batch.views, plain)
        loss: Tensor = self.loss(output, batch) + lesson
        self.accelerator.backward(loss)
        if limit := self.recipe.optimiser.clip_norm:
            self.accelerator.clip_grad_norm_(self.student.parameters(), limit)
        return loss.detach()

    @torch.no_grad()
    def _validate(self, examples: Examples) -> Row:
        """Figures over the validation rows, each counted once however many processes there are."""
        self.graph.eval()
        mine = range(self.accelerator.process_index, len(examples), self.accelerator.num_processes)
        rows: list[Row] = []
        for start in range(0, len(mine), self.recipe.batch_size):
            chosen = mine[start : start + self.recipe.batch_size]
            batch = collate([examples[n] for n in chosen], [examples.labels[n] for n in chosen])
            batch = send_to_device(batch, self.device)
            with self._autocast():
                output = self.graph.forward(batch.views)  # not compiled again for these shapes
            loss = self.loss(output, batch).item()
            rows += [row | {"val_loss": loss} for row in frame_figures(output, batch)]
        figures = averaged(gather_object(rows))
        self._checked(figures.get("val_loss", 0))
        return figures

    def _autocast(self) -> torch.autocast:
        # A cached cast would be freed while a CUDA graph still reads it.
        wanted = self._in_bf16()
        return torch.autocast(self.device.type, torch.bfloat16, wanted, cache_enabled=False)

    def _in_bf16(self) -> bool:
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self.device.type == "cuda"
            else self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        )
        return self.recipe.precision == "bf16" or (self.recipe.precision == "auto" and native)

    def _checked(self, loss: float) -> float:
        if not math.isfinite(loss):
            kept = f"{self.checkpoint} keeps the epoch before. " if self.history else ""
            raise EndolensError(
                f"The loss is not a number in epoch {len(self.history) + 1}. {kept}"
                "Lower optimiser.rate and train into a new folder."
            )
        return loss

    def _last_figures(self) -> str:
        last = self.history[-1] if self.history else {}
        shown = [name for name in ("val_dice", "val_accuracy") if name in last]
        return "".join(f", {name.replace('_', ' ')} {last[name]:.3f}" for name in shown)

    def _save(self) -> None:
        state = {
            "weights": self.graph.state_dict(),
            "projections": self.student.projections.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "history": self.history,
            "best": self.best,
        }
        with replacing(self.checkpoint) as partial:
            torch.save(state, partial)


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
