"""American options: telling the style, and from quotes to forwards, fits, scores and prices."""

import numpy as np
import pandas as pd
import pytest
import torch

from skinns_cli.api import fit_options, load_fit
from skinns_cli.common.errors import UserError
from skinns_cli.market.american.dividends import before_expiry, foreseen
from skinns_cli.market.curves import FOREVER, Curves
from skinns_cli.market.ingest import ingest, panel_of
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.simulation import simulate
from skinns_cli.models.base import Prediction
from skinns_cli.pricing.american.options import AmericanOptions, CashDividends
from skinns_cli.pricing.black_scholes import black_scholes_call, black_scholes_delta
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.split import Selector
from tests.market.vendor_files import frame_of
from tests.pricing.quantlib_american import option

DATE, RATE, VOLATILITY = pd.Timestamp("2024-01-02"), 0.05, 0.25
GIVEN = {"rates": RATE, "dividends": 0.01}
HESTON = {"v0": 0.04, "theta": 0.06, "kappa": 2.0, "sigma": 0.5, "rho": -0.7}


def chain(american=True, dividend_yield=0.01, cash=(), days=(3, 30, 91, 182, 365), rate=RATE):
    """A raw day at one volatility, with no name, rates or dividends."""
    levels = [days, np.arange(70.0, 141, 2.5), ["call", "put"]]
    quotes = pd.MultiIndex.from_product(levels).to_frame(False, ["days", "strike", "side"])
    life, one = quotes.pop("days").to_numpy(), np.ones(len(quotes))
    when, amount = np.reshape(cash, (-1, 2)).T
    paid = CashDividends(np.outer(one, when / 365), amount * (when < life[:, None]))
    terms = (quotes.strike.to_numpy(), life / 365, rate * one, dividend_yield * one)
    options = AmericanOptions(100 * one, *terms, (quotes.side == "put").to_numpy(), paid)
    european, premium = options.prices(VOLATILITY * one)
    mid = european + american * premium
    half = 0.01 * np.sqrt(mid)
    expiry = DATE + pd.to_timedelta(life, "D")
    quotes = quotes.assign(date=DATE, expiry=expiry, spot=100.0, bid=mid - half, ask=mid + half)
    return quotes[mid > 0.02]


def panel(quotes, **settings):
    return panel_of(quotes, DataSettings(**settings).for_one_day())


def calls_only(quotes):
    return quotes[quotes.side == "call"]


@pytest.mark.parametrize(
    ("quotes", "settings", "style", "reason"),
    [
        (chain(), {}, "american", "hold a premium"),
        (chain(False), {}, "european", "below their exercise value"),
        (chain(False).assign(ticker="XYZ"), {}, "european", "keep a parity"),
        (chain().assign(ticker="SPX"), {}, "european", "is an index"),
        (chain().assign(ticker="SPX", exercise_style="A"), {}, "american", "quotes say so"),
        (chain().assign(style="E"), {}, "european", "quotes say so"),
        (chain(), {"exercise": "european"}, "european", "data.exercise"),
        (calls_only(chain()).assign(ticker="XYZ"), GIVEN, "american", "not an index"),
        (calls_only(chain()), GIVEN, "european", "hardly matters"),
        (calls_only(chain()).assign(rate=RATE, dividend_yield=0.01), {}, "european", "a yield"),
    ],
)
def test_the_style_is_told_and_the_summary_says_why(quotes, settings, style, reason):
    summary = panel(quotes, **settings).summary
    assert summary.exercise == style
    assert reason in summary.exercise_note
    assert summary.exercise_note in summary.describe()


def test_a_style_that_cannot_be_told_and_would_matter_is_asked_for():
    puts = chain().query("side == 'put' and strike < 115")
    with pytest.raises(UserError, match=r"Set data\.exercise"):
        panel(puts, **GIVEN)
    deep = chain().query("side == 'put'").assign(rate=RATE, dividend_yield=0.01)
    with pytest.raises(UserError, match=r"Set data\.exercise"):
        panel(deep)
    with pytest.raises(UserError, match="both American and European"):
        panel(puts.assign(exercise_style=np.resize(["A", "E"], len(puts))), **GIVEN)


@pytest.mark.parametrize("dividend_yield", [0.0, 0.03, 0.3])  # the last is hard to borrow
def test_forwards_and_rates_allow_for_early_exercise(dividend_yield):
    found = frame_of(panel(chain(dividend_yield=dividend_yield)))
    true = 100 * np.exp((RATE - dividend_yield) * found.maturity)
    np.testing.assert_allclose(found.forward, true, rtol=1e-3 if dividend_yield > 0.1 else 1e-4)
    np.testing.assert_allclose(found.rate[found.maturity > 0.4], RATE, atol=0.004)


def test_a_close_taken_early_is_not_mistaken_for_a_yield():
    on_time, early = (frame_of(panel(chain().assign(spot=spot))) for spot in (100.0, 100.4))
    np.testing.assert_allclose(early.premium, on_time.premium, atol=1e-6)


def test_a_quote_at_its_exercise_value_is_left_out_of_the_fit_and_still_priced():
    quotes = chain()
    counts = panel(quotes, side="both").summary.filter_counts
    assert {count["reason"]: count["rows"] for count in counts}["exercise value"] > 20
    fit = fit_options(quotes, "BSM", settings={"data.side": "both"})
    assert fit.params.iloc[0] == pytest.approx(VOLATILITY, abs=2e-4)
    priced = fit.price(quotes)
    assert priced.price.between(quotes.bid, quotes.ask).all()
    deepest = priced.query("side == 'put' and strike == 140").iloc[-1]
    assert list(deepest[["price", "delta", "gamma", "theta"]]) == pytest.approx([40, -1, 0, 0])
    assert "Exercise: American" in str(fit)


@pytest.mark.parametrize("cash", [(), ((25, 1.5), (116, 1.5), (207, 1.5), (298, 1.5))])
def test_prices_and_greeks_agree_with_quantlib_after_saving(cash, tmp_path):
    settings = {"data.rates": RATE}
    if cash:
        rows = [(DATE + pd.Timedelta(days=day), amount) for day, amount in cash]
        pd.DataFrame(rows, columns=["ex_date", "amount"]).to_csv(tmp_path / "paid.csv", index=False)
        settings["data.dividends"] = str(tmp_path / "paid.csv")
    dividend_yield, days = 0.0 if cash else 0.01, 182 if not cash else 30
    quotes = chain(dividend_yield=dividend_yield, cash=cash, days=(3, 30, 182))
    fit_options(quotes, "Surface", settings=settings).save(tmp_path / "fit.skinn")
    expiry = DATE + pd.Timedelta(days=days)
    book = pd.DataFrame({"strike": [95, 105, 95, 105], "side": ["put", "put", "call", "call"]})
    priced = load_fit(tmp_path / "fit.skinn").price(book.assign(date=DATE, expiry=expiry))

    for row in priced.itertuples():

        def value(spot=100.0, volatility=VOLATILITY, later=0, row=row):
            scale = 100 / spot
            paid = [(day - later, amount * scale) for day, amount in cash if day < days]
            terms = (row.strike * scale, days - later, RATE, dividend_yield, volatility)
            return option(*terms, row.side == "put", paid, size=150).NPV() / scale

        middle, up, down = value(), value(100.5), value(99.5)
        assert row.price == pytest.approx(middle, abs=0.01)
        assert [row.delta, row.implied_delta] == pytest.approx([up - down] * 2, abs=0.01)
        assert row.gamma == pytest.approx(4 * (up - 2 * middle + down), rel=0.05)
        vega = (value(volatility=0.26) - value(volatility=0.24)) / 0.02
        assert row.vega == pytest.approx(vega, rel=0.04)
        assert row.theta == pytest.approx((value(later=1) - value(later=-1)) * 365 / 2, rel=0.05)


def test_a_books_own_style_outranks_that_of_the_fit():
    book = pd.DataFrame({"strike": 120, "maturity": 1.0, "side": "put", "style": ["A", "E"]})
    book = book.assign(spot=100.0, rate=RATE, dividend_yield=0.0)
    true = [option(120, 365, RATE, 0, VOLATILITY, True, american=a).NPV() for a in (True, False)]
    for american in (True, False):
        found = fit_options(chain(american), "BSM").price(book).price
        np.testing.assert_allclose(found, true, atol=0.01)


def test_an_undeclared_dividend_is_projected_and_never_looked_up():
    ex_dates = np.datetime64("2023-02-01") + 91 * np.arange(5)
    paid = {"ex_date": ex_dates, "declared": ex_dates - 20, "amount": np.array([1, 1, 1, 1.1, 9])}
    dates = ex_dates[-1] - np.array([21, 20])
    years, amounts = before_expiry(foreseen(paid, dates), dates, np.array([0.4, 0.2]))
    np.testing.assert_allclose(amounts, [[1.1, 1.1], [9, 0]])
    np.testing.assert_allclose(years[0] * 365, [21, 112])
    split = Curves(ex_dates[[0, 3]] + 9, np.zeros(2), np.array([1.0, 4.0]), FOREVER)
    assert foreseen(paid, dates[:1], split).values[1] == pytest.approx(1.1 / 4)
    stopped = foreseen(paid, ex_dates[-1:] + 200)
    assert not stopped.values.any()


def test_options_on_vix_take_their_parity_forwards_or_are_refused():
    quotes = chain(False, dividend_yield=-0.6, days=(15, 43, 78)).assign(ticker="VIX")
    found = frame_of(panel(quotes))
    np.testing.assert_allclose(found.forward, 100 * np.exp(0.65 * found.maturity), rtol=1e-4)
    with pytest.raises(UserError, match=r"Set data\.forward to parity"):
        panel_of(quotes, DataSettings(rates=RATE, dividends=0))
    with pytest.raises(UserError, match="Give calls and puts"):
        panel(calls_only(quotes), **GIVEN)


def test_the_true_model_prices_and_hedges_the_quoted_options_across_an_ex_date(tmp_path):
    market = {"first": "2006-04-28", "last": "2006-05-04", "truth": {"sigma": 0.2}}
    simulate(tmp_path / "data", **market, noise=False, american=True)
    near = {"min_moneyness": 0.9, "max_moneyness": 1.1, "max_days": 150}
    ingest(DataSettings(source=tmp_path / "data", side="both", filters=near), tmp_path / "panel")
    scored = MarketView(Panel(tmp_path / "panel")).scored(Selector.months(np.datetime64("2006-05")))
    european = Prediction(
        *(f(scored.contracts, 0.2) for f in (black_scholes_call, black_scholes_delta))
    )
    losses = scored.score(scored.as_quoted(european))["losses"]
    assert losses["rmse"] < 2e-5
    assert losses["rmse_volatility"] < 2e-4
    puts = Prediction(
        european.price - torch.from_numpy(scored.is_put) * scored.contracts.forward_value(),
        european.delta - torch.from_numpy(scored.is_put) * scored.contracts.discounted_spot(),
    )
    plain = scored.score(puts)["losses"]
    assert plain["rmse"] > 20 * losses["rmse"]
    assert plain["mshe"] > losses["mshe"]


def test_heston_is_recovered_as_on_the_european_twin(tmp_path):
    errors = {}
    for american in (False, True):
        folder = tmp_path / str(american)
        day = {"first": "2006-04-03", "last": "2006-04-03"}
        simulate(folder, "full", **day, truth=HESTON, noise=False, american=american)
        spot = pd.read_parquet(folder / "secprd.parquet").close[0]
        quotes = pd.read_parquet(folder / "opprcd2006.parquet").assign(spot=spot)
        settings = {"data.dividends": str(folder / "distrd.parquet")} if american else {}
        found = fit_options(quotes, "HSV", settings=settings).params
        errors[american] = max(abs(found[name] / HESTON[name] - 1) for name in HESTON)
    assert errors[True] < max(2 * errors[False], 0.005)


def test_an_american_panel_is_read_back_as_american(tmp_path):
    chain().to_csv(tmp_path / "chain.csv", index=False)
    ingest(DataSettings(quotes=tmp_path / "chain.csv").for_one_day(), tmp_path / "panel")
    written = pd.read_parquet(next((tmp_path / "panel").glob("2*.parquet")))
    assert panel(written).summary.exercise == "american"
