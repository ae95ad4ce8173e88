"""`Surface` as users meet it: raw chains, given to `fit_options` with no settings."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import ndtr

from benchmarks.surface import errors, halves, scored
from skinns_cli.api import fit_options, load_fit
from skinns_cli.pricing.heston import heston_log_characteristic
from tests.surface import markets
from tests.surface.markets import HESTON, RATE, SPOT, YIELD, chain, heston

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MERTON = Path(__file__).parents[2] / "examples" / "merton.py"
BOOK = pd.DataFrame(
    {
        "date": "2024-03-04",
        "strike": [3900, 4100, 3300, 4000, 4900],
        "maturity": [0.03, 30 / 365, 0.4, 1.0, 3.0],
        "side": ["put", "call", "put", "call", "call"],
    }
)


@cache
def fitted(model="Surface"):
    return fit_options(chain(heston), model)


def true_volatility(strike, maturity):
    k = np.log(strike / SPOT) - (RATE - YIELD) * maturity
    return markets.volatility_of(k, maturity, heston(k, maturity))


def test_forwards_and_rates_come_from_the_chain():
    forwards = fitted().forwards
    expected = SPOT * np.exp((RATE - YIELD) * forwards["maturity"])
    np.testing.assert_allclose(forwards["forward"], expected, 5e-5)
    np.testing.assert_allclose(forwards["rate"], RATE, atol=1e-3)


def test_greeks_agree_with_differences_of_prices():
    book = BOOK.assign(spot=SPOT, rate=RATE, dividend_yield=YIELD)
    priced = fitted().price(book)
    up, down = (fitted().price(book.assign(spot=SPOT + s))["price"] for s in (1, -1))
    np.testing.assert_allclose(priced["delta"], (up - down) / 2, atol=1e-4)
    np.testing.assert_allclose(priced["gamma"], up - 2 * priced["price"] + down, 2e-3)
    sooner, later = (
        fitted().price(book.assign(maturity=book["maturity"] + s))["price"] for s in (-1e-4, 1e-4)
    )
    np.testing.assert_allclose(priced["theta"], (sooner - later) / 2e-4, 0.01)


def test_a_saved_fit_keeps_its_prices_and_bands(tmp_path):
    fitted().save(tmp_path / "day.skinn")
    priced = load_fit(tmp_path / "day.skinn").price(BOOK)
    pd.testing.assert_frame_equal(priced, fitted().price(BOOK))
    assert (priced["volatility_low"] < priced["implied_volatility"]).all()
    assert (priced["implied_volatility"] < priced["volatility_high"]).all()


def test_the_right_theory_reaches_where_there_are_no_quotes():
    seen = chain(heston, days=(30, 60, 91, 122)).query("3700 < strike < 4250")
    truth = true_volatility(*BOOK[["strike", "maturity"]].to_numpy().T)
    misses = {
        model: abs(fit_options(seen, model).price(BOOK)["implied_volatility"] - truth).max()
        for model in ("Surface", "Surface+HSV")
    }
    assert misses["Surface+HSV"] < min(0.002, misses["Surface"] / 2)


@pytest.mark.parametrize("model", ["Surface+BSM", "Surface+ABSM", "Surface+Merton"])
def test_a_wrong_theory_gives_way_to_the_quotes(model):
    seen, hidden = halves(chain(heston), "maturity", "strike")
    fit = fit_options(seen, model, settings={"knowledge": [MERTON]})
    assert scored(fit, hidden)["inside"].mean() > 0.95
    assert min(markets.arbitrage(fit._fitted.last_day.smiles._surface, 201, 20)) > 0


@pytest.mark.parametrize("model", ["Surface", "HSV"])
def test_the_grid_is_hestons(model):
    grid = fitted(model).grid()
    strike, years = grid["impl_strike"].to_numpy(), grid["days"].to_numpy() / 365
    assert abs(grid["impl_volatility"] - true_volatility(strike, years)).max() < 5e-4
    k = np.log(strike / SPOT) - (RATE - YIELD) * years
    deviation, is_put = grid["impl_volatility"] * years**0.5, grid["cp_flag"] == "P"
    delta = np.exp(-YIELD * years) * (ndtr(deviation / 2 - k / deviation) - is_put)
    np.testing.assert_allclose(100 * delta, grid["delta"], atol=0.05)
    premium = SPOT * np.exp(-YIELD * years) * (heston(k, years) + is_put * np.expm1(k))
    np.testing.assert_allclose(grid["impl_premium"], premium, 0.01)
    assert len(grid) == 374 and grid["extrapolated"].mean() < 0.02


@pytest.mark.parametrize("model", ["Surface", "HSV"])
def test_the_moments_are_the_characteristic_functions(model):
    moments = fitted(model).moments()
    years, u = moments["days"].to_numpy() / 365, np.linspace(-0.5, 0.5, 21)
    phi = {name: torch.tensor(value, dtype=torch.float64) for name, value in HESTON.items()}
    logs = heston_log_characteristic(torch.tensor(u + 0j)[:, None], torch.tensor(years), phi)
    series = np.polynomial.polynomial.polyfit(u, logs.numpy(), 10)
    mean, variance, third, fourth = (
        (series[n] * f / 1j**n).real for n, f in enumerate([1, 2, 6, 24], 1)
    )
    np.testing.assert_allclose(moments["vix"] ** 2, -2e4 * mean / years, 0.01)
    np.testing.assert_allclose(moments["variance"], variance, 0.01)
    np.testing.assert_allclose(moments["skewness"], third / variance**1.5, 0.03)
    np.testing.assert_allclose(moments["kurtosis"], 3 + fourth / variance**2, 0.1)


def test_the_plot_shows_spreads_and_bands():
    axes = fitted().plot().axes
    assert len(axes) == 13
    assert {"95% band", "bid to ask"} <= set(axes[0].get_legend_handles_labels()[1])


def real_days(folder):
    spx = pd.read_parquet(folder / "spx-chain-2019" / "opprcd.parquet")
    spx = spx.query("expiration != quotedate")
    for date in spx["quotedate"].unique()[3::25]:
        yield spx[spx["quotedate"] == date], ("expiration", "strike"), ("bid", "ask")
    wrds = pd.read_csv(folder / "layouts" / "wrds-web-opprcd.csv.gz").assign(spot=3970.15)
    yield wrds.query("exdate != date"), ("exdate", "strike_price"), ("best_bid", "best_offer")


@pytest.mark.slow
def test_index_chains_are_inside_the_spread_with_one_hump_and_no_arbitrage(real_data):
    for rows, keys, prices in real_days(real_data):
        seen, hidden = halves(rows, *keys)
        fit = fit_options(seen)
        seen, hidden = (scored(fit, half, *prices) for half in (seen, hidden))
        theirs, ours = errors(seen, hidden)
        assert hidden["inside"].mean() > 0.99 and ours < theirs / 2
        covered = hidden.query("bid > 0").eval("volatility_low <= quoted <= volatility_high")
        assert 0.9 < covered.mean() < 0.98
        assert min(markets.arbitrage(fit._fitted.last_day.smiles._surface)) > 0
        assert all(
            markets.dip(fit.density(days / 365).to_numpy()) < 0.01 for days in (8, 30, 91, 365)
        )


@pytest.mark.slow
def test_a_stock_is_inside_the_spread(real_data):
    quotes, closes = (
        pd.read_parquet(real_data / "goog-2011" / f"{n}.parquet") for n in ("opprcd", "secprd")
    )
    days = [
        rows for _, rows in quotes.merge(closes.rename(columns={"close": "spot"})).groupby("date")
    ]
    for rows in days[::30]:
        seen, hidden = halves(rows.query("exdate != date"), "exdate", "strike_price")
        assert scored(fit_options(seen), hidden, "best_bid", "best_offer")["inside"].mean() > 0.95
