"""How soon the review page of a long study can be used, and how large its folder is.

The study is 1080p video of real frames. Findings are placed at even steps, whatever the model says.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scan_inputs import training_frames

from endolens.core.findings import Source
from endolens.core.frames import Frame
from endolens.media.images import read_image
from endolens.media.pictures import RgbPicture, still
from endolens.reports.review import write_review
from endolens.scanning.folders import claim_folder
from endolens.scanning.pipeline import load_scanner
from endolens.scanning.recorder import Recorder
from endolens.scanning.results import Origin

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import chromium

FPS = 25
SCENES = 25
FIELD = (0, 0, 1350, 1080)

# Resolves once the first picture is decoded and painted, with the time since navigation began.
USABLE = """async () => {
  await document.querySelector("#stage image").decode();
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now();
}"""
KEY = """async () => {
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true }));
  await document.querySelector("#stage image").decode();
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def record(data, out, model, frames, findings):
    scenes = []
    for path in training_frames(data, "polypgen.csv", normal=False)[::17][:SCENES]:
        small = still(read_image(path))
        picture = RgbPicture(small.picture.view(small.field_xyxy, (FIELD[3], FIELD[2])))
        seen = model.predict_frame(Frame(0, "", None, picture, FIELD))
        flagged, clear = replace(seen, detections=(seen.best,)), replace(seen, detections=())
        scenes.append((picture, flagged, clear))
    noise = np.random.default_rng(0).random(frames) / 10
    source = Source(name="long", kind="video", fingerprint="long", duration_s=frames / FPS)
    folder = claim_folder(out, "long", Origin(path="", fingerprint="long"))
    with Recorder(folder, source, model) as recorder:
        for index in range(frames):
            episode, place = divmod(index, frames // findings)
            picture, flagged, clear = scenes[episode % len(scenes)]
            in_view = FPS <= place < 2 * FPS and episode < findings
            prediction = flagged if in_view else replace(clear, score=noise[index])
            recorder.add(Frame(index, "", index / FPS, picture, FIELD), prediction)
        return recorder.finish()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=50_000)
    parser.add_argument("--findings", type=int, default=500)
    parser.add_argument("--model", default="polyp-fast")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the result")
    given = parser.parse_args()
    data, model = Path(os.environ["ENDOLENS_DATA"]), load_scanner(given.model)
    with tempfile.TemporaryDirectory() as work:
        scan = record(data, given.keep or Path(work), model, given.frames, given.findings)
        start = time.perf_counter()
        path = write_review(scan)
        written_s = time.perf_counter() - start
        size = sum(file.stat().st_size for file in scan.folder.rglob("*") if file.is_file())
        print(f"{scan.coverage.frames:,} frames, {len(scan.findings)} findings")
        print(f"folder {size / 1e6:.1f} MB, of which the page {path.stat().st_size / 1e6:.2f} MB")
        print(f"page written in {written_s:.2f} s")
        with chromium() as browser:
            usable_ms = []
            for _ in range(3):
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                page.goto(path.resolve().as_uri(), wait_until="domcontentloaded")
                usable_ms.append(page.evaluate(USABLE))
            key_ms = statistics.median(page.evaluate(KEY) for _ in range(15))
        print("usable after", ", ".join(f"{ms:.0f}" for ms in usable_ms), "ms, in three new tabs")
        print(f"from a key to the next finding's picture: {key_ms:.0f} ms (median)")


if __name__ == "__main__":
    main()
