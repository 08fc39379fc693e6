"""The delay from a 1080p frame to its overlay in Chromium, and from a detection to its alert.

A file plays at 30 frames a second. A delay starts when the frame is due, so a late decoder counts,
and ends when the page has drawn it. The capture card and the screen are not measured.
"""

import argparse
import os
import queue
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import scan_inputs

import endolens
from endolens.scanning.results import read_frames

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import chromium

FPS = 30

WATCH = """() => {
  const original = draw;
  window.drawn = [];
  draw = (state, picture) => {
    original(state, picture);
    drawn.push([state.time_s * 1000, state.due_ms, Date.now(), Number(state.alert)]);
  };
}"""


def retime(source, target):
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        video = old.streams.video[0]
        stream = new.add_stream_from_template(video)
        for packet in old.demux(video):
            if packet.dts is not None:
                packet.time_base = video.time_base * scan_inputs.FPS / FPS
                packet.stream = stream
                new.mux(packet)
    return target


def play(clip, out, model):
    """The scan, and for each frame that was drawn: its time, when due and drawn, its alert."""
    urls, opened = queue.Queue(), queue.Queue()

    def ready(url):
        urls.put(url)
        opened.get(timeout=60)

    with chromium() as browser, ThreadPoolExecutor(1) as pool:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        run = pool.submit(endolens.live, clip, out, model=model, ready=ready)
        page.goto(urls.get(timeout=60))
        page.evaluate(WATCH)
        opened.put(True)
        return run.result(), np.array(page.evaluate("drawn")).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--model", default="polyp-fast")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "endolens-bench")
    given = parser.parse_args()
    data, length_s = Path(os.environ["ENDOLENS_DATA"]), given.seconds * FPS / scan_inputs.FPS
    pieces = max(1, round(length_s / 12))
    film = scan_inputs.colonoscopy(data, given.work, min(length_s, 12), pieces)
    with tempfile.TemporaryDirectory() as out:
        clip = retime(film, Path(out) / "clip.mp4")
        scan, (time_ms, due_ms, drawn_ms, alert) = play(clip, out, given.model)
        dropped = sum(row.state == "unreadable" for row in read_frames(scan.folder))
    began_ms = (due_ms - time_ms).min()
    print(f"{scan.coverage.frames} frames, {dropped} dropped, {len(time_ms)} drawn")
    middle, high = np.percentile(drawn_ms - time_ms - began_ms, (50, 95))
    print(f"frame to overlay: median {middle:.0f} ms, 95th percentile {high:.0f} ms")
    delays = []
    for finding in scan.findings:
        start_ms = finding.start_s * 1000
        later = np.flatnonzero((time_ms >= start_ms) & (alert > 0))
        was_on = alert[time_ms < start_ms][-1:].any()
        if not was_on:
            delays.append(drawn_ms[later[0]] - start_ms - began_ms if later.size else np.inf)
    if delays:
        print(
            f"first detection to alert, over {len(delays)} findings that began with the alert off: "
            f"median {np.median(delays):.0f} ms, longest {max(delays):.0f} ms"
        )


if __name__ == "__main__":
    main()
