"""Results for an archive: the key frames as secondary captures, and a structured report."""

from pathlib import Path

import highdicom as hd
import numpy as np
from highdicom import sr
from pydicom import Dataset, Sequence
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from endolens.core.files import replacing
from endolens.core.findings import Finding, polygon
from endolens.core.predictions import Outline
from endolens.media.images import read_image
from endolens.reports.decisions import Decision, Review
from endolens.reports.formats import drawing
from endolens.reports.formats.patient import UTF8, study_header
from endolens.reports.review import shortfall

MAKER = "endolens"
REPORT = "report.dcm"
_CONTAINS = sr.RelationshipTypeValues.CONTAINS
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_PERCENT = Code("%", "UCUM", "percent")
# A label with no code of its own is a lesion, and its words go into the report as text.
_CODES = {"polyp": Code("441456002", "SCT", "Polyp"), "bleeding": codes.SCT.Hemorrhage}


def write_dicom(review: Review, folder: Path, study_of: Path | None) -> list[str]:
    """Rejected findings are left out. The patient and study are those of the DICOM input."""
    header = study_header(review, study_of)
    series_uid = hd.UID()
    captures: list[Dataset] = []
    groups = []
    for decision, finding in review.standing():
        if finding:
            capture, points = _capture(review, finding, header, series_uid, len(captures) + 1)
            captures.append(capture)
            groups.append(_region(decision, finding, capture, points))
    document = sr.ComprehensiveSR(
        evidence=captures or [header],
        content=_content(review, groups),
        series_instance_uid=hd.UID(),
        series_number=902,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=MAKER,
        is_complete=review.scan.status == "complete",
        record_evidence=False,
        series_description="endolens findings (research)",
    )
    files = {f"key-{number}.dcm": capture for number, capture in enumerate(captures, 1)}
    for name, dataset in (files | {REPORT: document}).items():
        with replacing(folder / name) as partial:
            dataset.save_as(partial)
    for stale in folder.glob("key-*.dcm"):
        if stale.name not in files and stale.stem.removeprefix("key-").isdecimal():
            stale.unlink()
    if header.PatientID or header.PatientName:
        return []
    return ["The files name no patient. To file them under one, give --study-of."]


def _capture(
    review: Review, finding: Finding, header: Dataset, series_uid: str, number: int
) -> tuple[Dataset, Outline]:
    """A finding's picture with its outline drawn in, and that outline in the picture's pixels."""
    picture = read_image(review.scan.folder / finding.picture)
    left, top, right, bottom = finding.field_xyxy
    height, width = picture.shape[:2]
    points = tuple(
        (round((x - left) * width / (right - left)), round((y - top) * height / (bottom - top)))
        for x, y in polygon(finding.outline, finding.box_xyxy)
    )
    drawing.draw_outline(picture, points)
    capture = hd.sc.SCImage(
        pixel_array=picture,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=header.StudyInstanceUID,
        series_instance_uid=series_uid,
        series_number=901,
        sop_instance_uid=hd.UID(),
        instance_number=number,
        manufacturer=MAKER,
        series_description="endolens key frames (research)",
        specific_character_set=UTF8,
    )
    capture.copy_patient_and_study_information(header)
    # highdicom insists on an orientation, but an endoscope's is unknown.
    capture["PatientOrientation"].clear()
    capture.Laterality = ""
    capture.LossyImageCompression = "01"
    capture.ImageComments = f"Finding {finding.id}, frame {finding.best_frame}"
    return capture, points


def _region(
    decision: Decision, finding: Finding, capture: Dataset, points: Outline
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(hd.UID(), finding.id),
        referenced_region=sr.ImageRegion(
            sr.GraphicTypeValues.POLYLINE,
            np.array([*points, points[0]], float),
            sr.SourceImageForRegion.from_source_image(capture),
        ),
        finding_type=_CODES.get(decision.label.lower(), codes.SCT.Lesion),
        measurements=[
            sr.Measurement(codes.DCM.CertaintyOfFinding, round(100 * finding.score, 1), _PERCENT)
        ],
    )
    group[0].ContentSequence.append(_comment(_describe(decision)))
    if finding.doubted:
        group[0].ContentSequence.append(_comment("The second model doubts this finding."))
    return group


def _describe(decision: Decision) -> str:
    time = "" if decision.time_s is None else f", {decision.time_s:.2f} s"
    verdict = {
        "undecided": "Not confirmed by a reader.",
        "accepted": "Accepted by a reader.",
        "missed": "Marked by a reader, and missed by the model.",
    }[decision.verdict]
    return f"{decision.label} at frame {decision.frame}{time}. {verdict} {decision.note}".strip()


def _comment(text: str) -> sr.TextContentItem:
    printable = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return sr.TextContentItem(codes.DCM.Comment, printable, _CONTAINS)


def _content(
    review: Review, groups: list[sr.PlanarROIMeasurementsAndQualitativeEvaluations]
) -> sr.ContainerContentItem:
    """The tree of TID 1500. highdicom's own class for it refuses a study with no findings."""
    model = review.scan.report.model
    device = sr.DeviceObserverIdentifyingAttributes(
        generate_uid(entropy_srcs=[MAKER, model.fingerprint]), MAKER, model_name=model.name
    )
    root = sr.ContainerContentItem(codes.DCM.ImagingMeasurementReport, template_id="1500")
    children = [
        *sr.LanguageOfContentItemAndDescendants(sr.templates.DEFAULT_LANGUAGE),
        *sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
        ),
        sr.CodeContentItem(
            codes.DCM.ProcedureReported,
            codes.SCT.Endoscopy,
            sr.RelationshipTypeValues.HAS_CONCEPT_MOD,
        ),
    ]
    sections = (
        (codes.DCM.ImagingMeasurements, [group[0] for group in groups]),
        (_EVALUATIONS, [_comment(line) for line in _summary(review) if line.strip()]),
    )
    for name, items in sections:
        if items:
            section = sr.ContainerContentItem(name, relationship_type=_CONTAINS)
            section.ContentSequence = Sequence(items)
            children.append(section)
    root.ContentSequence = Sequence(children)
    return root


def _summary(review: Review) -> list[str]:
    report, coverage = review.scan.report, review.scan.coverage
    entries = [decision for decision, _ in review.entries()]
    rejected = sum(decision.verdict == "rejected" for decision in entries)
    return [
        shortfall(report),
        "The pictures are synthetic." if report.source.synthetic else "",
        f"Findings of the model: {len(report.findings) + report.omitted}. Rejected by a reader: "
        f"{rejected}. Below the cut of the list: {report.omitted}.",
        *(_describe(decision) for decision in entries if decision.verdict == "missed"),
        f"Of {coverage.frames} frames, {coverage.analysed} were analysed, "
        f"{coverage.not_assessable} were not assessable and {coverage.unreadable} were not read.",
        f"Model {report.model.name}. {report.model.summary}",
        *report.model.limits,
        f"Checked by a second model, {report.checker.name}." if report.checker else "",
        "endolens is research software, not a medical device.",
    ]
