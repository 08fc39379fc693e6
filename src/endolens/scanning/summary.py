"""From a scan's rows and findings to the content of `findings.json`."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from endolens.core.findings import Coverage, Finding, Gap, ModelSummary, Report, Source
from endolens.runtime.card import Card
from endolens.runtime.model import Model
from endolens.scanning.results import FrameRow

STOPPED = "The scan is still running, or was stopped. Run the same command to go on with it."


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def summarise_model(model: Model) -> ModelSummary:
    return summarise_card(model.card, model.precision)


def summarise_card(card: Card, precision: str) -> ModelSummary:
    shared = set(ModelSummary.model_fields) - {"precision"}
    return ModelSummary(**card.model_dump(include=shared), precision=precision)


def measure_coverage(rows: Iterable[FrameRow]) -> Coverage:
    counts: Counter[str] = Counter()
    gaps = []
    for (state, reason), stretch in groupby(rows, lambda row: (row.state, row.reason)):
        first = last = next(stretch)
        counts[state] += 1
        for last in stretch:  # noqa: B031 (the same pass goes on)
            counts[last.state] += 1
        if state != "analysed":
            gaps.append(
                Gap(
                    state=state,
                    reason=reason,
                    first_frame=first.frame,
                    last_frame=last.frame,
                    start_s=first.time_s,
                    end_s=last.time_s,
                )
            )
    return Coverage(
        frames=counts.total(),
        analysed=counts["analysed"],
        not_assessable=counts["not_assessable"],
        unreadable=counts["unreadable"],
        gaps=tuple(gaps),
    )


def finished_report(
    source: Source,
    model: Model,
    checker: ModelSummary | None,
    coverage: Coverage,
    findings: Sequence[Finding],
    omitted: int,
) -> Report:
    # Decisions name findings by rank, so the id changes whenever a rank could mean something else.
    places = [(finding.best_frame, finding.box_xyxy) for finding in findings]
    weights = model.card.fingerprint + (checker.fingerprint if checker else "")
    return Report(
        id=digest(source.name, source.fingerprint, weights, places),
        status="complete" if coverage.analysed and not coverage.unreadable else "incomplete",
        source=source,
        model=summarise_model(model),
        coverage=coverage,
        findings=tuple(findings),
        omitted=omitted,
        checker=checker,
    )


def unfinished_report(source: Source, model: Model, reason: str = STOPPED) -> Report:
    """What stands in for a result: nothing is known about any frame."""
    gap = Gap(
        state="unreadable", reason=reason, first_frame=0, last_frame=0, start_s=None, end_s=None
    )
    return Report(
        id=digest(source.fingerprint, "unfinished"),
        status="incomplete",
        source=source,
        model=summarise_model(model),
        coverage=Coverage(frames=0, analysed=0, not_assessable=0, unreadable=0, gaps=(gap,)),
        findings=(),
        finished=False,
    )
