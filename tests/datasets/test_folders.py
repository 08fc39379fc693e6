import gzip
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from support.data_files import block, save, save_images, tissue

import endolens
from endolens.core.errors import DatasetError
from endolens.datasets.load import load_dataset, read_dataset
from endolens.datasets.samples import load_image


def lay_out(root, *names):
    for name in names:
        save(root / name, block())
    return root


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("Images/{}.JPG", "GT/{}_mask.png"),
        ("Original/{}.tif", "Ground Truth/p{}.tif"),
        ("photos/{}.png", "labels/{}-gt.png"),
        ("imgs/image_{}.png", "masks/mask_{}.png"),
        ("C1/images_C1/{}.jpg", "C1/masks_C1/{}_mask.jpg"),
        ("own-seg/images/{}.jpg", "own-seg/masks/{}.jpg"),
        ("{}.png", "masks/{}.png"),
        ("images/{}.jpg", "masks/{}.jpg.png"),
        ("{}.jpg", "{}_mask.png"),
        ("{}.tiff", "p{}.tiff"),
    ],
)
def test_masks_are_paired_by_name(tmp_path, image, mask):
    lay_out(tmp_path, *(form.format(n) for n in (1, 2, 10) for form in (image, mask)))
    for litter in ("Thumbs.db", "._1.jpg"):
        save((tmp_path / image).with_name(litter), "litter")
    dataset = load_dataset(tmp_path)
    assert [(s.image, s.mask) for s in dataset.samples] == [
        (tmp_path / image.format(n), tmp_path / mask.format(n)) for n in (1, 2, 10)
    ]
    assert dataset.forms == {tmp_path: "images and masks"}
    assert not dataset.problems


def test_every_pairing_conflict_is_listed_and_missing_is_not_negative(tmp_path):
    images = ("a.jpg", "a.png", "b.png", "c.png", "d.png", "normal/e.png")
    masks = ("a.png", "c.png", "c_mask.png", "d.png", "z.png")
    lay_out(tmp_path, *(f"images/{name}" for name in images), *(f"masks/{name}" for name in masks))
    dataset = read_dataset(tmp_path)
    kinds = sorted(problem.kind for problem in dataset.problems)
    assert kinds == ["mask without image", "name conflict", "name conflict", "no mask"]
    assert [(s.image.stem, s.label) for s in dataset.samples] == [("d", None), ("e", "normal")]


@pytest.mark.parametrize(
    "pattern",
    ["{split}/{role}/{who}/1.png", "{role}/{split}/{who}/1.png", "{split}_{role}/{who}/1.png"],
)
def test_folders_name_splits_and_patients(tmp_path, pattern):
    places = [("train", "ann"), ("train", "bo"), ("valid", "ann")]
    for split, who in places:
        lay_out(
            tmp_path, *(pattern.format(split=split, who=who, role=r) for r in ("images", "masks"))
        )
    samples = load_dataset(tmp_path).samples
    assert [(s.split, s.group) for s in samples] == [
        ("train", "ann"),
        ("train", "bo"),
        ("val", "ann"),
    ]
    assert all(str(s.mask).replace("masks", "images") == str(s.image) for s in samples)


def test_a_table_beside_the_masks_adds_the_patients(tmp_path):
    lay_out(tmp_path, "images/a.png", "masks/a.png")
    save(tmp_path / "info.csv", "filename,patient,site\na.png,p7,rectum\n")
    (sample,) = load_dataset(tmp_path).samples
    assert (sample.mask, sample.group) == (tmp_path / "masks/a.png", "p7")
    assert sample.extra["site"] == "rectum"


@pytest.mark.parametrize(
    ("pattern", "grouped"),
    [
        ("{label}/{who}.png", False),
        ("GastroVision/{label}/{who}.png", False),
        ("train/{label}/{who}.png", False),
        ("{label}/{who}/1.png", True),
        ("{who}/{label}/1.png", True),
    ],
)
def test_class_folders(tmp_path, pattern, grouped):
    cases = [("Colon polyps", "x1"), ("Colon polyps", "x2"), ("Ulcer", "x3")]
    lay_out(tmp_path, *(pattern.format(label=label, who=who) for label, who in cases))
    assert [(s.label, s.group) for s in load_dataset(tmp_path).samples] == [
        (label.lower(), who if grouped else None) for label, who in cases
    ]


def test_folders_of_patients_are_not_classes(tmp_path):
    samples = load_dataset(lay_out(tmp_path, "case_1/1.png", "case_2/1.png")).samples
    assert [(s.label, s.group) for s in samples] == [(None, "case_1"), (None, "case_2")]


def test_ambiguous_folders_are_refused(tmp_path):
    with pytest.raises(DatasetError, match="holds no images"):
        load_dataset(tmp_path)
    with pytest.raises(DatasetError, match="If one is a mask"):
        load_dataset(lay_out(tmp_path / "flat", "a.jpg", "a.png"))
    with pytest.raises(DatasetError, match="in no class"):
        load_dataset(lay_out(tmp_path / "stray", "polyp/a.png", "b.png"))


def test_pranets_archive(tmp_path):
    files = {
        "TrainDataset/image/25.png": ("clinicdb", "clinicdb-1", "train"),
        "TrainDataset/image/cju0a.png": ("kvasir", None, "train"),
        "TestDataset/CVC-ClinicDB/images/26.png": ("clinicdb", "clinicdb-2", "test"),
        "TestDataset/CVC-ColonDB/images/149.png": ("colondb", "colondb-7", "test"),
        "TestDataset/CVC-300/images/149.png": ("cvc-300", "colondb-7", "test"),
        "TestDataset/ETIS-LaribPolypDB/images/1.png": ("etis", None, "test"),
        "TestDataset/Kvasir/images/cju0b.png": ("kvasir", None, "test"),
    }
    lay_out(tmp_path, *files, *(n.replace("image", "mask") for n in files))
    samples = load_dataset(tmp_path).samples
    found = {
        s.image.relative_to(tmp_path).as_posix(): (s.source, s.group, s.split) for s in samples
    }
    assert found == files
    assert {sample.label for sample in samples} == {"polyp"}


def test_etis_as_published(tmp_path):
    root = lay_out(tmp_path / "ETIS-LaribPolypDB", "ETIS-LaribPolypDB/7.tif", "Ground Truth/p7.tif")
    (sample,) = load_dataset(root).samples
    assert (sample.source, sample.mask.name) == ("etis", "p7.tif")


def test_kvasir_capsule(tmp_path):
    save_images(tmp_path / "labelled_images", "Erosion/v1_1.jpg", "Ulcer/v2_5.jpg")
    save(
        tmp_path / "metadata.csv",
        "filename;video_id;finding_class;x1;y1;x2;y2;x3;y3;x4;y4\n"
        "v1_1.jpg;v1;Erosion;9;3;30;3;30;20;9;20\nv1_1.jpg;v1;Pylorus;;;\nv2_5.jpg;v2;Ulcer;;;\n",
    )
    save(tmp_path / "official_splits/split_0.csv", "filename,label\nv1_1.jpg,Erosion\n")
    second = save(tmp_path / "official_splits/split_1.csv", "filename,label\nv2_5.jpg,Ulcer\n")
    assert [(s.label, s.boxes, s.group, s.split) for s in load_dataset(tmp_path).samples] == [
        ("erosion + pylorus", ((9, 3, 30, 20),), "v1", "train"),
        ("ulcer", (), "v2", "test"),
    ]
    assert [sample.group for sample in load_dataset(second).samples] == ["v2"]
    assert load_dataset(tmp_path, {"erosion + pylorus": "erosion"}).samples[0].label == "erosion"


@pytest.fixture
def packed(tmp_path, monkeypatch):
    monkeypatch.setenv("ENDOLENS_CACHE", str(tmp_path / "cache"))
    (tmp_path / "packed").mkdir()
    return tmp_path / "packed"


def test_mnist_is_unpacked_outside_its_folder(packed):
    digits = np.random.default_rng(0).integers(256, size=(2, 28, 28), dtype=np.uint8)
    images = packed / "t10k-images-idx3-ubyte.gz"
    images.write_bytes(gzip.compress(struct.pack(">4I", 2051, 2, 28, 28) + digits.tobytes()))
    (packed / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I2B", 2049, 2, 7, 0))
    samples = load_dataset(packed).samples
    assert [(s.label, s.split) for s in samples] == [("7", "test"), ("0", "test")]
    assert (load_image(samples[1])[..., 0] == digits[1]).all()
    assert len(list(packed.rglob("*"))) == 2
    images.write_bytes(images.read_bytes()[:100])
    with pytest.raises(DatasetError, match="cut off"):
        load_dataset(packed)


@pytest.mark.parametrize("protocol", [None, 2, 4, 5])
def test_cifar_100(packed, protocol):
    picture = tissue(0, (32, 32))
    planes = picture.transpose(2, 0, 1).reshape(1, -1)
    if protocol:
        (packed / "meta").write_bytes(pickle.dumps({"fine_label_names": ["a", "bee"]}, protocol))
        (packed / "train").write_bytes(
            pickle.dumps({b"data": planes, b"fine_labels": [1]}, protocol)
        )
    else:
        save(packed / "fine_label_names.txt", "a\nbee\n")
        (packed / "train.bin").write_bytes(bytes([0, 1]) + planes.tobytes())
    (sample,) = load_dataset(packed).samples
    assert (sample.label, sample.split) == ("bee", "train")
    assert (load_image(sample) == picture).all()


def test_a_pickle_runs_nothing(packed):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (packed / "touched",)

    for name in ("meta", "train"):
        (packed / name).write_bytes(pickle.dumps(Toucher()))
    with pytest.raises(DatasetError, match="asks to run"):
        load_dataset(packed)
    assert not (packed / "touched").exists()


@pytest.mark.parametrize(
    "patients", [("P001", "P002"), ("patient_data/case1", "patient_data/case2")]
)
def test_a_folder_for_each_patient_gives_the_groups(tmp_path, patients):
    lay_out(tmp_path, *(f"{p}/{role}/1.png" for p in patients for role in ("images", "masks")))
    groups = [sample.group for sample in load_dataset(tmp_path).samples]
    assert groups == [patient.rpartition("/")[2] for patient in patients]


def test_the_masks_of_a_voc_export_are_read(tmp_path):
    lay_out(tmp_path, "JPEGImages/1.jpg", "SegmentationClass/1.png", "SegmentationObject/1.png")
    save(tmp_path / "Annotations/1.xml", "<annotation><filename>1.jpg</filename></annotation>")
    (sample,) = load_dataset(tmp_path).samples
    assert (sample.mask, sample.label) == (tmp_path / "SegmentationClass/1.png", None)


def test_a_diagnosis_beside_masks_does_not_erase_a_lesion(tmp_path):
    lay_out(tmp_path, "images/1.jpg", "masks/1.png")
    save(tmp_path / "histology.csv", "file,patient,diagnosis\n1.jpg,ann,normal\n")
    (sample,) = load_dataset(tmp_path).samples
    assert (sample.label, sample.group, sample.extra["diagnosis"]) == (None, "ann", "normal")


@pytest.mark.parametrize("header", ["x,Patient No.", "x,patient_number", "group,Patient ID"])
def test_a_column_of_patients_is_found(tmp_path, header):
    lay_out(tmp_path, "1.jpg")
    table = save(tmp_path / "labels.csv", f"image,label,{header}\n1.jpg,polyp,,17\n")
    assert [sample.group for sample in load_dataset(table).samples] == ["17"]


def test_a_picture_that_cannot_be_read_is_not_dropped_from_its_class(tmp_path):
    lay_out(tmp_path, "normal/1.jpg", "polyp/2.jpg")
    save(tmp_path / "polyp/3.heic", "a format that we lack")
    errors = [problem.message for problem in endolens.check(tmp_path).problems if problem.error]
    assert ["3.heic" in message for message in errors] == [True]
