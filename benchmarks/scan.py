"""Time whole `endolens scan` commands, start-up included, beside their baselines in one run.

ENDOLENS_DATA=... python benchmarks/scan.py --work FOLDER [video capsule masks image help]
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import scan_inputs

WARM_UP = 3


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    frames: int = 0
    findings: int = 0

    @property
    def rate(self) -> float:
        return self.frames / self.seconds

    def __str__(self) -> str:
        return (
            f"{self.frames:,} frames in {self.seconds:.2f} s: {self.rate:.1f} a second, "
            f"peak {self.peak_mb:.0f} MB, {self.findings} findings"
        )


def apart(function, *arguments):
    """Call it in another process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def command(*arguments) -> Run:
    start = time.perf_counter()
    line = [sys.executable, "-m", "endolens", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(line)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(time.perf_counter() - start, usage.ru_maxrss * unit / 1e6)


def scan(path: Path, model: str, settings, *options: str) -> Run:
    with tempfile.TemporaryDirectory(dir=settings.work) as out:
        choices = ("--model", model, "--precision", settings.precision, *options)
        run = command("scan", path, "-o", out, *choices)
        (result,) = Path(out).glob("*/findings.json")
        report = json.loads(result.read_bytes())
    return run._replace(frames=report["coverage"]["frames"], findings=len(report["findings"]))


def eager_rate(network, read, size: int, frames: int, finish) -> float:
    """Frames a second of a paper's script: read, resize, float32, batch 1, on every core."""
    import torch

    from endolens.scanning.executors import threads_per_job

    torch.set_num_threads(threads_per_job(1))
    network.eval()
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        for index in range(WARM_UP + frames):
            if index == WARM_UP:
                start = time.perf_counter()
            bgr = read(index)
            rgb = cv2.cvtColor(cv2.resize(bgr, (size, size)), cv2.COLOR_BGR2RGB)
            batch = ((torch.from_numpy(rgb).permute(2, 0, 1) / 255 - mean) / std).contiguous()[None]
            finish(network(batch), bgr.shape[:2])
    return frames / (time.perf_counter() - start)


def segmenter_loop(path: Path, frames: int) -> float:
    from torch.nn.functional import interpolate

    from endolens.networks.ddpvt.network import DDPVTConfig, DDPVTNet

    def mask(output, size_hw):
        return interpolate(output.logits, size_hw, mode="bilinear").sigmoid().numpy() > 0.5

    capture = cv2.VideoCapture(str(path))
    network = DDPVTNet(DDPVTConfig(encoder="pvt_v2_b2", weights=False))
    return eager_rate(network, lambda _: capture.read()[1], 352, frames, mask)


def classifier_loop(folder: Path, frames: int) -> float:
    import timm

    def read(index):
        return cv2.imread(str(folder / f"{index}.jpg"))

    network = timm.create_model("resnet50", num_classes=2)
    return eager_rate(network, read, 224, frames, lambda output, _: output.softmax(1).numpy())


def decoding_rate(path: Path) -> float:
    start = time.perf_counter()
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        frames = sum(1 for _ in container.decode(video=0))
    return frames / (time.perf_counter() - start)


def video(settings) -> None:
    path = apart(
        scan_inputs.colonoscopy, settings.data, settings.work, settings.piece_s, settings.pieces
    )
    run = scan(path, settings.polyp_model, settings)
    eager = apart(segmenter_loop, path, settings.baseline_frames)
    decoding = apart(decoding_rate, path)
    print(f"1080p H.264, {path.stat().st_size * 8e-6 / run.frames * scan_inputs.FPS:.1f} Mbit/s")
    print(f"  scan: {run}")
    print(f"  eager PVTv2-B2 loop: {eager:.2f} a second. The scan is {run.rate / eager:.1f}x")
    print(f"  decoding alone: {decoding:.0f} a second. The scan is {run.rate / decoding:.0%}")


def capsule(settings) -> None:
    sizes = (settings.capsule_frames // 10, settings.capsule_frames)
    folders = [scan_inputs.capsule_study(settings.data, settings.work, size) for size in sizes]
    tenth, whole = (scan(folder, settings.capsule_model, settings) for folder in folders)
    eager = apart(classifier_loop, folders[1], 5 * settings.baseline_frames)
    print(f"Capsule study\n  scan: {whole}\n  a tenth of it: {tenth}")
    print(f"  eager ResNet-50 loop: {eager:.1f} a second. The scan is {whole.rate / eager:.1f}x")
    print(
        f"  ten times the input: {whole.seconds / tenth.seconds:.1f}x the time, "
        f"{whole.peak_mb / tenth.peak_mb:.2f}x the memory"
    )


def masks(settings) -> None:
    path = apart(scan_inputs.colonoscopy, settings.data, settings.work, settings.piece_s, 1)
    plain, masked = (scan(path, settings.polyp_model, settings, *o) for o in ((), ("--masks",)))
    print(f"Masks at 1080p\n  without: {plain}\n  with: {masked}")
    print(f"  --masks takes {masked.seconds / plain.seconds:.2f}x the time")


def image(settings) -> None:
    path = scan_inputs.image(settings.data, settings.work)
    runs = [scan(path, settings.polyp_model, settings) for _ in range(settings.repeats)]
    print(f"One image, from a cold command: {spread(runs)}")


def help_page(settings) -> None:
    print(f"endolens --help: {spread([command('--help') for _ in range(settings.repeats)])}")


def spread(runs: list[Run]) -> str:
    seconds = [run.seconds for run in runs]
    return f"median {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


CASES = {"video": video, "capsule": capsule, "masks": masks, "image": image, "help": help_page}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--work", type=Path, required=True, help="keeps the inputs between runs")
    parser.add_argument("--data", type=Path, default=os.environ.get("ENDOLENS_DATA"))
    parser.add_argument("--polyp-model", default="polyp-fast")
    parser.add_argument("--capsule-model", default="capsule-bleeding")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--piece-s", type=float, default=20)
    parser.add_argument("--pieces", type=int, default=6)
    parser.add_argument("--capsule-frames", type=int, default=50_000)
    parser.add_argument("--baseline-frames", type=int, default=36)
    parser.add_argument("--repeats", type=int, default=5)
    settings = parser.parse_args()
    if not settings.data:
        parser.error("set ENDOLENS_DATA to a folder of real frames")
    if unknown := set(settings.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    settings.work.mkdir(parents=True, exist_ok=True)
    for name in settings.cases or CASES:
        CASES[name](settings)


if __name__ == "__main__":
    main()
