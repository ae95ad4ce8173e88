"""`Surface`'s numerics, on simulated days whose surface is known."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from skinns_cli.surface import repair
from skinns_cli.surface.fitting import fit_surface
from tests.surface import markets
from tests.surface.markets import calls_of, day, density, dip, earnings, flat, heston

STEEP = partial(heston, sigma=1.5, rho=-0.9)


@cache
def surface_of(market, **quoting):
    return fit_surface(day(market, **quoting)).surface


def central(quotes):
    return quotes[np.flatnonzero(abs(quotes.log_moneyness / quotes.deviation) < 2)]


def error(surface, market, quotes):
    """The root mean square against the truth, in volatility points."""
    k, maturity = quotes.log_moneyness, quotes.maturity
    truth = markets.volatility_of(k, maturity, market(k, maturity))
    return 100 * np.mean((surface.volatility(k, maturity) - truth) ** 2) ** 0.5


def covered(surface, quotes):
    low, high = surface.band(quotes.log_moneyness, quotes.maturity)
    return np.mean((np.log(low) <= quotes.log_volatility) & (quotes.log_volatility <= np.log(high)))


def moved(quotes, shifts):
    """With these amounts added to the log volatilities."""
    k, deviation = quotes.log_moneyness, quotes.deviation * np.exp(shifts)
    value = markets.black(k, deviation) + np.expm1(k).clip(max=0)
    return replace(quotes, log_volatility=quotes.log_volatility + shifts, time_value=value)


def scrambled(seed):
    """Quotes that are full of arbitrage: noisy, with each expiry at a level of its own."""
    random, quotes = np.random.default_rng(seed), day(heston, strikes=25)
    levels = random.normal(0, 0.15, len(quotes.expiries))[quotes.expiry]
    return moved(quotes, levels + random.normal(0, 0.03, len(quotes)))


@pytest.mark.parametrize("market", [heston, STEEP, earnings(), flat(0.02), flat(4.0)])
def test_volatilities_are_recovered_more_closely_than_they_are_quoted(market):
    quotes = central(day(market))
    k, maturity = quotes.log_moneyness, quotes.maturity
    noise = np.exp(quotes.log_volatility) - markets.volatility_of(k, maturity, market(k, maturity))
    assert error(surface_of(market), market, quotes) < 85 * noise.std()


def test_volatilities_are_recovered_between_the_expiries():
    between = central(day(heston, days=(5, 10, 38, 75, 150, 320, 640)))
    assert error(surface_of(heston), heston, between) < 0.03


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 0.002), (0.3, 0.015), (3, 0.12)])
def test_without_spreads_the_noise_is_learned(noise, tolerance):
    quotes = day(heston, noise=noise)
    surface = fit_surface(replace(quotes, half_spread=np.full(len(quotes), np.nan))).surface
    assert error(surface, heston, central(quotes)) < tolerance
    if noise:
        assert 0.9 < covered(surface, central(day(heston, noise=noise, seed=1))) < 0.99


@pytest.mark.parametrize("days", [14, 75, 365])
def test_the_density_is_recovered_with_one_hump(days):
    k = 0.2 * (days / 365) ** 0.5 * np.linspace(-4, 2.5, 200)
    found, truth = (density(c, k, days / 365) for c in (calls_of(surface_of(heston)), heston))
    assert abs(found - truth).max() < 0.03 * truth.max()
    assert dip(found) < 1e-3


@pytest.mark.parametrize("quoting", [{}, {"spread": 6, "strikes": 30}, {"days": (14,)}])
def test_an_earnings_day_keeps_its_two_humps(quoting):
    market, k = earnings(), np.linspace(-0.25, 0.25, 200)
    surface = surface_of(market, **quoting)
    found, truth = (density(calls, k, 14 / 365) for calls in (calls_of(surface), market))
    assert dip(found) == pytest.approx(dip(truth), abs=0.1) and dip(truth) > 0.3
    assert np.count_nonzero(np.diff(np.diff(found) > 0)) == 3


def test_a_kink_well_inside_the_spreads_makes_no_second_hump():
    quotes = day(heston, spread=10, noise=0.05)
    kink = np.exp(-4 * abs(quotes.log_moneyness / quotes.deviation))
    surface = fit_surface(moved(quotes, kink * quotes.half_spread / quotes.vega)).surface
    for maturity in quotes.expiries[2:]:
        k = 0.2 * maturity**0.5 * np.linspace(-3, 2, 200)
        assert dip(density(calls_of(surface), k, maturity)) < 0.005


@pytest.mark.parametrize(
    "quotes",
    [
        *(partial(day, market) for market in (heston, STEEP, earnings(0.2), flat(4.0))),
        partial(day, heston, days=(0.03, 0.1, 1, 29.73, 30)),
        *(partial(scrambled, seed) for seed in range(4)),
    ],
)
def test_there_is_no_arbitrage_from_an_hour_to_five_years(quotes):
    fitted = fit_surface(quotes())
    assert fitted.converged and min(markets.arbitrage(fitted.surface, 401, 40)) > 0


def test_a_search_that_is_cut_short_says_so_and_leaves_no_arbitrage(monkeypatch):
    monkeypatch.setattr(repair, "_MOST_STEPS", 0)
    fitted = fit_surface(scrambled(0))
    assert not fitted.converged and min(markets.arbitrage(fitted.surface, 401, 40)) > 0


@pytest.mark.parametrize("sizes", [(0.01, 0.1), (0.1, 1)], ids=["stale", "wild"])
def test_two_wrong_quotes_in_a_hundred_do_not_bend_it(sizes):
    random, quotes = np.random.default_rng(0), day(heston)
    shifts = random.choice([-1, 0, 1], len(quotes), p=[0.01, 0.98, 0.01])
    spoilt = fit_surface(moved(quotes, shifts * random.uniform(*sizes, len(quotes)))).surface
    errors = [error(surface, heston, central(quotes)) for surface in (spoilt, surface_of(heston))]
    assert errors[0] < 1.2 * errors[1]


def test_a_zero_bid_is_only_a_ceiling():
    quotes = day(heston)
    is_far = quotes.time_value < 2e-4
    value = np.where(is_far, 2e-4, quotes.time_value)
    half = np.where(is_far, value, quotes.half_spread)
    fitted = fit_surface(markets.observations(quotes.log_moneyness, quotes.maturity, value, half))
    assert error(fitted.surface, heston, central(quotes[np.flatnonzero(~is_far)])) < 0.015
    assert np.median(fitted.residuals[is_far]) > 0.05


def test_bands_cover_new_quotes_and_widen_where_there_are_none():
    quotes, fresh = day(heston), central(day(heston, strikes=47, seed=1))
    assert 0.9 < covered(surface_of(heston), fresh) < 0.98
    near = quotes[np.flatnonzero(abs(quotes.log_moneyness / quotes.deviation) < 0.7)]
    few = quotes[np.sort(np.random.default_rng(0).choice(len(quotes), 20, replace=False))]
    assert all(covered(fit_surface(part).surface, fresh) > 0.85 for part in (near, few))

    k, maturity = np.array([0, 0, 0, -0.2, -0.6]), np.array([1, 1.25, 5, 0.25, 0.25])
    surface = fit_surface(near).surface
    low, high = np.log(surface.band(k, maturity))
    assert (np.diff(high - low)[[0, 1, 3]] > 0).all()
    assert surface.is_extrapolated(k, maturity).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize(("count", "tolerance"), [(1, 8), (2, 8), (3, 5), (10, 1.5)])
def test_a_handful_of_quotes_gives_a_sensible_surface(count, tolerance):
    quotes = central(day(heston))
    rows = np.sort(np.random.default_rng(count).choice(len(quotes), count, replace=False))
    surface = fit_surface(quotes[rows]).surface
    assert error(surface, heston, quotes) < tolerance
    assert min(markets.arbitrage(surface, 201, 20)) > 0


def test_one_expiry_gives_a_sensible_surface():
    surface = surface_of(heston, days=(91,))
    assert error(surface, heston, central(day(heston, days=(91,)))) < 0.02
    assert error(surface, heston, central(day(heston))) < 1.5


def test_quotes_that_each_have_their_own_maturity_share_smiles():
    maturity = np.geomspace(0.02, 2, 3000)
    k = 0.2 * maturity**0.5 * np.random.default_rng(0).uniform(-2, 1.5, len(maturity))
    quotes = markets.observations(k, maturity, *markets.quoted(heston, k, maturity))
    surface = fit_surface(quotes).surface
    assert len(surface.maturities) < 120 and error(surface, heston, quotes) < 0.05
