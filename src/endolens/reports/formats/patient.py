"""The patient and the study under which an archive files the results."""

from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.misc import is_dicom
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from endolens.core.errors import InputError
from endolens.media.folders import list_media
from endolens.reports.decisions import Review
from endolens.reports.formats.source import open_source, source_path, was_live

UTF8 = "ISO_IR 192"
_REQUIRED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_OPTIONAL = ("StudyInstanceUID", "IssuerOfPatientID", "StudyDescription")


def study_header(review: Review, study_of: Path | None) -> Dataset:
    """From `study_of`, or from the input if it is DICOM, or else a new study of no patient."""
    if study_of and not (study_of.is_file() and is_dicom(study_of)):
        raise InputError(f"{study_of} is not a DICOM file. Give any file of the patient's study.")
    headers = [_read_header(path) for path in ([study_of] if study_of else _dicom_inputs(review))]
    if len({(one.get("PatientID"), one.get("StudyInstanceUID")) for one in headers}) > 1:
        raise InputError(
            f"{review.name} mixes several patients or DICOM studies. Scan each one separately."
        )
    header = Dataset()
    header.SpecificCharacterSet = UTF8
    header.SOPClassUID = SecondaryCaptureImageStorage
    header.SOPInstanceUID = header.SeriesInstanceUID = generate_uid()
    header.StudyInstanceUID = generate_uid(entropy_srcs=[review.scan.report.source.fingerprint])
    for keyword in _REQUIRED + _OPTIONAL:
        value = str(headers[0].get(keyword) or "") if headers else ""
        if value or keyword in _REQUIRED:
            setattr(header, keyword, value or None)
    return header


def _read_header(path: Path) -> Dataset:
    return dcmread(path, stop_before_pixels=True, specific_tags=[*_REQUIRED, *_OPTIONAL])


def _dicom_inputs(review: Review) -> list[Path]:
    if was_live(review):
        return []
    open_source(review)  # another file in its place would be another patient's
    path = source_path(review)
    files = [path]
    if path.is_dir():
        listing = list_media(path)
        files = [path / name for name in listing.stills or listing.videos]
    return list(filter(is_dicom, files))
