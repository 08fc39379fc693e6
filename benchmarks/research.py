"""The suite's parts for `check`, `evaluate`, `train` and the networks. Each yields its rows."""

import csv
from collections import deque
from functools import partial
from importlib import import_module
from pathlib import Path

import scan_inputs
from timers import Row, apart, call, command, cost, fresh, growth, per_second, timed

import endolens
from endolens.datasets.load import load_dataset
from endolens.datasets.samples import load_image
from endolens.media.pictures import still
from endolens.timing.decoding import decoding_seconds

PAPERS = {  # each recipe's name in a table, and its data
    "ddpvt-paper": ("DDPVT-Net on PVTv2-B2", "polypgen.csv"),
    "dudem": ("DuDeM on ResNet-50", "bleeding.csv"),
}


def check(settings):
    count = settings.sizes.checked
    whole, tenth = apart(scan_inputs.distinct_images, settings.data, settings.work, count)
    large, small = (
        command("check", d, "-o", fresh(settings), codes=(0, 1)) for d in (whole, tenth)
    )
    python, decoding = call("check", whole, fresh(settings)), apart(decoding_seconds, whole.parent)
    yield cost(f"`check` on {count:,} images of 336 px", large, python, "Decoding alone", decoding)
    yield growth(large, small)


def predict(model: str, precision: str, manifest: Path) -> None:
    frames = (still(load_image(sample)) for sample in load_dataset(manifest).samples)
    deque(endolens.load(model, precision=precision).stream(frames), maxlen=0)


def evaluate(settings):
    count, model, precision = settings.sizes.evaluated, settings.polyp_model, settings.precision
    whole, tenth = (
        scan_inputs.manifest(settings.data, settings.scratch, "pranet.csv", train=rows)
        for rows in (count, count // 10)
    )
    choices = ("--model", model, "--precision", precision, "--split", "train")
    large, small = (
        command("evaluate", "--data", data, "-o", fresh(settings), *choices)
        for data in (whole, tenth)
    )
    options = {"model": model, "precision": precision, "split": "train"}
    python = call("evaluate", whole, fresh(settings), **options)
    alone = apart(timed, predict, model, precision, whole).seconds
    yield cost(f"`evaluate` on {count:,} frames", large, python, "Predicting alone", alone)
    yield growth(large, small)


def train(settings):
    """All that a short run adds to its epoch: the checks, calibration and the export."""
    count, out = settings.sizes.tuned, fresh(settings)
    rows = {"train": count, "val": count // 4}
    data = scan_inputs.manifest(settings.data, settings.scratch, "polypgen.csv", **rows)
    start = ("--device", settings.device, "--from", "polyp-fast", "--set", "epochs=1")
    run = command("train", "polyp-fast", "--data", data, "-o", out, *start)
    with (out / "history.csv").open(newline="", encoding="utf-8-sig") as file:
        (epoch,) = csv.DictReader(file)
    options = {"device": settings.device, "start_from": "polyp-fast", "settings": {"epochs": 1}}
    python = call("train", "polyp-fast", data, fresh(settings), **options)
    work = f"`train --from polyp-fast`, one epoch of {count} frames, and the export"
    yield cost(work, run, python, "The epoch alone", float(epoch["seconds"]))


def with_torch(module: str, function: str, *arguments, **options):
    """For `apart`: PyTorch in the suite's own process would count in each command's peak memory."""
    return getattr(import_module(module), function)(*arguments, **options)


def networks(settings):
    for (recipe, (name, table)), model in zip(
        PAPERS.items(), (settings.ddpvt, settings.dudem), strict=True
    ):
        figures = apart(with_torch, "runtimes", "measure", recipe, table, model, settings)
        precision, rate, latency_s, eager_s = figures
        eager, ratio = f"Eager float32, {per_second(1 / eager_s)}", f"{rate * eager_s:.1f} times"
        yield Row(f"{name} in {precision}", "", per_second(rate), eager, ratio)
        eager, ratio = f"Eager float32, {eager_s * 1e3:.2f} ms", f"{eager_s / latency_s:.1f} times"
        yield Row("The same at batch 1", "", f"{latency_s * 1e3:.2f} ms", eager, ratio)


def epochs(settings):
    for recipe, (name, table) in PAPERS.items():
        rate = partial(apart, with_torch, "epochs", "training_rate", recipe, table, settings)
        plain, ours = rate(plain=True), rate()
        baseline, ratio = f"A plain float32 loop, {per_second(plain)}", f"{ours / plain:.1f} times"
        yield Row(f"Training {name}", "", per_second(ours), baseline, ratio)
