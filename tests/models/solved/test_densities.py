"""A solved network's density has the humps that the quotes have, and no others."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.coverage import sample
from skinns_cli.knowledge.ssvi import Ssvi
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import Context, History, contracts_of, prices_of
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pricing.black_scholes import black_scholes_call, implied_volatility
from skinns_cli.pricing.contracts import Contracts

ONE_DAY, MONTHLY = ModelSettings().for_one_day(), ModelSettings()
DATE = np.datetime64("2020-01-06")


def ssvi(contracts, volatility=0.2, rho=-0.6, eta=1.0):
    """Gatheral and Jacquier's formula with a square-root curvature."""
    theta, k = volatility**2 * contracts.maturity, contracts.log_moneyness()
    pk = k * eta / (theta * (1 + theta)).sqrt()
    variance = theta / 2 * (1 + rho * pk + ((pk + rho) ** 2 + 1 - rho**2).sqrt())
    return black_scholes_call(contracts, (variance / contracts.maturity).sqrt())


def chain(price, days, distances, date=DATE):
    """Exact quotes at these distances, in deviations at a volatility of 20%."""
    days, distance = np.meshgrid(days, distances, indexing="ij")
    columns = (date, date + days, np.exp(0.2 * distance * np.sqrt(days / 365)), 1.0, days / 365)
    columns = (*columns, 0.0, 0.0, np.nan)
    quotes = Quotes(*(np.broadcast_to(column, days.shape).flatten() for column in columns))
    return replace(quotes, mid=price(contracts_of(quotes)).numpy())


def fitted(name, quotes, settings):
    model = REGISTRY[name].configured(settings)
    (fit,) = model.fit([History(1, quotes)], Context())
    assert fit.convergence.converged
    return lambda contracts: model.calls(fit, contracts, Context())


def density(price, days, volatility=0.2):
    deviation = volatility * (days / 365) ** 0.5
    strikes, step = (deviation * torch.linspace(-3, 2, 101).double()).exp(), deviation / 100
    zero = torch.zeros_like(strikes)
    low, middle, high = (
        price(Contracts(strikes + shift, zero + days / 365, zero, zero))
        for shift in (-step, 0, step)
    )
    return ((low - 2 * middle + high) / step**2).numpy()


def dip(values):
    """The deepest fall between two peaks, as a share of the lower peak."""
    rim = np.minimum(np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1])
    return ((rim - values) / rim)[rim > 0.02 * values.max()].max()


def volatility_error(price, quotes):
    contracts = contracts_of(quotes)
    ours, true = (implied_volatility(contracts, p) for p in (price(contracts), prices_of(quotes)))
    return float((ours - true).square().mean().sqrt())


@pytest.mark.parametrize("name", ["NN", "SKINN+HSV"])
@pytest.mark.parametrize("rho", [-0.6, 0.6])
def test_exact_quotes_give_their_density(name, rho):
    def market(contracts):
        return ssvi(contracts, rho=rho)

    quotes = chain(market, (14, 30, 60, 91, 182, 365), np.linspace(-2.25, 2.25, 19))
    price = fitted(name, quotes, ONE_DAY)
    for days in (30, 91):
        ours, true = density(price, days), density(market, days)
        assert dip(ours) < 0.01
        assert abs(ours - true).max() < 0.05 * true.max()


@pytest.mark.parametrize("name", ["SKINN+HSV", "SKINN+BSM"])
@pytest.mark.parametrize("settings", [ONE_DAY, MONTHLY], ids=["one day", "lambda of one"])
def test_a_theory_that_disagrees_with_a_whole_chain_adds_no_hump(name, settings):
    quotes = chain(ssvi, (3, 9, 16, 23, 30, 44, 58, 93, 180, 300, 600), np.linspace(-6, 2.5, 120))
    price = fitted(name, quotes, settings)
    assert dip(density(price, 30)) < 0.01
    if settings is ONE_DAY:
        near = slice(40, 81)  # within a deviation of the forward, where gamma is the density
        np.testing.assert_allclose(density(price, 30)[near], density(ssvi, 30)[near], rtol=0.1)
        assert (
            volatility_error(price, quotes[abs(np.log(quotes.strike)) < 0.3 * quotes.maturity**0.5])
            < 7e-4
        )


def test_a_theory_that_explodes_far_from_the_quotes_does_not_swamp_the_objective():
    """ABSM's quadratic prices a call at twenty times the spot as if it were the stock."""
    short = chain(ssvi, (7, 14, 30), np.linspace(-6, 6, 60))
    quotes = Quotes.join([short, chain(ssvi, (90, 180, 350), np.linspace(-2.5, 1.5, 40))])
    model = REGISTRY["SKINN+ABSM"].configured(MONTHLY)
    (fit,) = model.fit([History(1, quotes)], Context())
    assert fit.convergence.converged
    assert fit.convergence.objective < 0.002**2


@pytest.mark.parametrize("name", ["NN", "SKINN+HSV"])
def test_a_crash_that_moves_the_quoted_strikes_adds_no_hump(name):
    """Volatility triples as the index falls, and a few dozen calls a day trade."""
    random, days = np.random.default_rng(0), []
    for day, volatility in enumerate(np.interp(range(63), [0, 15, 35, 62], [0.2, 0.25, 0.6, 0.5])):
        distances = np.sort(random.uniform(-0.5 - volatility, 2, 10)) * volatility / 0.2
        expiries = np.array([8, 38, 68, 158, 248]) + (-day) % 30
        days.append(chain(lambda c, v=volatility: ssvi(c, v), expiries, distances, DATE + day))
    price = fitted(name, Quotes.join(days), MONTHLY)
    assert max(dip(density(price, days, 0.45)) for days in (30, 91)) < 0.05


def test_the_theory_reaches_maturities_without_quotes():
    def market(contracts):
        phi = {
            "v0": 0.09,
            "v_long": 0.03,
            "kappa": 4.0,
            "rho": -0.6,
            "gamma": 0.4,
            "eta_share": 0.5,
        }
        return Ssvi().price(contracts, {k: torch.tensor(v).double() for k, v in phi.items()})

    seen, hidden = (chain(market, d, np.linspace(-2, 2, 21)) for d in ((9, 23, 44, 86), (250, 500)))
    plain, informed = (fitted(name, seen, ONE_DAY) for name in ("NN", "SKINN+SSVI"))
    assert volatility_error(informed, hidden) < min(0.01, volatility_error(plain, hidden) / 3)


def test_kappa_is_unbiased_when_each_day_has_an_error_of_its_own():
    model = REGISTRY["SKINN+HSV"].configured(MONTHLY)
    fits = model.fit([sample("HSV", seed) for seed in range(8)], Context())
    kappa = np.mean([fit.parameters["value"][2] for fit in fits])
    assert kappa == pytest.approx(3, rel=0.05)
