"""A day's table in memory is cleaned and checked as a vendor's files are."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from skinns_cli.common.errors import UserError
from skinns_cli.market.cleaning.screening import sound
from skinns_cli.market.excerpt import excerpt
from skinns_cli.market.ingest import panel_of
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from tests.market.vendor_files import counts, frame_of

DAY = pd.Timestamp("2024-03-12")


def chain(days=(14, 30, 91, 365), spot=100.0, strikes=None, volatility=0.2, date=DAY, spread=0.04):
    """Black-Scholes calls and puts. `volatility` may be a function of log moneyness and years."""
    strikes = spot * np.arange(80, 121, 2) / 100 if strikes is None else strikes
    levels = [np.array(days, float) / 365, strikes, ["call", "put"]]
    table = pd.MultiIndex.from_product(levels).to_frame(False, ["maturity", "strike", "side"])
    years, rate, dividend_yield = table.maturity, 0.04, 0.01
    asset, cash = spot * np.exp(-dividend_yield * years), table.strike * np.exp(-rate * years)
    distance = np.log(cash / asset)
    width = (volatility(distance, years) if callable(volatility) else volatility) * np.sqrt(years)
    call = asset * ndtr(width / 2 - distance / width) - cash * ndtr(-width / 2 - distance / width)
    mid = call.where(table.side == "call", call - asset + cash)
    table = table.assign(date=date, spot=spot, rate=rate, dividend_yield=dividend_yield)
    return table.assign(bid=(mid - spread / 2).clip(0), ask=mid + spread / 2)


def listed(table):
    """As a vendor gives it: with expiries, and without rates."""
    expiry = table.date + pd.to_timedelta((table.maturity * 365).round(), "D")
    return table.assign(expiry=expiry).drop(columns=["maturity", "rate", "dividend_yield"])


def one_day(table, **settings):
    return panel_of(table, DataSettings(**settings).for_one_day())


def calls(table):
    return table[table.side == "call"]


def test_a_raw_day_needs_no_settings_and_no_disk():
    table = listed(chain(days=(0.001, 3, 30, 365, 700)))
    panel = pickle.loads(pickle.dumps(one_day(table)))
    quotes = panel.between(DAY, DAY)
    assert (panel.folder, panel.summary.side, len(quotes)) == (None, "otm", 4 * 21)
    np.testing.assert_allclose(quotes.forward, 100 * np.exp(0.03 * quotes.maturity), rtol=1e-4)
    assert (quotes.is_put == (quotes.strike < quotes.forward)).all()
    assert (quotes.bid < quotes.mid).all()
    assert panel.summary.left_out() == [
        "Left out 42 with no time left to expiry: quote 1, 2, 3, 4, 5 and later ones."
    ]


def test_one_side_keeps_every_quote_and_its_own_market():
    table = calls(chain()).drop(columns="side")
    table = pd.concat([table, calls(chain(days=[60], spot=100.5)).drop(columns="side")])
    panel = one_day(table)
    found, table = frame_of(panel), table.sort_values(["maturity", "strike"])
    assert panel.summary.side == "call"
    for name in ("maturity", "strike", "spot", "rate", "dividend_yield", "bid"):
        np.testing.assert_allclose(found[name], table[name], atol=1e-8)


@pytest.mark.parametrize("side", ["both", "otm", "call"])
def test_a_panel_reads_back_as_itself(side):
    table = listed(chain(days=(2, 30, 365))).assign(spot=100.5)
    first = frame_of(one_day(table, side=side))
    assert first.dividend_yield.max() > 0.9
    again = frame_of(one_day(first, side=side))
    pd.testing.assert_frame_equal(again, first, rtol=1e-4)


def test_an_excerpt_opens_in_memory():
    panel, month = one_day(chain()), np.datetime64(DAY, "M")
    restored = Panel.from_files(excerpt(panel, month, month, None))
    assert restored.hash_of(DAY, DAY) == panel.hash_of(DAY, DAY)
    assert restored.market([DAY], [30])[0] == 100


def test_maturities_a_day_apart_are_two_expiries():
    table = chain(days=(0.25, 0.45, 1.25, 30), strikes=np.arange(97, 103.1, 0.25), volatility=0.6)
    panel = one_day(table, side="both")
    assert counts(panel.summary)["kept"] == len(table)
    quotes = panel.between(DAY, DAY)
    np.testing.assert_allclose(quotes.forward, 100 * np.exp(0.03 * quotes.maturity), rtol=1e-6)


def scaled(factor, *columns):
    return lambda table: table.assign(**{name: table[name] * factor for name in columns})


def swapped(table):
    return table.assign(side=table.side.map({"call": "put", "put": "call"}))


@pytest.mark.parametrize("sides", [["call", "put"], ["call"]], ids=["both", "calls"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (scaled(100, "rate"), "decimal"),
        (scaled(7, "rate"), "decimal"),
        (scaled(100, "bid", "ask"), "index points"),
        (scaled(0.01, "bid", "ask"), "index points"),
        (scaled(1.03, "spot"), "contradict the spot"),
        (scaled(1.5, "spot"), "spot"),
        (swapped, "side"),
        (lambda table: swapped(table).query("side == 'call'").drop(columns="side"), "side"),
        (lambda table: pd.concat([table, calls(chain(spot=140.0))]), "several underlyings"),
    ],
)
def test_a_misread_day_is_refused_with_its_likely_cause(sides, spoil, cause):
    table = chain()
    table = table if cause == "side" and len(sides) == 1 else table[table.side.isin(sides)]
    with pytest.raises(UserError, match=cause):
        one_day(spoil(table))


@pytest.mark.parametrize(("name", "factor"), [("spot", 1.03), ("spot", 0.97), ("rate", 5)])
def test_the_studys_defaults_refuse_such_a_day_too(name, factor):
    with pytest.raises(UserError, match=name):
        panel_of(scaled(factor, name)(chain()), DataSettings())


def test_a_dividend_before_the_first_expiry_is_no_wrong_spot():
    quotes = one_day(listed(chain(volatility=0.15)).assign(spot=102)).between(DAY, DAY)
    np.testing.assert_allclose(quotes.forward, 100 * np.exp(0.03 * quotes.maturity), rtol=1e-4)


@pytest.mark.parametrize("ratio", [10, 2, 0.25])
def test_contracts_from_before_a_split_are_set_aside(ratio):
    days = (30, 200, 600)
    fresh = chain(days, strikes=np.arange(50, 181, 5.0), volatility=0.5)
    strikes = np.arange(20, 300, 4) * ratio
    strikes = strikes[(strikes < 50) | (strikes > 180)]
    old = chain(days[1:], 100.0 * ratio, strikes, 0.5).assign(spot=100.0)
    panel = one_day(listed(pd.concat([fresh, old[old.bid > 0.05]])))
    quotes, clean = frame_of(panel), frame_of(one_day(listed(fresh)))
    pd.testing.assert_frame_equal(quotes, clean, rtol=1e-6)
    assert panel.lost(DAY, DAY)["stale"] > 10


def test_a_thin_day_blames_no_quote_without_evidence():
    table = pd.DataFrame({"strike": [400, 425, 450], "mid": [850.275, 837, 800.5]})
    table = table.assign(date=DAY, maturity=0.1, spot=1250, rate=0.01, dividend_yield=0.01)
    assert 850.275 in one_day(table).between(DAY, DAY).mid


def test_screening_sees_only_the_quotes_that_it_is_given():
    table = chain()
    table.loc[100, ["bid", "ask"]] *= 3
    screened, whole = (one_day(table, side="both", keep_outliers=keep) for keep in (False, True))
    quotes = whole.between(DAY, DAY)
    assert (len(quotes), screened.summary.quotes) == (len(table), len(table) - 1)
    np.testing.assert_array_equal(quotes[sound(quotes)].mid, screened.between(DAY, DAY).mid)
    assert sound(quotes[sound(quotes)]).all()


def test_a_stocks_skew_earnings_and_spreads_are_no_faults():
    def volatility(distance, years):
        skewed = 0.8 + 0.35 * np.tanh(distance / np.sqrt(years + 0.02))
        return np.sqrt(skewed**2 + 0.2**2 / years * (years > 5 / 365))

    table = chain((2, 9, 16, 44, 200, 600), 21.0, np.arange(7.5, 51, 2.5), volatility, spread=0)
    half = 0.05 + 0.08 * table.ask
    shift = np.random.default_rng(0).uniform(-0.4, 0.4, len(table)) * half
    table = table.assign(bid=(table.bid - half + shift).clip(0), ask=table.ask + half + shift)
    assert one_day(listed(table), side="both").summary.left_out() == []


def test_vague_quotes_do_not_speak_against_firm_ones():
    table = listed(chain(spot=20.0, volatility=0.5, spread=0.02))
    is_vague = (table.index % 6 < 4) & (table.ask < 0.3)
    table.loc[is_vague, ["bid", "ask"]] = 0, 2.15
    panel = one_day(table, side="both")
    assert counts(panel.summary)["too wide"] == is_vague.sum() > 10
    assert (panel.summary.quotes, panel.lost(DAY, DAY)) == (len(table) - is_vague.sum(), {})


def test_stale_puts_deep_in_the_money_do_not_contradict_the_spot():
    strikes = np.append(np.arange(80, 105, 0.5), [110, 114, 118, 122])
    fresh, stale = (chain((7, 14, 91, 182), spot, strikes) for spot in (100.0, 94.0))
    is_stale = (fresh.strike > 110) & (fresh.maturity < 0.1)
    puts = fresh.mask(is_stale, stale).query("side == 'put'")
    assert one_day(puts.assign(spot=100.0)).market([DAY], [30])[0] == 100
    with pytest.raises(UserError, match="contradict the spot"):
        one_day(fresh.query("side == 'put'").assign(spot=103.0))


def test_an_options_last_hours_are_not_out_of_line():
    table = chain((0.02, 7, 14, 35), strikes=np.arange(80, 121, 5.0), volatility=0.6)
    assert one_day(table, side="both").summary.left_out() == []


def test_quotes_that_may_be_hidden_cannot_get_their_day_refused():
    table = chain(days=(91, 182, 365))
    table.loc[table.strike % 4 == 0, ["bid", "ask"]] += 3
    with pytest.raises(UserError, match="contradict each other"):
        one_day(table, exercise="european")
    kept = one_day(table, side="both", keep_outliers=True, exercise="european")
    assert kept.summary.quotes == len(table)


def test_a_thin_day_keeps_a_quote_in_the_money_unless_the_other_side_has_its_strike():
    table = chain(days=(91,), strikes=[90.0, 95, 105, 110]).assign(ticker="SPX")
    quotes = one_day(table.iloc[[0, 2, 3, 5, 6]]).between(DAY, DAY)
    assert quotes.strike.tolist() == [90, 95, 105, 110]
    assert quotes.is_put.tolist() == [False, True, True, False]


def test_prices_in_cents_or_swapped_are_named_although_they_imply_no_rate():
    table = listed(chain())
    with pytest.raises(UserError, match="in index points"):
        one_day(table.assign(bid=100 * table.bid, ask=100 * table.ask))
    with pytest.raises(UserError, match="bids exceed their asks"):
        one_day(table.assign(bid=table.ask, ask=table.bid))
