import csv
import io

import pytest
from openpyxl import Workbook
from support.data_files import block, save, save_images

from endolens.core.errors import DatasetError
from endolens.datasets import sheets
from endolens.datasets.load import load_dataset, read_dataset
from endolens.datasets.manifest import write_manifest
from endolens.datasets.samples import Sample, fingerprint, load_mask

ROWS = [
    ["image", "label", "boxes", "group", "split", "hospital"],
    ["frames/a.png", "polyp", "[[1,2,30,40]]", "Müller", "train", "Zürich"],
    ["frames/b.png", "érosion", "", "007", "val", ""],
    ["frames/c.png", "normal", "", "", "test", "Århus; north"],
]


def text(rows=ROWS, **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue()


def workbook():
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["Labels"], [], *ROWS]:
        sheet.append([cell or None for cell in row])
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


SAVED = {
    "clean.csv": text().encode(),
    "semicolons.csv": text(delimiter=";").encode("utf-8-sig"),
    "windows.csv": text().encode("cp1252"),
    "unicode.txt": text(delimiter="\t").encode("utf-16"),
    "mac.csv": text(lineterminator="\r", quoting=csv.QUOTE_ALL).encode(),
    "hint.csv": ("sep=;\n" + text(delimiter=";")).encode(),
    "titled.csv": text([["File", "labels"], [], *ROWS[:2], [""] * 6, *ROWS[2:], []]).encode(),
    "margins.csv": text([["", *row, ""] for row in ROWS]).encode(),
    "typed.csv": text()
    .replace("image,label", "Image , LABEL")
    .replace("polyp", "Polyp ")
    .replace("val,", "Validation,")
    .replace("/", "\\")
    .encode(),
    "moved.csv": text().replace("frames/", "D:\\study\\frames\\").encode(),
    "stems.csv": text().replace("frames/", "").replace(".png", "").encode(),
    "book.xlsx": workbook(),
}


@pytest.fixture
def folder(tmp_path):
    save_images(tmp_path / "site" / "frames", "a.png", "b.png", "c.png")
    return tmp_path / "site"


@pytest.mark.parametrize("name", SAVED)
def test_a_table_is_the_same_however_it_was_saved(folder, name):
    (folder / name).write_bytes(SAVED[name])
    a, b, c = (folder / "frames" / f"{stem}.png" for stem in "abc")
    assert load_dataset([folder / name]).samples == [
        Sample(
            a, None, "polyp", ((1, 2, 30, 40),), "Müller", "site", "train", {"hospital": "Zürich"}
        ),
        Sample(b, None, "érosion", (), "007", "site", "val"),
        Sample(c, None, "normal", (), None, "site", "test", {"hospital": "Århus; north"}),
    ]


def test_other_column_names_are_recognised_and_reported(folder):
    table = save(folder / "t.csv", "File name,Diagnosis,Video,Patient ID\nA.PNG,Ulcer,v1,p1\n")
    dataset = load_dataset(folder)
    (sample,) = dataset.samples
    assert (sample.image.name, sample.label, sample.group) == ("a.png", "ulcer", "p1")
    assert "group from 'Patient ID'" in dataset.forms[table]


def test_every_bad_row_is_listed_at_once(folder):
    save_images(folder / "other", "a.png")
    rows = 'a.png,,\nb.png,"[[5,5,1,1]]",\nc.png,,holdout\nc.png,[[1,2,3,4]],\nlost/b.png,,\n,,test'
    with pytest.raises(DatasetError) as caught:
        load_dataset(save(folder / "t.csv", "image,boxes,split\n" + rows))
    for part in (
        "could be",
        "row 3: the boxes",
        "'holdout'",
        "more cells",
        "not exist",
        "no image",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "no 'image' column"),
        ("t.csv", "image,label\n", "lists no images"),
        ("t.csv", "image,label,Label\na,b,c", "two columns"),
        ("t.xlsx", "not a workbook", "not a readable table"),
        ("t.xls", "old", "Save a spreadsheet"),
    ],
)
def test_an_unusable_table_names_its_fault(folder, name, content, message):
    with pytest.raises(DatasetError, match=message):
        read_dataset(save(folder / name, content))


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES"])
def test_a_table_past_a_limit_is_refused(folder, monkeypatch, limit):
    monkeypatch.setattr(sheets, limit, 2)
    with pytest.raises(DatasetError, match="more than"):
        read_dataset(save(folder / "t.csv", text()))


def test_classes_are_renamed_and_merged(folder):
    table = save(folder / "t.csv", text())
    merged = load_dataset(table, {"Polyp": "lesion", "érosion": "Lesion"}).samples
    assert [sample.label for sample in merged] == ["lesion", "lesion", "normal"]
    assert load_dataset(table, {"polyp": "normal"}).samples[0].boxes == ()
    with pytest.raises(DatasetError, match="no class 'polip'"):
        load_dataset(table, {"polip": "lesion"})


def test_awkward_text_survives_a_round_trip_and_is_no_formula(tmp_path):
    (image,) = save_images(tmp_path, "=息肉 [1] 50%#.png")
    mask = save(tmp_path / "m.png", block())
    samples = [Sample(image, mask, "=1+1", (), '<b>, "x"', "@s", "test", {"部位": "-胃"})]
    for path in (tmp_path / "m.csv", tmp_path / "elsewhere" / "m.csv"):
        write_manifest(path, samples)
        assert load_dataset(path).samples == samples
        assert ",'=1+1," in path.read_text(encoding="utf-8")


def test_a_mask_is_scaled_only_if_its_proportions_fit(tmp_path):
    sample = Sample(tmp_path / "a.png", save(tmp_path / "m.png", block((5, 10, 20, 25), (30, 50))))
    assert (load_mask(sample, (60, 100)) == block()).all()
    with pytest.raises(DatasetError, match="100 x 100 but its mask is 50 x 30"):
        load_mask(sample, (100, 100))
    assert load_mask(Sample(sample.image, label="polyp"), (4, 4)) is None
    assert not load_mask(Sample(sample.image, label="normal"), (4, 4)).any()


def test_the_fingerprint_follows_content_and_not_place(tmp_path):
    here, there = (save_images(tmp_path / name, "a.png", "b.png") for name in "xy")
    before = fingerprint(map(Sample, here))
    assert before == fingerprint(map(Sample, reversed(there)))
    assert before != fingerprint(Sample(image, label="polyp") for image in here)
    save(there[0], block())
    assert before != fingerprint(map(Sample, there))


def test_a_little_utf8_is_not_mistaken_for_another_encoding(folder):
    table = save(folder / "t.csv", "image,source\na.png,[甲]|%\n")
    assert load_dataset(table).samples[0].source == "[甲]|%"
