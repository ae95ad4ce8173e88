"""Bounds, starts and scalings admit wild stocks, quiet funds and upward skews."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import Context, History, contracts_of, prices_of
from skinns_cli.models.level import volatility_factor
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pricing.black_scholes import (
    black_scholes_call,
    black_scholes_delta,
    implied_volatility,
)


def flat(volatility):
    days, distance = np.meshgrid([14, 30, 60, 120, 240, 365], np.linspace(-2, 2, 15), indexing="ij")
    strike, date = np.exp(volatility * distance * np.sqrt(days / 365)), np.datetime64("2020-01-06")
    columns = (date, date + days, strike, 1.0, days / 365, 0.02, 0.0, np.nan)
    quotes = Quotes(*(np.broadcast_to(column, days.shape).flatten() for column in columns))
    return replace(quotes, mid=black_scholes_call(contracts_of(quotes), volatility).numpy())


def heston(volatility, rho):
    quotes, theory = flat(volatility), REGISTRY["HSV"].knowledge
    truth = torch.tensor([[volatility**2, 0.7 * volatility**2, 3, 2 * volatility, rho]]).double()
    calls = theory.calls(contracts_of(quotes), ParameterSpace(theory.parameters).split(truth))
    return replace(quotes, mid=calls.numpy()), truth[0].numpy()


def fitted(name, *samples, **training):
    model = REGISTRY[name].configured(ModelSettings(training=training))
    return model, model.fit([History(1, quotes) for quotes in samples], Context())


def volatilities(model, fit, quotes):
    contracts = contracts_of(quotes)
    return implied_volatility(contracts, model.calls(fit, contracts, Context())).numpy()


@pytest.mark.parametrize(
    ("name", "volatility"),
    [
        *(("HSV", 2.0), ("SSVI", 2.0), ("BSM", 4.0), ("ABSM", 4.0), ("BSM", 0.005)),
        *(("NN", 4.0), ("SKINN+HSV", 2.0), ("SKINN+SSVI", 4.0), ("SKINN+BSM", 4.0)),
    ],
)
def test_flat_quotes_give_their_volatility(name, volatility):
    model, (fit,) = fitted(name, quotes := flat(volatility))
    delta = black_scholes_delta(contracts_of(quotes), volatility).numpy()
    traded = quotes[(delta > 0.05) & (delta < 0.95)]
    np.testing.assert_allclose(volatilities(model, fit, traded), volatility, rtol=0.01)


@pytest.mark.parametrize("name", ["HSV", "SKINN+HSV"])
@pytest.mark.parametrize("volatility", [0.5, 3.0])
def test_an_upward_skew_is_recovered(name, volatility):
    quotes, truth = heston(volatility, rho=0.5)
    _, (fit,) = fitted(name, quotes)
    np.testing.assert_allclose(fit.parameters["value"], truth, rtol=0.03)
    assert not fit.parameters["at_bound"].any()


def test_the_papers_recipe_fits_a_wild_window_and_leaves_its_calm_neighbour_alone():
    calm, wild = flat(0.2), flat(2.0)
    wild = wild[(wild.strike > 0.1) & (wild.strike < 4)]
    assert [volatility_factor(quotes, "call") for quotes in (calm, wild)] == [1, 8]
    model, fits = fitted("SKINN+BSM", calm, wild, steps=300)
    assert torch.equal(
        fits[0].tensors["weight_1"],
        fitted("SKINN+BSM", calm, calm, steps=300)[1][0].tensors["weight_1"],
    )
    assert fits[1].parameters["value"] == pytest.approx([2], rel=0.15)
    errors = model.calls(fits[1], contracts_of(wild), Context()) - prices_of(wild)
    assert errors.abs().mean() < 0.15 * prices_of(wild).mean()
