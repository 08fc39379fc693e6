"""Findings as one CSV table."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from endolens.core.tables import write_csv
from endolens.reports.decisions import Review

_STUDY = ("study", "status", "frames", "analysed", "not_assessable", "unreadable", "model")
_FINDING = (
    *("id", "label", "score", "flagged", "verdict", "note", "name"),
    *("first_frame", "last_frame", "best_frame", "start_s", "end_s", "best_s"),
    *("left", "top", "right", "bottom"),
)
_CHECK = ("read_score", "check_score", "doubted")
_COLUMNS = (*_STUDY, *_FINDING, *_CHECK, "checker", "weights")


def write_table(reviews: Sequence[Review], path: Path) -> None:
    """A row for each finding. A study with none gets one row, so that its status is not lost."""
    write_csv(path, _COLUMNS, (row for review in reviews for row in _rows(review)))


def _rows(review: Review) -> Iterator[tuple[object, ...]]:
    report = review.scan.report
    counts = (getattr(report.coverage, name) for name in _STUDY[2:-1])
    study = (review.name, report.status, *counts, report.model.name)
    models = (report.checker and report.checker.name, report.model.fingerprint[:8])
    entries = list(review.entries())
    if not entries:
        yield study + (None,) * len(_FINDING + _CHECK) + models
    for decision, finding in entries:
        times = (finding.start_s, finding.end_s) if finding else (decision.time_s,) * 2
        check = finding.check if finding else None
        yield (
            *study,
            *(decision.id, decision.label, finding and finding.score),
            *(finding and int(finding.flagged), decision.verdict, decision.note),
            *(finding and finding.name, decision.first_frame, decision.last_frame, decision.frame),
            *(*times, decision.time_s, *(decision.box_xyxy or (None,) * 4)),
            *((check.read_score, check.check_score, int(check.doubted)) if check else (None,) * 3),
            *models,
        )
