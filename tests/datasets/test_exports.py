import base64
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from PIL import Image
from pycocotools import mask as coco_mask
from support.data_files import SIZE_HW, block, save, save_images, tissue

from endolens.core.errors import DatasetError
from endolens.datasets.drawings import Polygon
from endolens.datasets.load import load_dataset, read_dataset
from endolens.datasets.manifest import write_manifest
from endolens.datasets.samples import load_mask

BOX = (10, 20, 40, 50)
CORNERS = [[10, 20], [40, 20], [40, 50], [10, 50]]
HOLE = [[20, 30], [30, 30], [30, 40], [20, 40]]
RING = block() & ~block((20, 30, 30, 40))


@pytest.fixture
def root(tmp_path):
    save_images(tmp_path / "set" / "images", "a.png")
    return tmp_path / "set"


def coco(root, *annotations, name="a.png", where="annotations/instances_val2017.json", size=60):
    document = {
        "images": [{"id": 3, "file_name": name, "height": size, "width": 100}],
        "categories": [{"id": 1, "name": "Polyp"}, {"id": 2, "name": "snare"}],
        "annotations": [{"image_id": 3, "category_id": 1, **item} for item in annotations],
    }
    return save(root / where, json.dumps(document))


def cvat(root, shapes):
    image = f'<image id="0" name="a.png" width="100" height="60">{shapes}</image>'
    return save(root / "annotations.xml", f"<annotations>{image}</annotations>")


def labelme(root, *shapes):
    shapes = [{"label": "polyp", **shape} for shape in shapes]
    document = {"imagePath": "..\\old\\b.png", "imageHeight": 60, "imageWidth": 100}
    return save(root / "images" / "a.json", json.dumps({**document, "shapes": shapes}))


def voc(root, stem="a", objects=True):
    edges = "<xmin>10</xmin><ymin>20</ymin><xmax>40.0</xmax><ymax>50</ymax>"
    found = f"<object><name>polyp</name><bndbox>{edges}</bndbox></object>" * objects
    return save(root / f"Annotations/{stem}.xml", f"<annotation>{found}</annotation>")


def yolo(root, line):
    save(root / "data.yaml", "names:\n  0: ulcer\n  1: polyp\n")
    return save(root / "labels" / "a.txt", line)


def run_lengths(flat):
    return np.diff([0, *np.flatnonzero(np.diff(flat, prepend=False)), flat.size]).tolist()


def compressed(mask):
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def points(corners):
    return ";".join(f"{x},{y}" for x, y in corners)


def brushed(root):
    png = save(root.parent / "patch.png", RING[20:50, 10:40]).read_bytes()
    shape = {"shape_type": "mask", "points": [[10, 20], [39, 49]]}
    labelme(root, {**shape, "mask": base64.b64encode(png).decode()})


RLE = ", ".join(map(str, run_lengths(RING[20:50, 10:40].ravel())))
COUNTS = {"size": SIZE_HW, "counts": run_lengths(RING.ravel("F"))}
EXPORTS = {
    "COCO box": (lambda r: coco(r, {"bbox": [10, 20, 30, 30], "segmentation": []}), None),
    "COCO polygon": (lambda r: coco(r, {"segmentation": [np.ravel(CORNERS).tolist()]}), block()),
    "COCO counts": (lambda r: coco(r, {"segmentation": COUNTS}), RING),
    "COCO compressed": (lambda r: coco(r, {"segmentation": compressed(RING)}), RING),
    "CVAT box": (
        lambda r: cvat(r, '<box label="polyp" xtl="10" ytl="20" xbr="40" ybr="50"/>'),
        None,
    ),
    "CVAT brush": (
        lambda r: cvat(
            r, f'<mask label="polyp" rle="{RLE}" left="10" top="20" width="30" height="30"/>'
        ),
        RING,
    ),
    "CVAT hole": (
        lambda r: cvat(
            r,
            f'<polygon label="background" points="{points(HOLE)}" z_order="1"/>'
            f'<polygon label="polyp" points="{points(CORNERS)}" z_order="0"/>',
        ),
        RING,
    ),
    "LabelMe box": (
        lambda r: labelme(r, {"shape_type": "rectangle", "points": [[40, 50], [10, 20]]}),
        None,
    ),
    "LabelMe hole": (
        lambda r: labelme(r, {"points": CORNERS}, {"points": HOLE, "label": "_background_"}),
        RING,
    ),
    "LabelMe keyhole": (
        lambda r: labelme(r, {"points": [*CORNERS, CORNERS[0], *HOLE, HOLE[0]]}),
        RING,
    ),
    "LabelMe brush": (brushed, RING),
    "Pascal VOC box": (voc, None),
    "YOLO box": (lambda r: yolo(r, "1 0.25 0.58333 0.3 0.5\n"), None),
    "YOLO polygon": (lambda r: yolo(r, "1 .1 .3333 .4 .3333 .4 .8333 .1 .8333"), block()),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_known_answers_on_an_image_that_is_not_square(root, name):
    write, expected = EXPORTS[name]
    write(root)
    files = set(root.rglob("*"))
    dataset = load_dataset(root)
    assert dataset.forms == {root: name.rpartition(" ")[0]}
    write_manifest(root.parent / "out" / "m.csv", dataset.samples)
    for (sample,) in (dataset.samples, load_dataset(root.parent / "out" / "m.csv").samples):
        assert (sample.label, sample.boxes) == ("polyp", (BOX,))
        assert np.array_equal(load_mask(sample, SIZE_HW), expected)
    assert set(root.rglob("*")) == files


@given(st.integers(0, 10_000))
def test_polygons_hold_the_pixel_centres_that_matplotlib_finds(seed):
    corners = np.random.default_rng(seed).uniform(-20, 120, (7, 2))
    centres = np.argwhere(np.ones(SIZE_HW))[:, ::-1] + 0.5
    expected = Outline(corners).contains_points(centres).reshape(SIZE_HW)
    assert np.array_equal(Polygon(tuple(map(tuple, corners))).cover(SIZE_HW), expected)


def test_irregular_compressed_counts_match_pycocotools(root):
    mask = tissue(1)[..., 0] > 200
    (sample,) = load_dataset(coco(root, {"segmentation": compressed(mask)})).samples
    assert np.array_equal(load_mask(sample, SIZE_HW), mask)
    assert sample.split == "val"


def test_a_turned_ellipse(root):
    cvat(root, '<ellipse label="polyp" cx="50" cy="30" rx="20" ry="10" rotation="90"/>')
    (sample,) = load_dataset(root).samples
    assert sample.boxes == ((40, 10, 60, 50),)
    assert load_mask(sample, SIZE_HW).sum() == pytest.approx(np.pi * 200, rel=0.02)


def test_yolo_is_relative_to_the_upright_picture(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    save(tmp_path / "images/a.jpg", tissue(0, (100, 60)), exif=exif)
    yolo(tmp_path, "1 0.25 0.58333 0.3 0.5")
    assert load_dataset(tmp_path / "data.yaml").samples[0].boxes == (BOX,)


def test_a_class_renamed_to_normal_leaves_the_mask(root):
    snare = {"category_id": 2, "segmentation": [[60, 0, 90, 0, 90, 30]]}
    coco(root, {"segmentation": compressed(block())}, snare)
    assert load_dataset(root).samples[0].label == "polyp + snare"
    (sample,) = load_dataset(root, {"snare": "normal"}).samples
    assert (sample.label, sample.boxes) == ("polyp", (BOX,))
    assert np.array_equal(load_mask(sample, SIZE_HW), block())


def test_an_empty_annotation_is_normal_and_a_missing_one_is_an_error(root):
    save_images(root / "images", "b.png", "c.png")
    voc(root)
    voc(root, "b", objects=False)
    save(root / "ImageSets/Main/train.txt", "a\n")
    save(root / "ImageSets/Main/test.txt", "b\n")
    dataset = read_dataset(root)
    assert [(s.label, s.split) for s in dataset.samples] == [("polyp", "train"), ("normal", "test")]
    assert [problem.kind for problem in dataset.problems] == ["no annotation"]


def test_equal_names_in_two_splits_keep_their_own_labels(tmp_path):
    for split, number in (("train", 0), ("valid", 1)):
        save_images(tmp_path / split / "images", "a.png")
        save(tmp_path / split / "labels/a.txt", f"{number} .5 .5 .2 .2")
    found = [(s.split, s.label) for s in load_dataset(tmp_path).samples]
    assert found == [("train", "class 0"), ("val", "class 1")]


EMPTY = [
    coco,
    lambda r: cvat(r, ""),
    labelme,
    lambda r: voc(r, objects=False),
    lambda r: yolo(r, ""),
]


@pytest.mark.parametrize("write", EMPTY)
def test_an_export_without_labels_is_refused(root, write):
    write(root)
    with pytest.raises(DatasetError, match="no labels at all"):
        load_dataset(root)


def test_an_annotation_cannot_reach_outside_its_folder(root):
    (outside,) = save_images(root.parent / "private", "a.png")
    for name in (str(outside), "../../private/a.png", "..\\..\\private\\a.png"):
        with pytest.raises(DatasetError, match="not among the images"):
            load_dataset(coco(root, {"bbox": [1, 1, 5, 5]}, name=name))


ENTITY = '<!DOCTYPE a [<!ENTITY e "x">]><annotations>&e;</annotations>'
HUGE = {"size": SIZE_HW, "counts": [0, 10**12]}
FAULTS = {
    "entities": lambda r: save(r / "a.xml", ENTITY),
    "not valid XML": lambda r: save(r / "a.xml", "<annotation>"),
    "not valid JSON": lambda r: save(r / "a.json", "[" * 100_000),
    "do not add up": lambda r: coco(r, {"segmentation": HUGE}),
    "limit": lambda r: cvat(
        r, '<mask label="a" rle="1" left="0" top="0" width="1e6" height="1e6"/>'
    ),
    "over 1,000 shapes": lambda r: coco(r, *[{"bbox": [1, 1, 5, 5]}] * 1001),
    "annotated at 100 x 90": lambda r: coco(r, {"bbox": [1, 1, 5, 5]}, size=90),
    "covers no pixel": lambda r: coco(r, {"bbox": [200, 1, 5, 5]}),
    "'bbox' is missing": lambda r: coco(r, {}),
    "not pixels": lambda r: yolo(r, "1 25 35 30 30"),
    "class 5": lambda r: yolo(r, "5 .5 .5 .1 .1"),
    "encloses no area": lambda r: labelme(r, {"shape_type": "point", "points": [[1, 1]]}),
    "CVAT for images": lambda r: save(r / "a.xml", "<annotations><track/></annotations>"),
    "LabelMe and Pascal VOC": lambda r: (voc(r), labelme(r, {"points": CORNERS})),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_annotation_names_its_fault(root, message):
    FAULTS[message](root)
    with pytest.raises(DatasetError, match=message):
        load_dataset(root)


def test_a_manifest_written_into_the_folder_does_not_change_how_it_is_read(root):
    labelme(root, {"points": CORNERS})
    before = load_dataset(root)
    write_manifest(root / "splits" / "split.csv", before.samples)
    assert load_dataset(root) == before
