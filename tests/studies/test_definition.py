import pytest

from endolens.cli.study import _NAMES
from endolens.core.errors import InputError
from endolens.studies.definition import keep_models, load_study, make_recipes, study_names


def recipes_of(name, settings=None, sources=()):
    return make_recipes(load_study(name), set(sources), settings or {}, None)


@pytest.mark.parametrize("name", study_names())
def test_each_built_in_study_has_distinct_recipes_and_is_in_the_help(name):
    recipes = [recipe.model_dump_json(exclude={"name"}) for recipe in recipes_of(name).values()]
    assert len(set(recipes)) == len(recipes) > 0
    assert f"{name}," in _NAMES


@pytest.mark.parametrize("name", ["ddpvt-small", "dudem-small"])
def test_a_small_study_gives_every_model_the_same_budget(name):
    differing = {"name", "summary", "limits", "sources", "network", "loss"}
    recipes = recipes_of(name).values()
    shared = {
        recipe.model_dump_json(exclude=dict.fromkeys(differing, True) | {"augment": {"zoom"}})
        for recipe in recipes
    }
    assert len(shared) == len({recipe.network.encoder for recipe in recipes}) == 1


def test_a_models_own_settings_beat_the_users_which_beat_the_studys():
    settings = {"epochs": 2, "network.weights": "mine.safetensors", "network.width": 8}
    recipes = recipes_of("dudem-small", settings)
    assert {recipe.epochs for recipe in recipes.values()} == {2}
    assert recipes["A0 full"].network.width == 8
    assert str(recipes["Plain encoder"].network.weights) == "mine.safetensors"
    assert recipes["A0 from scratch"].network.weights is False


@pytest.mark.parametrize(
    ("source", "settings", "size"),
    [
        ("mnist", {}, 64),
        ("cifar-100", {}, 64),
        ("gastrovision", {}, 224),
        ("mnist", {"size": 32}, 32),
    ],
)
def test_the_input_is_small_for_mnist_and_cifar(source, settings, size):
    assert {r.size for r in recipes_of("dudem-comparison", settings, [source]).values()} == {size}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"network.widht": 8}, "network.widht"), ({"epoch": 1}, "epoch"), ({"seed": 4}, "--seeds")],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        recipes_of("dudem-ablation", settings)


def test_models_are_chosen_by_name_and_keep_their_order():
    study = load_study("ddpvt-comparison")
    kept = keep_models(study, ["u-net", "DDPVT-Net"])
    assert [entry.name for entry in kept.models] == ["DDPVT-Net", "U-Net"]
    with pytest.raises(InputError, match=r"no model 'vnet'.*u-net"):
        keep_models(study, ["vnet"])


def test_a_recipe_file_is_found_beside_the_study(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "unet"\nepochs = 7')
    text = 'metrics = ["dice"]\nmodels = [{ name = "Mine", recipe = "mine.toml" }]'
    (tmp_path / "study.toml").write_text(text, encoding="utf-8-sig")
    assert recipes_of(tmp_path / "study.toml")["Mine"].epochs == 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("models = [", "not valid TOML"),
        ("models = []", "models"),
        ('models = [{ name = "A b" }, { name = "a-B" }]', "names that differ"),
        ('seeds = [1, 1]\nmodels = [{ name = "A" }]', "each seed once"),
        (
            'models = [{ name = "A", recipe = "unet" }, { name = "B", recipe = "vgg16" }]',
            "not both",
        ),
    ],
)
def test_a_faulty_study_names_its_fault(text, cause, tmp_path):
    (tmp_path / "study.toml").write_text(f'metrics = ["dice"]\n{text}')
    with pytest.raises(InputError, match=cause):
        recipes_of(tmp_path / "study.toml")
