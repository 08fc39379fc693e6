"""Score saved maps by PraNet's protocol, with endolens and with a plain loop over pysodmetrics.

pysodmetrics caps NumPy and OpenCV, so it runs in an environment of its own:

    python -m venv sod && sod/bin/pip install pysodmetrics
    ENDOLENS_DATA=data python benchmarks/evaluate.py sod/bin/python

Both sides read the files, and neither is timed on its imports. endolens also works out its other
metrics and every interval. The maps are PraNet's own, repeated to reach the count.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from endolens.datasets.load import load_dataset
from endolens.evaluation.saved_masks import evaluate_masks

LOOP = """
import json, sys, time
import cv2, py_sod_metrics as sod

pairs = json.load(sys.stdin)
wall, cpu = time.perf_counter(), time.process_time()
curves = {"with_dynamic": True, "with_adaptive": False}
overlaps = sod.FmeasureV2({"dice": sod.DICEHandler(**curves), "iou": sod.IOUHandler(**curves)})
metrics = [overlaps, sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE()]
for pair in pairs:
    predicted, truth = (cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in pair)
    for metric in metrics:
        metric.step(pred=predicted, gt=truth)
found = {name: value for metric in metrics for name, value in metric.get_results().items()}
scores = {
    "dice": found["dice"]["dynamic"].mean(),
    "iou": found["iou"]["dynamic"].mean(),
    "weighted_f": found["wfm"],
    "s": found["sm"],
    "max_e": found["em"]["curve"].max(),
    "mae": found["mae"],
}
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, scores], default=float))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="an interpreter that has pysodmetrics")
    parser.add_argument("--masks", type=int, default=800)
    arguments = parser.parse_args()
    if "ENDOLENS_DATA" not in os.environ:
        parser.error("set ENDOLENS_DATA to a folder with pranet.csv and predictions/")
    data = Path(os.environ["ENDOLENS_DATA"])

    maps = {(path.parent.name, path.stem): path for path in data.glob("predictions/*/*/*.png")}
    known = {(s.source, s.image.stem): s for s in load_dataset([data / "pranet.csv"]).samples}
    with tempfile.TemporaryDirectory() as folder:
        samples, pairs = [], []
        keys = sorted(maps, key=lambda key: key[1][::-1])  # a short run gets every source too
        for index, key in enumerate(islice(cycle(keys), arguments.masks)):
            saved = shutil.copy(maps[key], Path(folder, f"{index}.png"))
            samples.append(replace(known[key], image=Path(f"{index}.jpg")))
            pairs.append((str(saved), str(known[key].mask)))

        wall, cpu = time.perf_counter(), time.process_time()
        ours = evaluate_masks(Path(folder), samples, protocol="pranet").overall
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        command = [arguments.python, "-W", "ignore", "-c", LOOP]
        answer = subprocess.check_output(command, input=json.dumps(pairs), text=True)

    their_wall, their_cpu, theirs = json.loads(answer)
    print(f"{len(pairs)} maps     endolens  pysodmetrics")
    for name, value in theirs.items():
        print(f"{name:<12} {ours[f'pranet_{name}'].value:8.4f}  {value:12.4f}")
    print(f"{'seconds':<12} {wall:8.2f}  {their_wall:12.2f}  {their_wall / wall:.1f} times as fast")
    print(f"{'CPU seconds':<12} {cpu:8.2f}  {their_cpu:12.2f}  {their_cpu / cpu:.1f} times as fast")


if __name__ == "__main__":
    main()
