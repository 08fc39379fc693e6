import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.uid import ExplicitVRLittleEndian, VLEndoscopicImageStorage, generate_uid
from support.reviewing import FIRST, by_time, save_decisions
from support.toy_models import toy_frame

import endolens

NAME = "Müller^Zoë"


def write_still(path, rgb, patient="P-17"):
    still = pydicom.Dataset()
    still.SpecificCharacterSet = "ISO_IR 100"
    still.SOPClassUID, still.SeriesInstanceUID = VLEndoscopicImageStorage, generate_uid()
    still.PatientName, still.PatientID, still.StudyDate = NAME, patient, "20240102"
    still.StudyInstanceUID = "1.2.826.0.1.3680043.8.498.1"
    still.set_pixel_data(rgb, "RGB", 8)
    still.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    path.parent.mkdir(exist_ok=True)
    still.save_as(path, enforce_file_format=True)
    return path


def texts(path):
    return [e.value for e in pydicom.dcmread(path).iterall() if e.keyword == "TextValue"]


@pytest.fixture(scope="module")
def reviewed(colon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    first, second = by_time(colon)
    changes = {
        first.id: {"verdict": "accepted", "note": "息肉\t\\"},
        second.id: {"verdict": "rejected"},
    }
    decisions = save_decisions(folder / "d.json", colon, changes, [(24, None)])
    return endolens.convert(colon, "dicom", folder / "out", decisions=decisions)


@pytest.fixture(scope="module", params=[(), (FIRST,)], ids=["clean", "lesion"])
def from_dicom(request, blue_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("still")
    still = write_still(folder / "still.dcm", toy_frame(*request.param))
    scan = endolens.scan(still, folder / "out", model=blue_model)
    assert len(scan.findings) == len(request.param)
    return endolens.convert(scan, "dicom")


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="install dicom3tools")
def test_every_file_passes_dciodvfy(reviewed, from_dicom):
    for path in [*reviewed.path.iterdir(), *from_dicom.path.iterdir()]:
        said = subprocess.run(["dciodvfy", path], capture_output=True, errors="replace").stderr
        assert "ComprehensiveSR" in said or "SCImage" in said
        assert not [line for line in said.splitlines() if "Error" in line]


def test_the_report_outlines_the_lesion_in_its_key_frame(reviewed):
    assert sorted(path.name for path in reviewed.path.iterdir()) == ["key-1.dcm", "report.dcm"]
    capture = pydicom.dcmread(reviewed.path / "key-1.dcm")
    (group,) = hd.sr.srread(
        reviewed.path / "report.dcm"
    ).content.get_planar_roi_measurement_groups()
    assert group.finding_type.meaning == "Polyp"
    assert group.roi.ContentSequence[0].referenced_sop_instance_uid == capture.SOPInstanceUID
    rows, columns = np.nonzero(capture.pixel_array[..., 2] > 190)
    assert group.roi.value.min(0) == pytest.approx((columns.min(), rows.min()), abs=6)
    assert group.roi.value.max(0) == pytest.approx((columns.max(), rows.max()), abs=6)
    said = " ".join(texts(reviewed.path / "report.dcm"))
    for words in ("Accepted by a reader. 息肉", "frame 24", "5 were not assessable", "what is red"):
        assert words in said
    assert "name no patient" in reviewed.notes[0]


def test_the_archive_gets_the_patient_and_the_page_does_not(from_dicom):
    for path in from_dicom.path.iterdir():
        result = pydicom.dcmread(path)
        assert (result.PatientName, result.PatientID, result.StudyDate) == (
            NAME,
            "P-17",
            "20240102",
        )
        assert result.StudyInstanceUID == "1.2.826.0.1.3680043.8.498.1"
    page = (from_dicom.path.parent / "review.html").read_text(encoding="utf-8")
    assert not [word for word in ("Müller", "u00fcller", "P-17") if word in page]


def test_a_video_joins_the_study_of_a_given_file(colon, tmp_path):
    still = write_still(tmp_path / "any.dcm", toy_frame())
    folder = endolens.convert(colon, "dicom", tmp_path / "out", study_of=still).path
    assert [pydicom.dcmread(path).PatientID for path in folder.iterdir()] == ["P-17"] * 3


def test_two_patients_are_never_filed_as_one(blue_model, tmp_path):
    for patient in "AB":
        write_still(tmp_path / "in" / f"{patient}.dcm", toy_frame(FIRST), patient)
    scan = endolens.scan(tmp_path / "in", tmp_path / "out", model=blue_model)
    with pytest.raises(endolens.InputError, match="several patients"):
        endolens.convert(scan, "dicom")
