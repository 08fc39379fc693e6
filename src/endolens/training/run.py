"""A training run and its folder, from samples to a finished model."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from accelerate import Accelerator

from endolens.core.errors import InputError
from endolens.core.files import write_text
from endolens.core.locks import claim
from endolens.core.progress import Progress, silent
from endolens.core.tables import write_csv
from endolens.datasets.samples import Sample
from endolens.runtime.card import CARD, find_model
from endolens.runtime.gpu import gpu_precisions
from endolens.training.batches import stored_size
from endolens.training.examples import Examples, write_examples
from endolens.training.learner import starting_graph
from endolens.training.loop import Trainer
from endolens.training.plan import Plan, make_plan
from endolens.training.recipe import UNLEARNED, Recipe
from endolens.training.tasks import Row
from endolens.training.weak_labels import outlined

_CHECKPOINT = "checkpoint.pt"
_FOOTAGE = ".footage"


@dataclass(frozen=True)
class Run:
    folder: Path
    history: list[Row]  # a row for each epoch: its losses, validation figures and seconds

    @property
    def model(self) -> Path:
        return self.folder / "model"


def train_model(
    recipe: Recipe,
    samples: Sequence[Sample],
    out: Path,
    *,
    start_from: str | Path | None = None,
    teacher: str | Path | None = None,
    footage: Sequence[Path] = (),
    device: str = "auto",
    allow_leaks: str | None = None,
    checked: bool = False,
    frames: Path | None = None,
    export: bool = True,
    progress: Progress = silent,
    after_epoch: Callable[[Run], None] = lambda run: None,
) -> Run:
    """Train into `out`, or go on where the same run stopped. Test rows are never used.

    Without `export`, or without OpenVINO, the model folder gets its weights and card but no graph.
    Many runs on the same split can share the caller's leak check (`checked`), and a folder of
    resized `frames`, which the caller removes.
    """
    accelerator = _accelerator(device)
    progress = progress if accelerator.is_main_process else silent
    parent = find_model(start_from) if start_from else None
    taught = find_model(teacher) if teacher else None
    if footage:
        if not taught:
            raise InputError("Raw footage has no labels, so it needs a --teacher.")
        from endolens.training.footage import sample_footage  # only this needs PyAV

        with accelerator.main_process_first():
            samples = [*samples, *sample_footage(footage, out / _FOOTAGE, progress)]
    plan = make_plan(
        recipe, samples, parent, allow_leaks, progress, checked=checked, teacher=taught
    )
    checkpoint = out / _CHECKPOINT
    with accelerator.main_process_first():
        graph = starting_graph(plan, progress, resumed=checkpoint.exists())

    def record(history: list[Row]) -> None:
        columns = list(history[-1])
        write_csv(out / "history.csv", columns, (map(row.get, columns) for row in history))
        after_epoch(Run(out, history))

    with _claimed(out, plan, accelerator):
        trainer = Trainer(plan, graph, accelerator, checkpoint)
        run = Run(out, trainer.history)
        if (run.model / CARD).exists():
            shutil.rmtree(out / _FOOTAGE, ignore_errors=True)
            return run
        store = frames or out / ".frames"
        with accelerator.main_process_first():
            rows = plan.train
            if taught and recipe.task == "segmentation":
                rows = outlined(rows, taught, store / "outlines", accelerator.device, progress)
            train = _examples(store / "train", rows, plan, stored_size(recipe), progress)
            val = _examples(store / "val", plan.val, plan, recipe.size, progress)
        trainer.fit(train, val, progress, record)
        del train, val  # Windows cannot delete a file that is mapped
        if accelerator.is_main_process:
            from endolens.training.finish import finish_model

            exportable = export and find_spec("openvino") is not None
            finish_model(graph.network, plan, run.model, accelerator.device, exportable, progress)
            for working in (".frames", _FOOTAGE):
                shutil.rmtree(out / working, ignore_errors=True)
    accelerator.wait_for_everyone()
    return run


def _accelerator(device: str) -> Accelerator:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(
            f"The device is auto, cpu or cuda, not {device!r}. CUDA_VISIBLE_DEVICES picks a GPU."
        )
    if device == "cuda":
        gpu_precisions(device)  # refuses a GPU that is not there
    return Accelerator(cpu=device == "cpu", mixed_precision="no")  # the loop chooses the precision


def _examples(
    stem: Path, samples: list[Sample], plan: Plan, size: int, progress: Progress
) -> Examples:
    path = Path(f"{stem}-{plan.recipe.task}-{size}.npy")
    if samples and not path.exists():
        write_examples(path, samples, plan.recipe.task, size, progress)
    return Examples(path, samples, plan.card)


@contextmanager
def _claimed(out: Path, plan: Plan, accelerator: Accelerator) -> Iterator[None]:
    """Hold the folder for this run, which must be the one that began there if any did."""
    if not accelerator.is_main_process:
        accelerator.wait_for_everyone()
        yield
        return
    with claim(out / ".lock", "run", out):
        path = out / "run.json"
        order = hashlib.sha256(repr([s.image.name for s in plan.train + plan.val]).encode())
        identity = {
            "format": 1,
            # Without its defaults, so that a later release with more settings can resume the run.
            "recipe": plan.recipe.model_dump(mode="json", exclude=UNLEARNED, exclude_defaults=True),
            "architecture": plan.recipe.network.architecture,
            "start": plan.card.initialised_from,
            "data": [source.fingerprint for source in plan.card.data],
            "order": order.hexdigest(),
        } | ({"teacher": plan.card.taught_by} if plan.teacher else {})
        same = path.exists() and json.loads(path.read_bytes()) == identity
        if not same and any((out / name).exists() for name in (_CHECKPOINT, "model")):
            raise InputError(
                f"{out} holds a run with another recipe or other data. "
                "Choose another folder, or repeat that run's command to resume it."
            )
        if not same:
            shutil.rmtree(out / ".frames", ignore_errors=True)
            write_text(path, json.dumps(identity, indent=1))
        accelerator.wait_for_everyone()
        yield
