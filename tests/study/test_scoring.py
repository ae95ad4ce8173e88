import math
from collections import defaultdict
from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.models.base import Prediction, contracts_of, prices_of
from skinns_cli.pricing.black_scholes import (
    black_scholes_call,
    black_scholes_delta,
    implied_volatility,
)
from skinns_cli.study.scoring.arbitrage import count_violations
from skinns_cli.study.scoring.buckets import DAILY_GROUPS
from skinns_cli.study.scoring.errors import ScoredDay, ScoredMonth
from skinns_cli.study.scoring.smiles import day_smiles


@pytest.fixture(scope="module")
def quotes(short_market, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scoring") / "panel"
    ingest(DataSettings(source=short_market), folder)
    return Panel(folder).month(np.datetime64("2005-03"))


def test_losses_match_the_equations_quote_by_quote(quotes):
    random = np.random.default_rng(0)
    price, delta = random.uniform(0, 0.1, len(quotes)), random.uniform(0, 1, len(quotes))
    squares, scaled, by_day = [], [], defaultdict(list)
    for i in range(len(quotes)):
        q = {field.name: getattr(quotes, field.name)[i] for field in fields(quotes)}
        squares.append((price[i] - q["mid"] / q["spot"]) ** 2)
        if not math.isnan(q["next_mid"]):
            bond, stock = q["mid"] - delta[i] * q["spot"], delta[i] * q["next_spot"]
            by_day[q["date"]].append(stock - q["next_mid"] + bond * math.exp(q["rate"] / 252))
            years = q["next_days"] / 365
            value = stock * math.exp(q["dividend_yield"] * years) - q["next_mid"]
            scaled.append((value + bond * math.exp(q["rate"] * years)) * 100 / q["spot"])
    tables = ScoredMonth(quotes, "call").score(Prediction(torch.tensor(price), torch.tensor(delta)))
    losses = {name: column[0] for name, column in tables["losses"].items()}
    assert losses["rmse"] == pytest.approx(np.mean(squares) ** 0.5)
    assert losses["hedge_error"] == pytest.approx(
        np.mean([abs(np.mean(d)) for d in by_day.values()])
    )
    assert losses["mshe"] == pytest.approx(np.mean(np.square(scaled)))
    assert losses["quotes"] == tables["buckets"]["quotes"].sum() == len(quotes)


def test_a_point_of_volatility_is_scored_as_one(quotes):
    contracts = contracts_of(quotes)
    volatility = implied_volatility(contracts, prices_of(quotes)).nan_to_num(0.2)
    prediction = Prediction(black_scholes_call(contracts, volatility + 0.01), None)
    losses = ScoredMonth(quotes, "call").score(prediction)["losses"]
    assert losses["rmse_volatility"][0] == pytest.approx(0.01, rel=1e-3)
    assert np.isnan(losses["mshe"][0])


def at_volatility(quotes, volatility):
    return black_scholes_call(contracts_of(quotes), torch.tensor(np.float64(volatility)))


@pytest.fixture(scope="module")
def flat(quotes):
    """Quotes at a volatility of 20%, with bids at 19% and asks at 21%."""
    bid, mid, ask = (at_volatility(quotes, v).numpy() * quotes.spot for v in (0.19, 0.2, 0.21))
    return replace(quotes, bid=bid, mid=mid, ask=ask)[ask - bid > 0.01]


def test_inside_is_the_share_between_bid_and_ask_of_the_quotes_that_have_both(flat):
    def inside(quotes, volatility):
        prediction = Prediction(at_volatility(quotes, volatility), None)
        return ScoredMonth(quotes, "call").score(prediction)["losses"]["inside"][0]

    volatility = np.resize([0.18, 0.19, 0.205, 0.21, 0.22], len(flat))
    assert inside(flat, volatility) == pytest.approx(0.6, abs=5 / len(flat))
    assert inside(
        replace(flat, bid=np.where(volatility > 0.185, flat.bid, np.nan)), volatility
    ) == (pytest.approx(0.75, abs=5 / len(flat)))
    assert np.isnan(inside(replace(flat, bid=flat.bid * np.nan), volatility))


def test_a_quote_with_no_bid_has_no_error_in_volatility(flat):
    is_vague = (flat.strike > 1.1 * flat.spot) & (np.arange(len(flat)) % 5 == 0)
    vague = replace(flat, bid=flat.bid * ~is_vague, mid=flat.mid + 20 * is_vague)
    losses = ScoredMonth(vague, "call").score(Prediction(at_volatility(flat, 0.21), None))["losses"]
    assert is_vague.any() and losses["rmse_volatility"][0] == pytest.approx(0.01)


def test_a_days_shift_of_volatility_is_level_and_a_zigzag_is_shape(flat):
    shift = np.where(flat.date.astype(int) % 2, 0.03, -0.03)
    zigzag = np.random.default_rng(0).choice([-0.01, 0.01], len(flat))
    scored = ScoredMonth(flat, "call")
    for error, level, shape in ((shift, 0.03, 0), (shift + zigzag, 0.03, 0.01)):
        losses = scored.score(Prediction(at_volatility(flat, 0.2 + error), None))["losses"]
        parts = [losses["rmse_level"][0], losses["rmse_shape"][0]]
        assert parts == pytest.approx([level, shape], abs=5e-4)
        assert np.hypot(*parts) == pytest.approx(losses["rmse_volatility"][0])


def test_a_days_errors_fall_in_their_own_groups_of_delta_and_maturity(flat):
    day = flat[flat.date == flat.date[0]]
    delta = black_scholes_delta(contracts_of(day), 0.2).numpy()
    delta *= np.exp(day.dividend_yield * day.maturity)
    wrong = {("delta", "0.10-0.25"): (delta > 0.1) & (delta < 0.25)}
    wrong["maturity", "92-182"] = (day.maturity > 91.5 / 365) & (day.maturity < 182.5 / 365)
    for group, rows in wrong.items():
        prediction = Prediction(at_volatility(day, 0.2 + 0.02 * rows), None)
        tables = ScoredDay(day, "call").score(prediction)
        sums = tables["buckets"]
        errors = np.sqrt(sums["squared_volatility"] / sums["volatility_quotes"])
        found = {DAILY_GROUPS[n]: e for n, e in zip(sums["bucket"], errors, strict=True)}
        assert found.pop(group) == pytest.approx(0.02)
        assert max(error for other, error in found.items() if other[0] == group[0]) < 1e-6
        assert list(tables["losses"]["date"]) == [day.date[0]]


def test_a_days_smiles_mark_the_hidden_quotes(flat):
    day = flat[flat.date == flat.date[0]]
    is_hidden = day.strike > day.spot
    smiles = day_smiles(
        day[~is_hidden], day[is_hidden], "call", lambda at: black_scholes_call(at, 0.25)
    )
    assert list(smiles["hidden"]) == list(smiles["moneyness"] > 1)
    assert len(set(smiles["days"])) == 3
    assert smiles["model_volatility"] - smiles["market_volatility"] == pytest.approx(0.05)


def test_black_scholes_has_no_arbitrage_and_a_rippled_surface_has_every_kind(quotes):
    def clean(grid):
        return black_scholes_call(grid, torch.tensor(0.2))

    def rippled(grid):
        return clean(grid) + 0.01 * torch.sin(60 * grid.moneyness + 20 * grid.maturity)

    assert count_violations(clean, quotes)["violations"] == [0, 0, 0, 0]
    assert all(count_violations(rippled, quotes)["violations"])
