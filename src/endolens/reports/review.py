"""The page on which a reader confirms or rejects a scan's findings."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from endolens.core.findings import Report
from endolens.core.frames import NORMAL
from endolens.reports.pages import write_page
from endolens.scanning.earlier import earlier_scans
from endolens.scanning.results import REVIEW, FrameRow, Scan, read_frames

COLOUR_BAR = 2000  # stripes at most, about one for each pixel of a wide screen


def write_review(scan: Scan) -> Path:
    """Write `review.html` into the scan's folder, beside the pictures that it shows."""
    report, path = scan.report, scan.folder / REVIEW
    data = {
        "id": report.id,
        "stamp": {
            "scan": report.id,
            "study": report.source.name,
            "source": report.source.fingerprint,
            "model": report.model.name,
            "task": report.model.task,
        },
        "labels": [name for name in report.model.classes if name != NORMAL],
        "threshold": report.model.threshold,
        "checker": report.checker and report.checker.name,
        "findings": [finding.model_dump() for finding in report.findings],
        "gaps": [gap.model_dump(exclude={"start_s", "end_s"}) for gap in report.coverage.gaps],
        **_timeline(read_frames(scan.folder)),
    }
    kept = [f"../{quote(os.fsencode(one.folder.name))}/{REVIEW}" for one in earlier_scans(scan)]
    write_page(path, "review.html", report=report, warning=shortfall(report), kept=kept, data=data)
    return path


def shortfall(report: Report) -> str:
    """Why the findings are not a result for the whole study. Empty if it is complete."""
    coverage = report.coverage
    if not report.finished:
        return f"Incomplete: the scan did not finish. {coverage.gaps[0].reason}"
    if coverage.unreadable:
        return (
            f"Incomplete: {coverage.unreadable:,} of {coverage.frames:,} frames were not read. "
            "A lesion in them would not be listed."
        )
    if not coverage.analysed:
        return "Incomplete: no frame was clear enough to assess."
    return ""


def _timeline(rows: Sequence[FrameRow]) -> dict[str, object]:
    times_ms = [None if row.time_s is None else round(row.time_s * 1000) for row in rows]
    names = [row.name for row in rows]
    return {
        "scores": [round((row.score or 0) * 100) for row in rows],
        "colours": [row.colour for row in rows[:: 1 + len(rows) // COLOUR_BAR]],
        "times_ms": times_ms if any(times_ms) else [],
        "names": names if any(names) else [],
    }
