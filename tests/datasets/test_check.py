import csv
import json
import subprocess
import sys
from collections import Counter

import pytest
from sklearn.metrics import cohen_kappa_score
from support.data_files import block, save, save_images, tissue

import endolens
from endolens.core.errors import InputError

HEADER = "image,mask,label,boxes,group,source,split\n"


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    root = tmp_path_factory.mktemp("息肉 [1] 50%#")
    masks = {
        "good": block(),
        "empty": block((0, 0, 0, 0)),
        "speck": block((5, 5, 7, 7)),
        "inverted": ~block(),
        "half": block(size_hw=(30, 50), box_xyxy=(5, 5, 20, 20)),
        "square": block(size_hw=(60, 60)),
        "classes": block().astype("uint8") + 2 * block((60, 10, 90, 40)).astype("uint8"),
    }
    rows = []
    for name, mask in masks.items():
        save_images(root, f"{name}.png")
        save(root / f"m-{name}.png", mask)
        rows.append(f"{name}.png,m-{name}.png,polyp,,{name},a,train")
    save_images(root, "marked.png", "boxed.png", "bare.png")
    save(root / "broken.png", "not a picture")
    save(root / "x.png", tissue(1))
    save(root / "y.png", tissue(1)[:, ::-1])
    rows += [
        "marked.png,m-good.png,normal,,good,a,test",
        'boxed.png,m-good.png,<b>polyp,"[[200,0,300,9]]",b,a,train',
        "bare.png,,polyp,,c,a,train",
        "broken.png,m-good.png,polyp,,d,a,train",
        "lost.png,m-good.png,polyp,,e,a,train",
        "x.png,m-good.png,polyp,,f,a,train",
        "y.png,,normal,,,b,test",
    ]
    return save(root / "data.csv", HEADER + "\n".join(rows))


def test_every_problem_is_found_in_one_pass(flawed, tmp_path, cli):
    done = cli("check", flawed, "-o", tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
    problems = json.loads((tmp_path / "check.json").read_text())["problems"]
    assert Counter(p["kind"] for p in problems if p["error"]) == dict.fromkeys(
        [
            "picture in two splits",
            "patient in two splits",
            "missing file",
            "empty mask",
            "mask of another shape",
            "unusable mask",
            "normal with a lesion",
            "box outside image",
            "unreadable image",
            "no mask",
        ],
        1,
    )
    assert {p["kind"] for p in problems if not p["error"]} == {
        "tiny mask",
        "inverted mask",
        "mask of another size",
        "sources overlap",
        "copies disagree",
        "near duplicate",
        "class absent from a split",
        "no patient",
    }
    assert "x.png (train) and y.png (test): flipped" in done.stdout
    page = (tmp_path / "check.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;polyp" in page
    assert "<b>" not in page
    assert page.count("data:image/jpeg") > 10


def test_leaks_between_two_inputs_are_found(tmp_path):
    for folder in ("train", "test"):
        save_images(tmp_path / folder, "polyp/a.png", f"normal/{folder}.png")
    result = endolens.check([tmp_path / "train", tmp_path / "test"])
    assert [problem.kind for problem in result.audit.errors] == ["picture in two splits"]


def test_check_and_split_need_no_extra(tmp_path):
    save_images(tmp_path / "data", *(f"{label}/{n}.png" for label in "ab" for n in range(4)))
    code = (
        "import sys, endolens; endolens.split('data', 'out');"
        "assert endolens.check('out/split.csv', 'out', against='data').passed;"
        "print({'torch', 'scipy', 'sklearn', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"set()"


def test_a_second_reading_is_a_blind_fifth_and_is_never_overwritten(tmp_path):
    save_images(tmp_path, *(f"{n}.png" for n in range(20)))
    labels = {f"{n}.png": "abc"[n % 3] for n in range(20)}
    data = save(tmp_path / "d.csv", "image,label\n" + "\n".join(map(",".join, labels.items())))
    sheet = endolens.check(data, tmp_path, second_reading=True).second_reading
    rows = list(csv.DictReader(sheet.read_text().splitlines()))
    assert len({row["image"] for row in rows}) == 4
    assert {row["label"] for row in rows} == {""}
    with pytest.raises(InputError, match="reader's work"):
        endolens.check(data, tmp_path, second_reading=True)

    second = {name: "a" if n % 4 == 0 else label for n, (name, label) in enumerate(labels.items())}
    save(sheet, "image,label\n" + "\n".join(map(",".join, second.items())))
    figures = endolens.check(data, tmp_path, against=sheet).agreement.figures
    kappa = cohen_kappa_score(list(labels.values()), list(second.values()))
    assert figures["kappa"] == (pytest.approx(kappa), 20)
    assert figures["dice"] == (None, 0)


def test_agreement_of_masks_leaves_empty_pairs_undefined(tmp_path):
    for reader, box in (("one", (10, 20, 40, 50)), ("two", (25, 20, 55, 50))):
        save_images(tmp_path / reader / "images", "a.png", "b.png")
        save(tmp_path / reader / "masks/a.png", block(box))
        save(tmp_path / reader / "masks/b.png", block((0, 0, 0, 0)))
    result = endolens.check(tmp_path / "one", tmp_path / "out", against=tmp_path / "two")
    assert result.agreement.figures["dice"] == (0.5, 1)
    assert result.agreement.figures["same_class"] == (1, 2)
    assert "overlap 0.50" in result.page.read_text(encoding="utf-8")


def test_the_published_flaws_of_pranets_test_sets(real_data, tmp_path):
    lines = (real_data / "pranet.csv").read_text().splitlines()
    rows = "\n".join(line for line in lines if "cvc-colondb" in line)
    data = save(tmp_path / "d.csv", f"{lines[0]}\n" + rows.replace("cvc-c", f"{real_data}/cvc-c"))
    kinds = endolens.check(data).audit.by_kind
    assert len(kinds["exact duplicate", False]) == 380 - 346
    assert (
        kinds["sources overlap", False][0].message
        == "All 60 images of cvc-300 are also in colondb."
    )
