"""Model folders whose rule is known: a lesion is whatever is blue."""

import numpy as np
import onnx
from onnx import parser

from endolens.core.files import file_digest
from endolens.runtime.card import GRAPH, WEIGHTS, Card, OperatingPoint, Preprocessing, write_card

MUCOSA = (200, 110, 90)
LESION = (60, 110, 220)

# The logit of a 4x4 cell is (blue - red - 25) / 20: -6.75 on MUCOSA and 6.75 on LESION.
_MAP = """
    pixels = Cast<to=1>(image)
    planes = Transpose<perm=[0,3,1,2]>(pixels)
    rule = Constant<value=float[1,3,1,1] {-0.05, 0.0, 0.05}>()
    offset = Constant<value=float[1] {-1.25}>()
    fine = Conv(planes, rule, offset)
    cells = AveragePool<kernel_shape=[4,4], strides=[4,4]>(fine)
"""

_SEGMENTER = """toy (uint8[1,{size},{size},3] image) => (float[1,1,{cells},{cells}] logits) {{
    {map}
    logits = Identity(cells)
}}"""

# The box is a quarter of the view wide and high, and centred on the blue cells.
_CLASSIFIER = """toy (uint8[1,{size},{size},3] image)
    => (float[1,2] logits, float[1,4] box_cxcywh, float[1,1,{cells},{cells}] evidence) {{
    {map}
    evidence = Identity(cells)
    flat = Flatten(cells)
    peak = ReduceMax<axes=[1]>(flat)
    zero = Constant<value=float[1,1] {{0}}>()
    logits = Concat<axis=1>(zero, peak)
    weights = Softmax(flat)
    grid = Constant<value=float[{count},4] {{{grid}}}>()
    box_cxcywh = MatMul(weights, grid)
}}"""


def toy_segmenter(folder, size=64, **card):
    text = _SEGMENTER.format(size=size, cells=size // 4, map=_MAP)
    return _write(
        folder, text, size, {"task": "segmentation", "classes": ("normal", "polyp")} | card
    )


def toy_classifier(folder, size=64, **card):
    cells = size // 4
    centres = (np.arange(cells) + 0.5) / cells
    grid = ",".join(f"{x},{y},0.25,0.25" for y in centres for x in centres)
    text = _CLASSIFIER.format(size=size, cells=cells, count=cells**2, map=_MAP, grid=grid)
    defaults = {"task": "classification", "classes": ("normal", "bleeding")}
    return _write(folder, text, size, defaults | card)


def toy_frame(*boxes_xyxy, size_hw=(240, 320), seed=0):
    """Textured mucosa, with a lesion in each box."""
    rgb = np.full((*size_hw, 3), MUCOSA, np.int16)
    for left, top, right, bottom in boxes_xyxy:
        rgb[top:bottom, left:right] = LESION
    grain = np.random.default_rng(seed).integers(
        -20, 21, (size_hw[0] // 8 + 1, size_hw[1] // 8 + 1)
    )
    return (rgb + grain.repeat(8, 0).repeat(8, 1)[: size_hw[0], : size_hw[1], None]).astype(
        np.uint8
    )


def _write(folder, text, size, card):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text), folder / GRAPH)
    points = [
        OperatingPoint(threshold=0.9, sensitivity=0.8, specificity=1.0),
        OperatingPoint(threshold=0.2, sensitivity=1.0, specificity=0.7),
    ]
    (folder / WEIGHTS).write_text(folder.name, encoding="utf-8")  # the rule is in the graph
    fingerprint = file_digest(folder / WEIGHTS)
    defaults = {"name": folder.name, "fingerprint": fingerprint, "operating_points": points}
    write_card(folder, Card(preprocessing=Preprocessing(size=size), **defaults | card))
    return folder
