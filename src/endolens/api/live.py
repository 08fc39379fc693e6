"""Scanning a capture device or a stream as it plays, with the overlay in a browser."""

import threading
import time
import webbrowser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np

from endolens.core.findings import Source
from endolens.core.frames import Unreadable
from endolens.media.study import Study, open_live, open_study
from endolens.reports.index import write_index
from endolens.reports.live import LiveView
from endolens.reports.review import shortfall, write_review
from endolens.scanning import folders
from endolens.scanning.pipeline import load_scanner
from endolens.scanning.realtime import Newest, follow
from endolens.scanning.recorder import Recorder, as_text
from endolens.scanning.results import REVIEW, Origin, Scan
from endolens.scanning.summary import summarise_model

_BROWSER_START_S = 5.0


def live(
    source: str | Path,
    out: str | Path = "results",
    *,
    model: str | Path = "polyp-fast",
    sensitivity: float | None = None,
    device: str = "cpu",
    precision: str = "auto",
    duration_s: float | None = None,
    port: int = 0,
    browser: bool = False,
    ready: Callable[[str], object] | None = None,
) -> Scan:
    """Scan a device, a stream, or a file at its own pace, and write the files that a scan does.

    It ends with the source, after `duration_s`, on Ctrl-C, or from the page. `ready` gets the
    page's address before the first frame. A dropped frame is recorded as not read.
    """
    out, stop = Path(out), threading.Event()
    folders.check_out(out)
    loaded = load_scanner(model, device=device, precision=precision, sensitivity=sensitivity)
    loaded.predict(np.zeros((64, 64, 3), np.uint8))  # the first run is slow, and would drop frames
    study = open_live(str(source))
    name, origin = _identify(str(source), study)
    described = Source(name=name, kind="video", fingerprint=origin.fingerprint, duration_s=None)
    with LiveView(name, summarise_model(loaded), port, stop) as view:
        with Recorder(folders.claim_folder(out, name, origin), described, loaded) as recorder:
            if ready:
                ready(view.url)
            if browser and webbrowser.open(view.url) and origin.path:
                view.watched.wait(_BROWSER_START_S)
            newest = Newest(study.frames(), stop)
            _run_until(stop, duration_s, lambda: follow(newest, loaded, recorder, view.show))
            if origin.path and not newest.reached_end:
                first = recorder.next_frame
                for index in range(first, max(first + 1, study.frame_count or 0)):
                    recorder.add(Unreadable(index, "", None, "stopped before the end"), None)
            scan = recorder.finish()
        write_review(scan)
        with folders.shared(out):
            write_index(out)
        page = f"{scan.folder.name}/{REVIEW}"
        view.end(f"The scan has ended. {shortfall(scan.report)}\nOpen {page} to review it.")
    return scan


def _identify(source: str, study: Study) -> tuple[str, Origin]:
    """A name of its own, so that a live run never replaces a full scan of the same file."""
    path = Path(source)
    if "://" not in source and (path.is_file() or (path.is_dir() and not source.isdecimal())):
        origin = Origin(path=str(path.resolve()), fingerprint=open_study(path).fingerprint)
        return f"{as_text(study.name)}-live", origin
    return time.strftime("live-%Y%m%d-%H%M%S"), Origin(path="", fingerprint=study.fingerprint)


def _run_until(stop: threading.Event, duration_s: float | None, work: Callable[[], None]) -> None:
    """Run the work in a thread, where Ctrl-C cannot break off the recording of a frame."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        deadline = time.monotonic() + (float("inf") if duration_s is None else duration_s)
        try:
            while not running.done() and time.monotonic() < deadline:
                wait([running], timeout=0.1)
        except KeyboardInterrupt:
            pass
        finally:
            stop.set()
        running.result()
