from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from skinns_cli.market.panel import Panel
from tests.market.vendor_files import DATES, RATE, YIELD, counts, market, run


def first_call(panel, date="2008-03-18"):
    return panel[(panel.date == date) & (panel.strike == 1200)].iloc[0]


def test_panel_matches_a_row_by_row_version(tmp_path):
    tables = market()
    tables["opprcd"] = tables["opprcd"].sample(frac=0.8, random_state=0)
    _, panel = run(tmp_path, tables)
    calls = tables["opprcd"].query("cp_flag == 'C'")
    mids = {(q.date, q.optionid): (q.best_bid + q.best_offer) / 2 for q in calls.itertuples()}
    spots = dict(zip(DATES, tables["secprd"].close, strict=True))
    following = dict(pairwise(DATES))
    expected = []
    for q in calls.sort_values(["date", "exdate", "strike_price"]).itertuples():
        after = following.get(q.date)
        today = [q.strike_price / 1000, spots[q.date], ((q.exdate - q.date).days - 1) / 365]
        today += [RATE, YIELD, mids[q.date, q.optionid], mids.get((after, q.optionid), np.nan)]
        expected.append(today + ([spots[after], (after - q.date).days] if after else [np.nan] * 2))
    np.testing.assert_allclose(panel.loc[:, "strike":"next_days"], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("date", "listed", "settles"),
    [("2014-02-03", "2014-03-22", "2014-03-21"), ("2008-02-04", "2008-03-22", "2008-03-20")],
)
def test_saturday_expiry_settles_on_the_trading_day_before(tmp_path, date, listed, settles):
    _, panel = run(tmp_path, market([date], [listed]))
    assert set(panel.expiry) == {settles}
    assert set(panel.maturity) == {(pd.Timestamp(settles) - pd.Timestamp(date)).days / 365}


def test_units_and_interpolation(tmp_path):
    tables = market(["2021-11-01"], ["2021-12-31"])
    tables["opprcd"] = tables["opprcd"].head(1).assign(strike_price=4_500_000)
    tables["secprd"]["close"] = 4600
    tables["zerocd"]["rate"] = [1.0, 2.0]
    _, panel = run(tmp_path, tables)
    assert (panel.strike.item(), panel.rate.item()) == (4500, pytest.approx(0.015))


def test_am_twin_is_another_contract_with_one_day_fewer(tmp_path):
    tables = market()
    pm = tables["opprcd"].drop(columns="optionid")
    tables["opprcd"] = pd.concat([pm, pm.assign(am_settlement=1, best_offer=pm.best_offer + 1)])
    _, panel = run(tmp_path, tables)
    am, pm = (panel[panel.am_settlement == flag].reset_index() for flag in (True, False))
    np.testing.assert_allclose(pm.maturity - am.maturity, 1 / 365)
    np.testing.assert_allclose(pm.next_mid + 0.5, am.next_mid)
    assert panel.equals(panel.sort_values(["date", "maturity", "strike"]))


def test_unlabelled_twins_are_kept_but_not_hedged(tmp_path):
    tables = market(["2020-11-24", "2020-11-25"], ["2020-12-18", "2020-12-31"])
    quotes = tables["opprcd"].drop(columns=["optionid", "am_settlement"])
    monthly = quotes[quotes.exdate == "2020-12-18"]
    tables["opprcd"] = pd.concat([quotes, monthly.assign(best_offer=monthly.best_offer + 0.2)])
    _, panel = run(tmp_path, tables)
    hedged = panel.groupby("expiry").next_mid.agg(["size", "count"])
    assert hedged.to_numpy().tolist() == [[36, 0], [18, 9]]


def test_maturity_filter_is_strict_and_on_adjusted_days(tmp_path):
    days = pd.Timestamp("2021-03-02") + pd.to_timedelta([7, 8, 9, 364, 365, 366], "D")
    tables = market(["2021-03-02"], days)
    for am, expected in [(0, [8, 9, 364]), (1, [8, 363, 364])]:
        tables["opprcd"]["am_settlement"] = am
        _, panel = run(tmp_path, tables)
        assert sorted(set((panel.maturity * 365).round())) == expected


def test_ids_saved_as_floats_stay_two_contracts(tmp_path):
    tables = market()
    one = tables["opprcd"].query("optionid == 150000001").astype({"optionid": float})
    tables["opprcd"] = pd.concat([one, one.assign(optionid=150000002.0, best_offer=500)])
    _, panel = run(tmp_path, tables)
    assert len(panel) == 2 * len(DATES)
    assert (panel.next_mid - panel.mid).abs().max() < 5


def test_yields_by_expiration_add_no_rows(tmp_path):
    tables = market()
    by_expiry = pd.DataFrame({"expiration": ["2008-04-18", "2008-12-19"], "rate": [1.0, 3.0]})
    tables["idxdvd"] = tables["idxdvd"].drop(columns="rate").merge(by_expiry, how="cross")
    _, panel = run(tmp_path, tables)
    assert len(panel) == len(tables["opprcd"]) / 2
    yields = panel.groupby("expiry").dividend_yield.mean()
    np.testing.assert_allclose(yields, [0.01, 0.01 + 0.02 * 63 / 245, 0.03])


@pytest.mark.parametrize("absent", ["row", -99.99, ".", ""])
def test_a_day_without_a_curve_takes_the_previous_one(tmp_path, absent):
    tables = market()
    curve = (
        tables["zerocd"].assign(rate=lambda rows: rows.date.dt.day / 10).astype({"rate": object})
    )
    holiday = curve.date == "2008-03-24"
    curve.loc[holiday, "rate"] = absent
    tables["zerocd"] = curve[~holiday] if absent == "row" else curve
    _, panel = run(tmp_path, tables)
    assert first_call(panel, "2008-03-24").rate == pytest.approx(0.020)


def test_negative_close_is_a_bid_ask_average(tmp_path):
    tables = market()
    tables["secprd"].loc[0, "close"] = -1300.5
    assert first_call(run(tmp_path, tables)[1]).spot == 1300.5


def test_next_price_is_found_before_any_filter(tmp_path):
    tables = market(["2021-03-02", "2021-03-03"], ["2021-03-10", "2021-06-18"])
    quotes = tables["opprcd"]
    quotes.loc[quotes.date == "2021-03-03", "best_bid"] = 0
    summary, panel = run(tmp_path, tables, filters="liquid")
    assert set(panel.date) == {"2021-03-02"}
    assert set(panel.expiry) == {"2021-03-10", "2021-06-18"}
    assert summary.next_day_share == 1


def test_the_day_after_a_holiday_or_a_gap(tmp_path):
    summary, panel = run(tmp_path, market([*DATES[:4], "2008-03-26", "2008-04-10"]))
    waits = panel.groupby("date").next_days.first()
    np.testing.assert_array_equal(waits, [1, 1, 4, 2, np.nan, np.nan])
    assert summary.gaps == [
        "no quotes on 2008-03-25",
        "no quotes from 2008-03-27 to 2008-04-09 (10 trading days)",
    ]


def test_every_row_is_counted_under_one_reason(tmp_path):
    tables = market()
    quotes = tables["opprcd"].assign(ss_flag="0")
    quotes.loc[0, "best_bid"] = -99.99
    quotes.loc[1, ["best_bid", "best_offer"]] = 0
    quotes.loc[2, "best_bid"] = 999
    quotes.loc[3, "ss_flag"] = "E"
    quotes.loc[4, "exdate"] = pd.Timestamp("2010-12-18")
    quotes.loc[5, "best_bid"] = 0
    quotes.loc[6, "exdate"] = pd.NaT
    tables["opprcd"] = pd.concat([quotes, quotes.loc[[7]], quotes.head(3).assign(secid=5)])
    summary, _ = run(tmp_path, tables, secid=108105)
    ones = dict.fromkeys(["zero price", "crossed", "non-standard", "maturity", "repeated"], 1)
    others = {"read": 544, "other security": 3, "puts": 270, "missing": 2, "kept": 264}
    assert counts(summary) == ones | others
    assert "264 call quotes" in summary.describe()


def test_liquid_filters_apply_and_can_be_adjusted(tmp_path):
    tables = market()
    quotes = tables["opprcd"]
    quotes.loc[0, "volume"], quotes.loc[1, "open_interest"] = 0, 0
    quotes.loc[7, ["best_bid", "best_offer"]] = 0, 2 * quotes.best_bid[7]
    quotes.loc[6, ["best_bid", "best_offer"]] += [-6, 6]
    beyond = pd.DataFrame(
        [(2_000_000, 0.4, 0.5), (1_550_000, 0.3, 0.3), (1_050_000, 250, 250.5)],
        columns=["strike_price", "best_bid", "best_offer"],
    )
    tables["opprcd"] = pd.concat([quotes, beyond.assign(**quotes.loc[2].drop(beyond.columns))])
    assert counts(run(tmp_path, tables)[0])["kept"] == 273
    reasons = ["volume", "open interest", "low bid", "wide spread", "moneyness", "arbitrage"]
    dropped = dict.fromkeys([*reasons, "low price"], 1)
    assert counts(run(tmp_path, filters="liquid")[0]) == dropped | {
        "read": 543,
        "puts": 270,
        "kept": 266,
    }
    assert "volume" not in counts(run(tmp_path, filters={"preset": "liquid", "min_volume": 0})[0])


def test_later_days_change_only_the_next_day_columns(tmp_path):
    options = {"filters": "liquid", "dividends": "implied"}
    tables = market()
    _, before = run(tmp_path, tables, **options)
    for name, column in [("opprcd", "best_offer"), ("zerocd", "rate"), ("secprd", "close")]:
        tables[name].loc[tables[name].date > "2008-03-25", column] += 1
    _, after = run(tmp_path, tables, **options)
    early = [panel.loc[panel.date <= "2008-03-25", :"mid"] for panel in (before, after)]
    pd.testing.assert_frame_equal(*early)


def test_implied_yield_is_the_previous_closes(tmp_path):
    tables = market()
    tables["secprd"].loc[1, "close"] *= 1.01  # parity then implies a far higher yield
    summary, panel = run(tmp_path, tables, dividends="implied")
    yields = panel.groupby("date").dividend_yield.median()
    assert counts(summary)["no implied yield"] == 27
    assert yields.pop("2008-03-20") > 0.05
    np.testing.assert_allclose(yields, YIELD, atol=1e-4)


def test_puts_and_the_papers_dividends(tmp_path):
    tables = market()
    summary, panel = run(tmp_path, tables, side="put", dividends=0)
    puts = tables["opprcd"].query("cp_flag == 'P'")
    np.testing.assert_allclose(panel.mid, (puts.best_bid + puts.best_offer) / 2)
    assert (summary.side, set(panel.dividend_yield)) == ("put", {0})


def test_market_lookup_agrees_with_the_rows(tmp_path):
    run(tmp_path, market())
    panel = Panel(tmp_path / "panel")
    quotes = panel.month(np.datetime64("2008-03"))[::-7]
    found = panel.market(quotes.date, quotes.maturity * 365)
    np.testing.assert_allclose(found, [quotes.spot, quotes.rate, quotes.dividend_yield])
    assert np.isnan(panel.market(["2007-01-03", "2009-01-05"], [30, 30])).all()
    assert len(panel.month(np.datetime64("2008-05"))) == 0
    assert list(panel.series("vix")[1]) == [25.5] * len(DATES)
