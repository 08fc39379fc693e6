"""Evaluating scans of videos by what their reader gets: findings, not frames."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from scipy.optimize import linear_sum_assignment

from endolens.core.errors import InputError
from endolens.core.frames import Mask, box_iou
from endolens.evaluation.ledger import Evaluation, strata
from endolens.evaluation.masks import FOUND_IOU
from endolens.evaluation.results import Floats, Row, to_columns
from endolens.evaluation.summary import summarise
from endolens.evaluation.video_truth import Stretch, VideoTruth, read_truth
from endolens.scanning.results import FINDINGS, Scan, read_frames, read_scan, read_sightings

_COUNTS = (
    "lesions_found",
    "false_alerts",
    "frames",
    "minutes",
    "lesion_frames",
    "lesion_frames_flagged",
    "clear_frames",
    "clear_frames_flagged",
)
_SLACK_S = 0.0005  # times are usually written to the millisecond


def evaluate_scans(folder: Path, truth_path: Path, *, by: Sequence[str] = ()) -> Evaluation:
    """Score one scan's folder, or a folder of them, against a table of lesions."""
    truth = read_truth(truth_path)
    scans, strangers = _pair(folder, truth)
    extras = strata([video.cells for video in truth.values()], by)
    videos: list[Row] = []
    lesions: list[Row] = []
    for (name, video), extra in zip(truth.items(), extras, strict=True):
        counts, found = _score(scans[name], video) if name in scans else ({}, {})
        source = video.cells.get("source") or truth_path.stem
        row = {"video": name, "group": video.cells.get("group", ""), "source": source, **extra}
        row_counts = {"missing": name not in scans, "lesions": len(video.lesions)}
        videos.append(row | row_counts | dict.fromkeys(_COUNTS, 0) | counts)
        lesions += [
            {"video": name, "lesion_id": lesion, "found": lesion in found} | found.get(lesion, {})
            for lesion in video.lesions
        ]
    columns = to_columns(videos)
    columns["delays_s"] = _delays(list(truth), lesions)
    missing = {name: "It has no finished scan." for name in truth if name not in scans}
    partial = [name for name, scan in scans.items() if scan.status != "complete"]
    remarks = {
        "Videos with no finished scan, whose lesions count as missed": list(missing),
        "Scans left out, since the table has no row for them": strangers,
        "Videos that were not read in full": partial,
        "Scans cut by --top, which hides false alerts": [
            name for name, scan in scans.items() if scan.report.omitted
        ],
    }
    model = next(iter(scans.values())).report.model
    metrics = summarise(
        columns,
        {},
        task="video",
        name=model.name,
        fingerprint=model.fingerprint,
        threshold=model.threshold,
        leak_override=model.leak_override,
        status="incomplete" if missing or strangers or partial else "complete",
        missing=missing,
        left_out=dict.fromkeys(strangers, "The table has no row for it."),
        notes=[f"{text}: {', '.join(names)}." for text, names in remarks.items() if names],
    )
    return Evaluation(metrics, columns, details={"per_lesion.csv": to_columns(lesions)})


def _pair(folder: Path, truth: Mapping[str, VideoTruth]) -> tuple[dict[str, Scan], list[str]]:
    """Each video's finished scan, and the names of the scans that the table does not list."""
    files = [folder / FINDINGS] if (folder / FINDINGS).is_file() else folder.glob(f"*/{FINDINGS}")
    scans = {file.parent.name: read_scan(file.parent) for file in sorted(files)}
    owners: dict[str, str] = {}
    for name in truth:
        path = PureWindowsPath(name)
        fits = [key for key in (path.name, path.stem) if key in scans][:1] or [
            key for key, scan in scans.items() if scan.report.source.name in (path.name, path.stem)
        ]
        if len(fits) > 1 or (fits and owners.setdefault(fits[0], name) != name):
            raise InputError(f"It is unclear which scan is of {name}. Use its scan's folder name.")
    paired = {name: scans[key] for key, name in owners.items() if scans[key].report.finished}
    if not paired:
        raise InputError(f"{folder} holds no finished scan of any video in the table.")
    if len({(s.report.model.fingerprint, s.report.model.threshold) for s in paired.values()}) > 1:
        raise InputError(f"The scans in {folder} used different models or thresholds. Rescan them.")
    return paired, [key for key in scans if key not in owners]


def _score(scan: Scan, video: VideoTruth) -> tuple[Row, dict[str, Row]]:
    """A video's counts, and the finding and delay of each lesion that was found."""
    frames = read_frames(scan.folder)
    times = np.array([frame.time_s for frame in frames], dtype=float)
    read = np.array([frame.state != "unreadable" for frame in frames], dtype=bool)
    flagged = np.array([frame.flagged for frame in frames], dtype=bool)
    names = list(video.lesions)
    in_view = np.zeros(len(frames), bool)
    first: dict[int, int] = {}
    places: dict[int, list[tuple[int, Stretch]]] = defaultdict(list)
    for lesion, name in enumerate(names):
        for stretch in video.lesions[name]:
            for frame in _frames_of(scan, stretch, times):
                places[frame].append((lesion, stretch))
                in_view[frame], first[lesion] = True, min(frame, first.get(lesion, frame))

    alerts = {f.id: index for index, f in enumerate(f for f in scan.findings if f.flagged)}
    met = np.full((len(names), len(alerts)), len(frames))  # the frame at which each pair first met
    for seen in read_sightings(scan.folder):
        for lesion, stretch in places.get(seen.frame, ()) if seen.finding in alerts else ():
            if not stretch.box_xyxy or box_iou(stretch.box_xyxy, seen.box_xyxy) >= FOUND_IOU:
                cell = lesion, alerts[seen.finding]
                met[cell] = min(met[cell], seen.frame)
    # A finding shows its reader one lesion, so it cannot account for two.
    pairs = linear_sum_assignment(np.where(met < len(frames), met, len(frames) * (len(names) + 1)))
    found = {
        names[lesion]: {
            "finding": list(alerts)[alert],
            "delay_s": times[met[lesion, alert]] - times[first[lesion]],
        }
        for lesion, alert in zip(*pairs, strict=True)
        if met[lesion, alert] < len(frames)
    }
    counts = {
        "lesions_found": len(found),
        "false_alerts": (met == len(frames)).all(axis=0).sum(),
        "frames": read.sum(),
        "minutes": _seconds_read(times, read) / 60,
        "lesion_frames": in_view.sum(),
        "lesion_frames_flagged": (in_view & flagged).sum(),
        "clear_frames": (read & ~in_view).sum(),
        "clear_frames_flagged": (flagged & ~in_view).sum(),
    }
    return counts, found


def _frames_of(scan: Scan, stretch: Stretch, times: Floats) -> range:
    name = scan.report.source.name
    if stretch.in_frames:
        first, stop, past = int(stretch.start), int(stretch.end) + 1, stretch.start >= len(times)
    elif np.isnan(times).all():
        raise InputError(f"{name} has no times. Give its lesions as first_frame and last_frame.")
    else:  # from the frame that is on the screen at the start, to the one that is at the end
        known = np.nan_to_num(np.fmax.accumulate(times))
        first, stop = known.searchsorted(np.add([stretch.start, stretch.end], _SLACK_S), "right")
        first, past = max(0, first - 1), stretch.start > _seconds_read(times, True) + known[0]
    if past and scan.status == "complete":
        raise InputError(f"A lesion starts at {stretch.start:g}, past the end of {name}.")
    return range(0) if past else range(first, min(stop, len(times)))


def _seconds_read(times: Floats, read: Mask | bool) -> float:
    """How long the frames that were read are on the screen, or NaN if they have no times."""
    steps = np.diff(np.fmax.accumulate(times))
    if np.isnan(steps).all():
        return np.nan
    return float(np.nansum(np.append(steps, np.nanmedian(steps)) * read))


def _delays(videos: Sequence[str], lesions: Sequence[Row]) -> Floats:
    """Each video's delays, padded with NaN to one length."""
    each = [[x.get("delay_s", np.nan) for x in lesions if x["video"] == name] for name in videos]
    width = max(map(len, each))
    return np.array([delays + [np.nan] * (width - len(delays)) for delays in each])
