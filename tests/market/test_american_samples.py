"""American options on the real samples, with no settings."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skinns_cli.api import fit_options

DATA = Path(os.environ.get("SKINNS_TEST_DATA", "missing"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not DATA.is_dir(), reason="needs SKINNS_TEST_DATA"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def judged(priced, bid, ask):
    is_put = priced.side == "put"
    forward = priced.spot * np.exp((priced.rate - priced.dividend_yield) * priced.maturity)
    exercise_value = np.where(is_put, 1, -1) * (priced.strike - priced.spot)
    assert (priced.price >= exercise_value - 1e-9).all()
    inside = priced.price.between(bid - 1e-9, ask + 1e-9)
    return priced.assign(inside=inside, is_put=is_put, is_out=(priced.strike < forward) == is_put)


def test_spy_is_priced_inside_the_spread_on_both_sides_of_the_money():
    for date, chain in pd.read_parquet(DATA / "spy-2026" / "opprcd.parquet").groupby("quotedate"):
        book = chain[(pd.to_datetime(chain.expiry) > pd.Timestamp(date)) & (chain.ask > 0)]
        priced = judged(fit_options(chain).price(book), book.bid, book.ask)
        assert priced.inside[priced.is_out].mean() > 0.95
        assert priced.inside[priced.is_put & ~priced.is_out].mean() > 0.85
        telling = priced.is_out & (book.delta.abs() > 0.05)
        assert (priced.implied_volatility - book.iv)[telling].abs().median() < 0.001
    assert -0.85 < fit_options(chain, "HSV").params["rho"] < -0.55


def test_a_nameless_stock_at_rates_near_zero_is_priced_as_american():
    chains = pd.read_csv(DATA / "layouts" / "optionsdx-nvda.csv.gz")
    chain = chains[(chains.QUOTE_DATE == "2016-01-27") & (chains.DTE > 0)].dropna(subset="C_BID")
    fit = fit_options(chain)
    assert "Exercise: American" in str(fit)
    for side in ("call", "put"):
        book = pd.DataFrame({"expiry": chain.EXPIRE_DATE, "strike": chain.STRIKE, "side": side})
        bid, ask = (chain[f"{side[0].upper()}_{name}"] for name in ("BID", "ASK"))
        assert judged(fit.price(book), bid, ask).inside.mean() > 0.9


def test_every_underlying_of_a_file_with_stale_quotes_is_fitted():
    chains = pd.read_parquet(DATA / "layouts" / "yfinance-68-tickers.parquet")
    facts = [fit_options(chain).facts for _, chain in chains.groupby("ticker")]
    assert all(fact["Exercise"].startswith("American") for fact in facts)
    assert np.median([float(fact["Inside the spread"].rstrip("%")) for fact in facts]) > 90
