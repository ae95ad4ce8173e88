"""Impossible quotes, closes, days and values give the clean result or a refusal by date."""

import numpy as np
import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.market.calendar import trading_days
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.simulation import simulate
from tests.market import typos
from tests.market.vendor_files import counts, hashes, market, run

DAYS = pd.to_datetime(trading_days("2008-03-03", "2008-04-11"))
DAY, PRICES = pd.Timestamp("2008-03-19"), ["best_bid", "best_offer"]
SIDES = pytest.mark.parametrize("side", ["call", "put"])


def row_of(tables, side, strike=1300, expiry="2008-06-21"):
    quotes = tables["opprcd"]
    chosen = (quotes.date == DAY) & (quotes.exdate == expiry) & (quotes.cp_flag == side[0].upper())
    return quotes.index[chosen & (quotes.strike_price == 1000 * strike)]


def with_one_june_strike(quotes):
    return quotes[(quotes.exdate != "2008-06-21") | (quotes.strike_price == 1_300_000)].copy()


def named(summary):
    return [(entry["date"], entry["reason"]) for entry in summary.set_aside]


@SIDES
@pytest.mark.parametrize(
    ("strike", "columns", "factor", "reason"),
    [
        (1300, PRICES, 150, "beyond bounds"),
        (1300, PRICES, 10, "out of line"),
        (1300, PRICES, 0.8, "out of line"),
        (1300, "best_offer", 1.3, "out of line"),
        (1200, PRICES, 3, "out of line"),
        (1400, PRICES, 0.4, "out of line"),
    ],
)
def test_a_mistyped_quote_is_as_if_absent(tmp_path, side, strike, columns, factor, reason):
    tables = market()
    row = row_of(tables, side, strike)
    absent, _ = run(tmp_path, tables | {"opprcd": tables["opprcd"].drop(row)}, side=side)
    tables["opprcd"].loc[row, columns] *= factor
    summary, _ = run(tmp_path, tables, side=side)
    assert summary.hash == absent.hash
    assert (named(summary), counts(summary)[reason]) == ([("2008-03-19", reason)], 1)
    assert f"{side} of strike {strike} expiring 2008-06-20" in summary.describe()
    assert len(pd.read_csv(tmp_path / "panel" / "_set_aside.csv")) == 1


@SIDES
@pytest.mark.parametrize("factor", [5, 0.1])
def test_a_lone_strike_is_judged_by_the_other_expiries(tmp_path, side, factor):
    tables = market()
    quotes = with_one_june_strike(tables["opprcd"])
    tables["opprcd"] = quotes.assign(mid=quotes[PRICES].mean(axis=1)).drop(columns=PRICES)
    assert run(tmp_path, tables, side=side)[0].set_aside == []
    tables["opprcd"].loc[row_of(tables, side), "mid"] *= factor
    assert named(run(tmp_path, tables, side=side)[0]) == [("2008-03-19", "out of line")]


def test_a_wildly_crossed_quote_is_no_next_day_price(tmp_path):
    tables = market()
    tables["opprcd"].loc[row_of(tables, "call"), "best_bid"] *= 10
    summary, panel = run(tmp_path, tables)
    assert counts(summary)["crossed"] == 1
    assert panel.query("date == '2008-03-18'").next_mid.isna().sum() == 1


def test_a_mistyped_put_does_not_reach_the_implied_yield(tmp_path):
    tables = market()
    tables["opprcd"] = with_one_june_strike(tables["opprcd"])
    tables["opprcd"].loc[row_of(tables, "put"), PRICES] *= 5
    _, panel = run(tmp_path, tables, dividends="implied")
    np.testing.assert_allclose(panel.dividend_yield, 0.02, atol=1e-3)


@pytest.mark.parametrize("sides", ["CP", "C", "P"])
@pytest.mark.parametrize(("factor", "days"), [(1.53, 1), (10, 1), (0.85, 1), (None, 14)])
def test_a_close_that_the_options_contradict(tmp_path, sides, factor, days):
    tables, side = market(DAYS), "put" if sides == "P" else "call"
    tables["opprcd"] = tables["opprcd"][tables["opprcd"].cp_flag.isin([*sides])]
    closes, wrong = tables["secprd"], list(range(8, 8 + days))
    true = closes.close[wrong[-1]]
    closes.loc[wrong, "close"] = closes.close[8] * factor if factor else closes.close[7]
    with pytest.raises(UserError) as refusal:
        run(tmp_path, tables, side=side)
    message, dates = str(refusal.value), [str(day.date()) for day in DAYS[wrong]]
    assert "secprd.csv" in message
    assert f"data.exclude_dates: [{', '.join(dates)}]" in message
    level = float(message.split("imply about ")[1].split(". ")[0])
    assert level == pytest.approx(true, rel=1e-4 if sides == "CP" else 0.02)

    summary, _ = run(tmp_path, side=side, exclude_dates=dates)
    assert counts(summary)["excluded date"] == 27 * days
    assert not np.isin(Panel(tmp_path / "panel").series("closes")[0], DAYS[wrong]).any()
    tables["opprcd"] = tables["opprcd"][~tables["opprcd"].date.isin(DAYS[wrong])]
    assert summary.hash == run(tmp_path, tables, side=side)[0].hash


@pytest.mark.parametrize("given", ["2008-03-19", 20080319, ["2008-03-19"], "2008-03-19,"])
def test_spellings_of_an_excluded_date(given):
    assert DataSettings(exclude_dates=given).exclude_dates == (DAY.date(),)


def with_copies(table, sources, targets):
    copies = [table[table.date == a].assign(date=b) for a, b in zip(sources, targets, strict=True)]
    return pd.concat([table, *copies])


@pytest.mark.parametrize("copied", [["opprcd"], ["opprcd", "secprd", "zerocd", "idxdvd", "vix"]])
def test_weekend_copies_give_the_clean_result(tmp_path, copied):
    tables = market(DAYS)
    tables["vix"]["vix"] += np.arange(len(DAYS)) / 10
    run(tmp_path, tables)
    clean = hashes(tmp_path)
    fridays = DAYS[DAYS.day_of_week == 4].repeat(2)
    weekends = fridays + pd.to_timedelta([1, 2] * (len(fridays) // 2), "D")
    tables |= {name: with_copies(tables[name], fridays, weekends) for name in copied}
    summary, _ = run(tmp_path, tables)
    assert hashes(tmp_path) == clean
    assert counts(summary)["no trading"] == 27 * len(weekends)


def with_quoted_spot(tables):
    closes = tables.pop("secprd").rename(columns={"close": "spot"})
    return tables | {"opprcd": tables["opprcd"].merge(closes)}


@pytest.mark.parametrize("move", [0, 0.3])
def test_a_holiday_snapshot_is_dropped_though_its_quotes_moved(tmp_path, move):
    tables = with_quoted_spot(market())
    clean, _ = run(tmp_path, tables)
    quotes = tables["opprcd"]
    snapshot = quotes[quotes.date == "2008-03-20"].assign(date=pd.Timestamp("2008-03-21"))
    snapshot[PRICES] += 0.1
    snapshot["spot"] += move
    summary, _ = run(tmp_path, tables | {"opprcd": pd.concat([quotes, snapshot])})
    assert (summary.hash, named(summary)) == (clean.hash, [("2008-03-21", "no trading")])


@pytest.mark.parametrize("quoted_spot", [False, True])
@pytest.mark.parametrize("week", ["Mon Tue Wed Thu Fri", "Sun Mon Tue Wed Thu"])
def test_a_market_with_another_calendar_keeps_its_days(tmp_path, week, quoted_spot):
    days = pd.bdate_range("2008-01-14", "2008-03-28", freq="C", weekmask=week)
    tables = market(days)
    summary, panel = run(tmp_path, with_quoted_spot(tables) if quoted_spot else tables)
    assert (panel.date.nunique(), summary.set_aside) == (len(days), [])


def test_another_markets_holiday_filled_forward_is_dropped(tmp_path):
    tables = market(DAYS.drop("2008-04-01"))
    run(tmp_path, tables)
    clean = hashes(tmp_path)
    days = pd.to_datetime(["2008-03-31"]), pd.to_datetime(["2008-04-01"])
    run(tmp_path, {name: with_copies(table, *days) for name, table in tables.items()})
    assert hashes(tmp_path) == clean


@pytest.mark.parametrize("value", [-999, 2550, 255 / 2, 2.55, 52.5])
def test_an_impossible_vix_is_missing(tmp_path, value):
    tables = market(DAYS)
    tables["vix"].loc[12, "vix"] = value
    summary, _ = run(tmp_path, tables)
    assert named(summary) == [("2008-03-19", "VIX")]
    assert set(Panel(tmp_path / "panel").series("vix")[1]) == {25.5}


def test_a_month_with_one_vix_day_has_no_mean(tmp_path):
    tables = market(DAYS)
    tables["vix"] = tables["vix"].query("date >= '2008-03-31'")
    run(tmp_path, tables)
    march, panel = np.datetime64("2008-03"), Panel(tmp_path / "panel")
    assert np.isnan([panel.mean_vix(march, march), panel.mean_vix(march, march + 1)]).all()
    assert panel.mean_vix(march + 1, march + 1) == (25.5, 25.5)


@pytest.mark.parametrize("factor", [10, -1, 1000])
@pytest.mark.parametrize("name", ["zerocd", "idxdvd"])
def test_a_mistyped_rate_or_yield_is_missing(tmp_path, name, factor):
    tables = market()
    clean, _ = run(tmp_path, tables)
    tables[name].loc[7, "rate"] *= factor
    summary, _ = run(tmp_path, tables)
    assert (summary.hash, summary.set_aside_count) == (clean.hash, 1)
    tables[name].loc[0, "rate"] *= factor
    with pytest.raises(UserError, match=f"{name}.csv.*2008-03-18"):
        run(tmp_path, tables)


def test_a_cut_of_the_whole_curve_is_kept(tmp_path):
    tables = market()
    tables["zerocd"].loc[8:, "rate"] -= 1.5
    assert run(tmp_path, tables)[0].set_aside == []


def test_closes_from_before_the_first_quote_are_kept_but_for_typos(tmp_path):
    tables = market(DAYS)
    tables["opprcd"] = tables["opprcd"].query("date >= '2008-04-01'")
    tables["secprd"].loc[5, "close"] *= 10
    summary, _ = run(tmp_path, tables)
    dates, closes = Panel(tmp_path / "panel").series("closes")
    assert named(summary) == [("2008-03-10", "close")]
    assert (list(closes), dates[0]) == (list(tables["secprd"].close.drop(5)), DAYS[0])


def test_the_summary_names_a_missing_month(tmp_path):
    summary, _ = run(tmp_path, market(["2008-01-15", "2008-03-18"]))
    assert summary.missing_months() == ["2008-02"]


@SIDES
def test_no_later_day_changes_what_is_dropped(tmp_path, side):
    tables, random = market(DAYS), np.random.default_rng(0)
    quotes = tables["opprcd"]
    quotes[PRICES] *= np.exp(0.05 * random.standard_t(2, (len(quotes), 1)).clip(-40, 40))
    tables["vix"]["vix"] *= np.exp(random.normal(0, 0.3, len(DAYS)))
    whole = run(tmp_path, tables, side=side)
    vix = Panel(tmp_path / "panel").series("vix")[0]
    cut = run(tmp_path, {k: table[table.date <= DAY] for k, table in tables.items()}, side=side)
    early = [panel.loc[panel.date <= "2008-03-19", :"mid"] for _, panel in (whole, cut)]
    pd.testing.assert_frame_equal(*early)
    np.testing.assert_array_equal(vix[vix <= DAY], Panel(tmp_path / "panel").series("vix")[0])
    assert {"VIX", "out of line"} <= {reason for _, reason in named(cut[0])}


@SIDES
def test_a_simulated_crash_stays_whole(tmp_path, side):
    simulate(tmp_path / "data", first="2008-09-01", last="2008-11-30")
    for dividends in (None, 0):
        assert run(tmp_path, side=side, dividends=dividends)[0].set_aside == []


def test_a_typo_in_any_table_is_refused_or_harmless(tmp_path):
    outcomes = list(typos.outcomes(tmp_path, cases=20))
    assert [one for one in outcomes if one.verdict not in ("refused", "harmless")] == []


@pytest.mark.slow
@SIDES
@pytest.mark.parametrize(
    ("sample", "holidays"), [("spx-2003-2010", 0), ("spx-chain-2019", 2), ("spx-atm-2021-2023", 9)]
)
def test_real_samples_lose_almost_nothing(tmp_path, real_data, sample, holidays, side):
    summary, _ = run(tmp_path, source=real_data / sample, side=side)
    closed = [date for date, reason in named(summary) if reason == "no trading"]
    assert len(closed) == holidays
    assert not np.isin(np.array(closed, "M8[D]"), trading_days("2019", "2024")).any()
    assert summary.set_aside_count - holidays < 0.0002 * summary.quotes
    assert not [date for date, _ in named(summary) if "2008-09" < date < "2008-12"]
