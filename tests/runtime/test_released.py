"""A tiny model that version 0.1.0 trained on toy frames, and the answers that it gave then."""

from pathlib import Path

import pytest
from support.toy_models import toy_frame

import endolens
from endolens.runtime.card import read_card
from endolens.runtime.graph import TorchBackend, load_graph
from endolens.runtime.model import Model

FOLDER = Path(__file__).parents[1] / "support" / "released_model"


def in_pytorch(folder):
    card = read_card(folder)
    return Model(folder, card, "f32", TorchBackend(load_graph(folder, card)))


@pytest.mark.parametrize("load", [endolens.load, in_pytorch])
def test_a_released_folder_gives_the_answers_that_it_gave(load):
    model = load(FOLDER)
    lesion = model.predict(toy_frame((20, 30, 50, 60), size_hw=(96, 96)))
    clean = model.predict(toy_frame(size_hw=(96, 96)))
    assert (lesion.score, clean.score) == pytest.approx((0.97714, 0.01987), abs=1e-4)
    assert [each.box_xyxy for each in lesion.detections + clean.detections] == [(18, 30, 50, 62)]
