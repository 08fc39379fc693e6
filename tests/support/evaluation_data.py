"""Small data sets and predictions whose scores can be worked out on paper."""

import csv

import numpy as np
from PIL import Image
from support.toy_models import toy_frame

SIZE_HW = (96, 128)


def box_mask(*boxes_xyxy, size_hw=SIZE_HW):
    mask = np.zeros(size_hw, np.uint8)
    for left, top, right, bottom in boxes_xyxy:
        mask[top:bottom, left:right] = 255
    return mask


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({name: 0 for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_data(folder, cases):
    """A manifest. A case's `truth` boxes make its mask, and its `shown` boxes are painted blue."""
    rows = []
    for index, case in enumerate(cases):
        row = {"image": f"images/{index}.png", "source": "data"} | case
        truth = row.pop("truth", None)
        shown = row.pop("shown", truth or ())
        save(folder / row["image"], toy_frame(*shown, size_hw=SIZE_HW, seed=index))
        if truth is not None:
            row["mask"] = f"truth/{index}.png"
            save(folder / row["mask"], box_mask(*truth))
        rows.append(row)
    return write_table(folder / "data.csv", rows)
