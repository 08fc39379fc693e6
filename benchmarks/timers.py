"""Timing a command or a Python call, each in a fresh process, and the rows of the tables."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import endolens


class Run(NamedTuple):
    seconds: float
    peak_mb: float = 0
    cpu_s: float = 0
    frames: int = 0

    @property
    def rate(self) -> float:
        return self.frames / self.seconds

    def __str__(self) -> str:
        return per_second(self.rate) if self.frames > 1 else f"{self.seconds:.2f} s"


class Row(NamedTuple):
    work: str
    command: Run | str = ""
    python: Run | str = ""
    baseline: str = ""
    ratio: str = ""

    def cells(self) -> list[str]:
        run, used = self.command, ["", ""]
        if isinstance(run, Run):
            used = [f"{run.peak_mb:.0f} MB", f"{run.cpu_s / run.seconds:.1f}"]
        return list(map(str, [self.work, run, *used, *self[2:]]))


HEADER = ("Work", "Command", "Peak memory", "Cores busy", "Python", "Baseline", "Ratio")


def per_second(rate: float) -> str:
    return f"{rate:,.{int(rate < 100)}f} frames/s"


def cost(work: str, run: Run, python: Run, baseline: str, seconds: float) -> Row:
    ratio = f"{run.seconds / seconds:.2f} times the time"
    return Row(work, run, python, f"{baseline}, {seconds:.2f} s", ratio)


def growth(large: Run, small: Run) -> Row:
    times, memory = large.seconds / small.seconds, large.peak_mb / small.peak_mb
    ratio = f"{times:.1f} times the time, {memory:.2f} times the memory"
    return Row("The same", f"{large.seconds:.1f} s", "", f"A tenth, {small.seconds:.1f} s", ratio)


def apart(function, *arguments, **options):
    """Call it in another process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def command(*arguments, codes=(0,)) -> Run:
    """Time `endolens ...`, start-up included. It must end with one of the exit `codes`."""
    start = time.perf_counter()
    line = [sys.executable, "-m", "endolens", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        said = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if (code := os.waitstatus_to_exitcode(status)) not in codes:
        raise RuntimeError(f"{' '.join(line)} ended with {code}:\n{said.decode()}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(seconds, usage.ru_maxrss * unit / 1e6, usage.ru_utime + usage.ru_stime)


def call(name: str, *arguments, **options) -> Run:
    """Time the first call of `endolens.<name>` in a program that has imported it."""
    return apart(_call, name, *arguments, **options)


def _call(name: str, *arguments, **options) -> Run:
    return timed(getattr(endolens, name), *arguments, **options)


def timed(function, *arguments, **options) -> Run:
    start, cpu = time.perf_counter(), time.process_time()
    function(*arguments, **options)
    return Run(time.perf_counter() - start, cpu_s=time.process_time() - cpu)


def fresh(settings) -> Path:
    """An empty folder for results, which goes when the suite's part ends."""
    return Path(tempfile.mkdtemp(dir=settings.scratch))
