"""A model gets only what it declares, and its key changes with exactly that."""

import pytest

from skinns_cli.common.config import overridden
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.planning.catalogue import ModelSpec


def key(name, changes=None):
    return ModelSpec(name, ModelSettings(**overridden({}, changes or {})), "call").key()


def test_an_undeclared_setting_cannot_be_read():
    settings = REGISTRY["NN"].configured(ModelSettings(training={"steps": 7})).settings
    assert settings.training.steps == 7
    with pytest.raises(AttributeError, match="knowledge_weight"):
        _ = settings.training.knowledge_weight
    with pytest.raises(AttributeError, match="calibration"):
        _ = settings.calibration


@pytest.mark.parametrize(
    ("changes", "affected", "unaffected"),
    [
        ({"training.lambda": 3}, "SKINN+BSM NN+Bnd", "NN BSM TLNN+HSV1 SKINN+Daily"),
        ({"training.steps": 9}, "NN SKINN+Hedge", "HSV TLNN+HSV1 HullWhite"),
        ({"training.seed": 1}, "NN TLNN+HSV1", "DSNN+HSV HSV"),
        ({"inference": True}, "BSM SKINN+BSM", "NN NN+Shape HSV-Daily"),
        ({"standard_errors.level": 0.9}, "", "BSM SKINN+BSM"),
        ({"calibration.starts": 2}, "HSV HSV-Daily", "SKINN+HSV PriorSurface"),
        ({"frontier.lambda": 1}, "SKINN+Daily SKINN+Hedge", "NN+Daily SKINN+Latest"),
        ({"surrogates.steps": 9}, "SKINN+DSNN-HSV DSNN+HSV", "SKINN+AE-BSM NN"),
        ({"surrogates.autoencoder_form": "whole"}, "SKINN+AE-BSM", "SKINN+DSNN-HSV"),
    ],
    ids=str,
)
def test_a_setting_changes_the_keys_of_the_models_that_use_it(changes, affected, unaffected):
    names = f"{affected} {unaffected}".split()
    assert [name for name in names if key(name, changes) != key(name)] == affected.split()
