from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
import torch

from skinns_cli.common.errors import UserError
from skinns_cli.models.base import Context, contracts_of
from skinns_cli.models.frontier.catalogue import FRONTIER
from skinns_cli.models.hedging import scaled_gains
from skinns_cli.pricing.heston import heston_call
from tests.command import skinns
from tests.models.frontier.markets import (
    RATE,
    YIELD,
    day,
    fitted,
    history_of,
    predicted,
    responsive_market,
    value,
)

TRAINING = 240
SIDES = pytest.mark.parametrize("side", ["call", "put"])


@pytest.fixture(scope="module")
def markets():
    return {side: responsive_market(TRAINING + 20, -0.05, side) for side in ("call", "put")}


def later_error(name, days, side):
    """The root mean squared error after the training days: of the price, or else of the hedge."""
    model, fit = fitted(name, days[:TRAINING], side, training={"steps": 200})
    errors = []
    for i in range(TRAINING, len(days)):
        price, delta = predicted(model, fit, days[:i], days[i])
        today = days[i]
        errors += [
            price - today.mid / today.spot if model.prices else scaled_gains(today).error(delta)
        ]
    return np.sqrt(np.mean(np.square(errors)))


@SIDES
def test_daily_learns_how_volatility_answers_the_index(markets, side):
    prior, plain, skinn = (
        later_error(name, markets[side], side)
        for name in ("PriorSurface", "NN+Daily", "SKINN+Daily")
    )
    assert skinn < prior / 4 and plain < prior / 1.5


@SIDES
def test_learned_hedges_remove_the_part_of_volatility_that_follows_the_index(markets, side):
    implied = later_error("BS-Implied", markets[side], side)
    assert later_error("SKINN+Hedge", markets[side], side) < implied / 2
    assert later_error("HullWhite", markets[side], side) < implied / 1.5


@SIDES
@pytest.mark.parametrize("later", [-0.06, 0.02])
def test_the_hedge_follows_a_response_that_changes_after_training(side, later):
    response = np.where(np.arange(TRAINING + 41) < TRAINING, -0.02, later)
    days = responsive_market(TRAINING + 40, response, side)
    assert later_error("SKINN+Hedge", days, side) < 0.9 * later_error("HullWhite", days, side)


@SIDES
def test_implied_delta_is_quantlibs(side):
    today = day("2005-01-03", 1000, 0.25, side=side)
    _, delta = predicted(*fitted("BS-Implied", [today], side), [], today)
    kind = ql.Option.Call if side == "call" else ql.Option.Put
    for strike, years, mid, ours in zip(
        today.strike, today.maturity, today.mid, delta, strict=True
    ):
        forward, discount = 1000 * np.exp((RATE - YIELD) * years), np.exp(-RATE * years)
        width = ql.blackFormulaImpliedStdDev(kind, strike, forward, mid, discount, 0, 0.1, 1e-12)
        black = ql.BlackCalculator(ql.PlainVanillaPayoff(kind, strike), forward, width, discount)
        assert ours == pytest.approx(black.delta(1000), abs=1e-6)
    np.testing.assert_allclose(
        predicted(*fitted("BS-0.9", [today], side), [], today)[1], 0.9 * delta
    )


def test_prior_surface_forgets_yesterdays_forward():
    dates = np.busday_offset("2005-01-03", np.arange(12))
    past = [day(date, 1000, 0.2) for date in dates[:10]] + [day(dates[10], 1000, 0.2, gap=0.003)]
    today = day(dates[11], 1010, 0.2)
    price, _ = predicted(*fitted("PriorSurface", past), past, today)
    assert np.abs(price - today.mid / 1010).max() < 3e-4  # the gap was worth up to 3e-3
    with pytest.raises(UserError, match="no earlier day"):
        predicted(*fitted("PriorSurface", past), [], today)


def test_heston_daily_follows_v0():
    def heston_day(date, v0):
        quotes = day(date, 1000, 0.2)
        price = heston_call(*contracts_of(quotes), v0=v0, theta=0.05, kappa=2, sigma=0.5, rho=-0.7)
        return replace(quotes, mid=1000 * price.numpy())

    dates = np.busday_offset("2005-01-03", np.arange(20))
    days = [heston_day(date, 0.04 if i < 10 else 0.06) for i, date in enumerate(dates)]
    price, _ = predicted(*fitted("HSV-Daily", days[:10]), days[:-1], days[-1])
    stale = np.abs(days[0].mid - days[-1].mid).max()
    assert np.abs(1000 * price - days[-1].mid).max() < stale / 8


@pytest.mark.parametrize(("reversion", "expected"), [(0, 0.3), (1, 0.15**0.75 * 0.3**0.25)])
def test_latest_prices_between_the_last_level_and_the_mean(reversion, expected):
    dates = np.busday_offset("2005-01-03", np.arange(40))
    days = [day(date, 1000, 0.15 if i < 30 else 0.3) for i, date in enumerate(dates)]
    model, fit = fitted("SKINN+Latest", days, frontier={"reversion": reversion, "drift": 0})
    today = day("2005-03-09", 900, expected)[11:]
    price, _ = predicted(model, fit, [], today)
    low, high = (value(today, today.date[0], 900, expected * f, "call") for f in (0.96, 1.04))
    assert (low < 900 * price).all() and (900 * price < high).all()


def test_latest_expects_short_volatility_to_move_towards_long():
    dates, by_expiry = np.busday_offset("2005-01-03", np.arange(40)), np.repeat([0.4, 0.3, 0.2], 11)
    days = [day(date, 1000, by_expiry) for date in dates]
    model, fit = fitted("SKINN+Latest", days, frontier={"drift": 0})
    price, _ = predicted(model, fit, [], days[-1])
    short, _, long = (1000 * price / days[-1].mid)[5::11]  # at the money
    assert 0.85 < short < 0.93 and long == pytest.approx(1, abs=0.03)


def test_latest_keeps_unidentified_terms_small_on_quotes_near_the_money():
    dates, moneyness = np.busday_offset("2005-01-03", np.arange(41)), np.linspace(0.98, 1.02, 21)
    volatility = np.tile(0.2 - 0.8 * (moneyness - 1) - 8 * (moneyness - 1) ** 2, 3)
    *days, today = (day(date, 1000, volatility, moneyness=moneyness) for date in dates)
    model, fit = fitted("SKINN+Latest", days, frontier={"drift": 0})
    assert fit[0].tensors["phi"].abs().max() < 0.05  # without a prior, the curvature nears -1
    price, _ = predicted(model, fit, [], today)
    assert np.abs(price - today.mid / 1000).max() < 1e-3


def test_heston_latest_prices_at_the_level_of_the_last_days():
    dates = np.busday_offset("2005-01-03", np.arange(20))
    days = [day(date, 1000, 0.15 if i < 17 else 0.3) for i, date in enumerate(dates)]
    price, _ = predicted(*fitted("HSV-Latest", days), [], days[-1])
    assert np.abs(price - days[-1].mid / 1000).max() < 1e-3


@SIDES
@pytest.mark.parametrize("name", [model.name for model in FRONTIER])
def test_predictions_stay_sane_in_a_crash_on_a_wide_chain(markets, name, side):
    calm = markets[side][:40]
    model, fit = fitted(name, calm, side, training={"steps": 30})
    wide, noise = np.geomspace(0.03, 3, 120), np.random.default_rng(0).normal(0, 1, 360)
    past = list(calm)
    # A fall of a third, a day of one quote after a closed week, and a rebound.
    for date, spot, rows in [("03-01", 660, 360), ("03-09", 600, 1), ("03-10", 750, 360)]:
        today = day(f"2005-{date}", spot, 1.2, gap=-0.02, side=side, moneyness=wide)
        today = replace(today, mid=np.maximum(today.mid + noise, 0.025))[:rows]
        price, delta = predicted(model, fit, past, today)
        past.append(today)
        if price is not None:
            assert (price >= 0).all() and np.abs(price - today.mid / spot).max() < 0.35
        if delta is not None:
            assert (np.abs(delta - (0.5 if side == "call" else -0.5)) < 0.5 + 1e-6).all()


@pytest.mark.parametrize("name", ["SKINN+Hedge", "HullWhite"])
def test_without_next_day_prices_a_hedge_is_black_scholes(name):
    days = [day(date, 1000, 0.2) for date in np.busday_offset("2005-01-03", np.arange(10))]
    hedges = [
        predicted(*fitted(model, days[:-1], training={"steps": 30}), days[:-1], days[-1])[1]
        for model in (name, "BS-Implied")
    ]
    np.testing.assert_allclose(*hedges, atol=0.01)


@pytest.mark.parametrize("name", ["SKINN+Latest", "SKINN+Daily", "SKINN+Hedge"])
def test_a_fit_does_not_depend_on_its_neighbours(markets, name):
    days = markets["call"]
    model, _ = fitted(name, days[:30], training={"steps": 10})
    mine, *others = (history_of(days[i : i + 30 + i]) for i in (5, 0, 20))
    first, second = (model.fit([mine, other], Context())[0].tensors for other in others)
    assert all(torch.equal(first[key], second[key]) for key in first)


@pytest.mark.slow
def test_each_skinn_beats_its_plainest_rival_on_real_quotes(real_data, tmp_path):
    models = "NN,SKINN+Latest,PriorSurface,SKINN+Daily,BS-Implied,SKINN+Hedge"
    places = ("--data", real_data / "spx-2003-2010", "--output", tmp_path, "--jobs", 1)
    skinns("roll", "--config", "frontier.yaml", "--models", models, "--windows", "33-48", *places)
    skinns("evaluate", "--output", tmp_path)
    losses = pd.read_csv(tmp_path / "results" / "losses.csv").groupby("model")
    rmse, mshe = losses["rmse"].mean(), losses["mshe"].mean()
    assert rmse["SKINN+Daily"] < rmse["PriorSurface"] < rmse["SKINN+Latest"] < rmse["NN"]
    assert mshe["SKINN+Hedge"] < 0.9 * mshe["BS-Implied"]


@pytest.mark.slow
def test_latest_beats_the_plain_network_on_real_quotes_at_the_money(real_data, tmp_path):
    """In these windows, a filter whose forward gap may drift is off by 6% a year."""
    places = ("--data", real_data / "spx-atm-2021-2023", "--output", tmp_path, "--jobs", 1)
    chosen = ("--models", "NN,SKINN+Latest", "--windows", "25-28")
    skinns("roll", "--config", "frontier.yaml", *chosen, *places)
    skinns("evaluate", "--output", tmp_path)
    rmse = pd.read_csv(tmp_path / "results" / "losses.csv").groupby("model")["rmse"].mean()
    assert rmse["SKINN+Latest"] < rmse["NN"]
