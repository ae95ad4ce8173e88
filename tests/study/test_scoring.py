import math
from collections import defaultdict
from dataclasses import fields

import numpy as np
import pytest
import torch

from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.models.base import Prediction, contracts_of, prices_of
from skinns_cli.pricing.black_scholes import black_scholes_call, implied_volatility
from skinns_cli.study.arbitrage import count_violations
from skinns_cli.study.scoring import ScoredMonth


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


def test_black_scholes_has_no_arbitrage_and_a_rippled_surface_has_every_kind(quotes):
    def clean(grid):
        return black_scholes_call(grid, torch.tensor(0.2))

    def rippled(grid):
        return clean(grid) + 0.01 * torch.sin(60 * grid.moneyness + 20 * grid.maturity)

    assert count_violations(clean, quotes)["violations"] == [0, 0, 0, 0]
    assert all(count_violations(rippled, quotes)["violations"])
