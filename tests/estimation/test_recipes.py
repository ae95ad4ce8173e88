"""Which recipe a config, a variant, a sweep or a stored manifest means."""

import pytest

from skinns_cli.common.config import changed, find_config, read_config, validated
from skinns_cli.common.errors import UserError
from skinns_cli.models.settings import OptionTraining
from skinns_cli.study.settings import StudySettings, sweep_points

PAPER_KEYS, SOLVED_KEYS = (OptionTraining.own_keys[recipe] for recipe in ("paper", "solved"))


def study(**tree):
    return validated(StudySettings, {"data": "simulated"} | tree, "config")


def default_of(key):
    return {key: OptionTraining.model_fields[key].default}


def test_the_shipped_configs_mean_their_recipes():
    configs = {name: read_config(find_config(name)) for name in ("paper", "solved")}
    for name in ("paper", "heston", "sensitivity", "solved", "demo"):
        recipe = OptionTraining(**read_config(find_config(name)).get("training", {})).recipe
        assert recipe == ("solved" if name in ("solved", "demo") else "paper")
    assert configs["solved"] == configs["paper"] | {"training": {"recipe": "solved"}}


@pytest.mark.parametrize(
    ("key", "own", "other"),
    [(k, "paper", "solved") for k in PAPER_KEYS] + [(k, "solved", "paper") for k in SOLVED_KEYS],
)
def test_a_key_of_one_recipe_implies_it_and_the_other_refuses_it(key, own, other):
    assert study(training=default_of(key)).training.recipe == own
    with pytest.raises(UserError, match=f"would ignore `{key}`.*`recipe: {own}`"):
        study(training={"recipe": other} | default_of(key))


@pytest.mark.parametrize("training", [{}, {"ridge": 1, "lambda": 3}, {"steps": 7}], ids=str)
def test_stored_settings_are_read_back(training):
    settings = study(training=training)
    assert study(**settings.model_dump(mode="json")) == settings


def test_variants_and_sweeps_follow_their_own_keys_and_inherit_the_shared_ones():
    variants = [{}, {"training.steps": 9}, {"training": {"recipe": "paper"}}]
    settings = study(
        training={"recipe": "solved", "ridge": 1, "lambda": 3},
        models=[{"name": str(i), "base": "NN", **keys} for i, keys in enumerate(variants)],
        sweep={"training.target": ["C/K"], "training.seed": [1]},
    )
    found = [settings.settings_of(variant).training for variant in settings.models]
    found += [point.training for sweep, point in sweep_points(settings) if sweep]
    assert [own.recipe for own in found] == ["solved", "paper", "paper", "paper", "solved"]
    assert {own.knowledge_weight for own in found} == {3}
    assert (found[1].steps, found[4].ridge) == (9, 1)


def test_a_released_manifest_means_the_paper_until_it_is_told_otherwise():
    listed = {key: value for name in PAPER_KEYS for key, value in default_of(name).items()}
    stored = {"training": listed | {"steps": 9, "seed": 4}}
    assert study(**changed(StudySettings, stored, {"training.lambda": 2})).training.steps == 9
    solved = study(**changed(StudySettings, stored, {"training.recipe": "Solved"})).training
    assert (solved.recipe, solved.seed) == ("solved", 4)
