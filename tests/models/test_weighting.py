from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.coverage import sample
from skinns_cli.estimation.weighting import CANDIDATES
from skinns_cli.models.base import Context, contracts_of, prices_of
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings


def model_with(weight, name="SKINN+BSM", steps=30, **more):
    settings = ModelSettings(training={"lambda": weight, "steps": steps}, **more)
    return REGISTRY[name].configured(settings)


def test_forward_validation_picks_the_best_on_the_last_third():
    history = sample("HSV", 1)
    is_late = history.quotes.date >= np.unique(history.quotes.date)[42]
    earlier, later = replace(history, quotes=history.quotes[~is_late]), history.quotes[is_late]

    def error(weight):
        model = model_with(weight)
        prices = model.predict(
            model.fit([earlier], Context())[0], contracts_of(later), Context()
        ).price
        return (prices - prices_of(later)).square().mean()

    (fit,) = model_with("forward", inference=True).fit([history], Context())
    assert fit.statistics["lambda"] == min(CANDIDATES, key=error)
    (same,) = model_with(fit.statistics["lambda"], inference=True).fit([history], Context())
    torch.testing.assert_close(fit.tensors, same.tensors, rtol=1e-3, atol=1e-4)


def test_variance_ratio_weighs_a_true_theory_more_in_each_window():
    true, false = sample("BSM", 1), sample("HSV", 2)
    fits = model_with("variance-ratio", steps=300).fit([true, false], Context())
    weights = [fit.statistics["lambda"] for fit in fits]
    assert weights[0] > 1 > weights[1]


@pytest.mark.parametrize("rule", ["forward", "variance-ratio"])
def test_rules_suit_models_without_a_g(rule):
    history = sample("BSM", 1)
    assert model_with(rule, "NN", steps=3).fit([history], Context())[0].statistics == {}
    assert (
        0.01
        <= model_with(rule, "NN+Shape", 3).fit([history], Context())[0].statistics["lambda"]
        <= 100
    )
