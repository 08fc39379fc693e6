import pytest

import endolens
from endolens.runtime.card import find_model, read_card, shipped_names


@pytest.mark.parametrize(
    ("name", "millions"), [("polyp-fast", 5), ("capsule-bleeding", 5), ("polyp-accurate", 25)]
)
def test_a_shipped_model_opens_and_credits_its_data(name, millions):
    card = endolens.load(name).card
    assert card.name == name
    assert card.parameters <= millions * 1_000_000
    assert card.precisions["f32"].passed
    assert all(source.credit and source.terms for source in card.data)


def test_models_lists_them_and_shows_a_card(cli):
    listing = cli("models").stdout
    assert all(name in listing for name in shipped_names())
    assert "It knows bleeding and nothing else." in cli("models", "capsule-bleeding").stdout


def test_the_shipped_card_still_holds_on_real_validation_frames(real_data):
    metrics = endolens.evaluate(real_data / "polypgen.csv", model="polyp-fast", split="val")
    stated = read_card(find_model("polyp-fast")).scores["validation"]["sensitivity"]
    assert metrics.overall["sensitivity"].value == pytest.approx(stated, abs=0.01)
