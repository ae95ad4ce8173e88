"""What the one reader makes of a contract's life, side and price."""

import numpy as np
import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.market import contracts
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.chains import Chains
from skinns_cli.market.settings import DataSettings
from skinns_cli.valuation.contract_list import read_contracts
from tests.market.test_layouts import read
from tests.market.test_underlyings import chain, named_by
from tests.market.vendor_files import counts, market, run

QUOTE = {"date": "2024-04-17", "strike": 5000, "side": "call", "mid": 30, "spot": 5020}


def rows_of(table, *extras, **settings):
    chains = Chains(DataSettings(**settings), None, True, True, extras)
    chains.read([table])
    ((_, rows),) = chains.months()
    contracts.add_keys(rows, chains.settings.clock)
    return rows


@pytest.mark.parametrize(
    ("stamp", "hours_left"),
    [
        ("2024-04-17", 0),
        ("2024-04-17 10:00", 6),
        ("2024-04-17T14:00:00Z", 6),
        ("2024-04-18 00:30:00 UTC", 0),
        ("2024-04-17T00:00:00+00:00", 0),
        (pd.Timestamp("2024-04-18 00:30", tz="UTC"), 0),
        (pd.Timestamp("2024-04-17 19:45", tz="UTC"), 0.25),
        (pd.Timestamp("2024-04-17 02:00", tz="Asia/Tokyo"), 14),
        (pd.Period("2024-04-17", "D"), 0),
    ],
)
def test_hours_run_from_the_quote_to_the_settlement(stamp, hours_left):
    """Options of that day, of Thursday's close, and of Friday's open and close."""
    expiries = ["2024-04-17", "2024-04-18", "2024-04-19", "2024-04-19"]
    table = QUOTE | {"date": [stamp] * 4, "expiry": expiries, "symbol": "SPX"}
    rows = rows_of(table | {"root": ["SPXW", "SPXW", "SPX", "SPXW"]}, clock="hours")
    assert set(rows["date"].astype(str)) == {"2024-04-17"}
    np.testing.assert_allclose(
        rows["maturity"] * 365 * 24 - hours_left, [0, 24, 41.5, 48], atol=1e-9
    )
    assert (np.diff(contracts.expiry_ids(rows["key"])) > 0).all()


def test_whole_days_still_part_a_friday_morning_from_its_eve():
    table = QUOTE | {"expiry": ["2024-04-18", "2024-04-19", "2024-05-17"], "symbol": "SPX"}
    assert rows_of(table)["days"].tolist() == pytest.approx([1, 2 - 6.5 / 24, 29])


@pytest.mark.parametrize("life", [{"dte": [0.25, 1.25]}, {"T": np.array([0.25, 0.45]) / 365}])
def test_fractions_of_a_day_are_distinct_expiries(life):
    rows = rows_of(QUOTE | life)
    assert rows["days"][0] == 0.25
    assert np.diff(contracts.expiry_ids(rows["key"])) > 0


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"expiry": "2024-05-16", "id": "SPX240517C05000000"}, "'id' says 2024-05-17"),
        ({"expiry": "2024-05-17", "id": "SPX240517P05000000"}, "'id' says the opposite"),
        ({"dte": [0.0833, 0.25, 0.5, 1]}, "looks like years"),
        ({"dte": 0.25}, "looks like years"),
        ({"maturity": 30}, "Give years"),
        ({"dte": 30, "rate": 5.25}, r"rate is '5\.25'.*data\.rate_unit"),
        ({"dte": 3, "q": 1.5}, r"q is '1\.5'.*data\.dividend_unit"),
        ({"dte": [30, 60], "strike": [1, 2, 3]}, "columns of one length"),
    ],
)
def test_contradictions_and_wrong_units_are_refused_in_chains_and_books(columns, message):
    with pytest.raises(UserError, match=message):
        rows_of(QUOTE | columns, "rate", "dividend_yield")
    with pytest.raises(UserError, match=message):
        read_contracts(QUOTE | columns, "call")


@pytest.mark.parametrize(
    ("symbol", "expiry"),
    [("140322", "2014-03-21"), ("140321", "2014-03-22"), ("190419", "2019-04-18")],
)
def test_a_symbol_may_name_a_day_on_which_the_exchange_was_shut(symbol, expiry):
    table = QUOTE | {"date": "2014-03-03", "expiry": expiry, "id": f"XYZ{symbol}C05000000"}
    assert rows_of(table)["expiry"][0].item().weekday() in (3, 4)


@pytest.mark.parametrize(
    "flag", [{"is_call": [True, False]}, {"isPut": [0.0, 1.0]}, {"call": ["TRUE", "FALSE"]}]
)
def test_a_flag_gives_the_side(flag):
    table = {name: QUOTE[name] for name in ("date", "strike", "mid", "spot")} | {"dte": 30} | flag
    assert rows_of(table)["put"].tolist() == [0, 1]


def test_a_few_puts_with_no_column_of_sides_are_not_calls(tmp_path):
    puts = named_by(chain("AAA")).query("cp_flag == 'P'").drop(columns="cp_flag").head(4)
    with pytest.raises(UserError, match=r"not all those of calls.*data\.side"):
        read(tmp_path, puts)
    assert len(read(tmp_path, puts, side="put")[1]) == 4


def test_the_style_and_the_adjustment_are_read():
    rows = rows_of(QUOTE | {"dte": [1, 2, 3], "style": ["A", "european", ""], "cfadj": 2})
    assert (rows["american"].tolist(), rows["cfadj"].tolist()) == ([1, 0, -1], [2, 2, 2])


@pytest.mark.parametrize("columns", [{}, {"mid": "SttlmPric"}])
def test_an_untraded_close_is_no_quote(tmp_path, columns):
    quotes = named_by(chain("NIFTY"), "ticker").reset_index(drop=True)
    price = (quotes.pop("best_bid") + quotes.pop("best_offer")) / 2
    traded = quotes.index % 3 > 0
    quotes = quotes.assign(ClsPric=price + 0.5 * ~traded, SttlmPric=price, volume=5 * traded)
    summary, panel = read(tmp_path, quotes, columns=columns)
    assert counts(summary)["untraded"] == 6
    assert panel.mid.tolist() == pytest.approx(price[traded & (quotes.cp_flag == "C")].tolist())


def test_a_rate_of_42_percent_is_read_once_its_unit_is_stated(tmp_path):
    tables = market(["2019-05-01"], ["2019-06-28"], rate=0.42)
    with pytest.raises(UserError, match=r"42% a year.*set data\.rate_unit to percent"):
        run(tmp_path, tables)
    assert set(run(tmp_path, rate_unit="percent")[1].rate) == {0.42}
    assert set(run(tmp_path, rates=0.42, rate_unit="decimal")[1].rate) == {0.42}
    table = QUOTE | {"dte": 2, "rate": 42, "q": -0.7712345}
    rows = rows_of(table, "rate", "dividend_yield", rate_unit="percent")
    assert (rows["rate"][0], rows["dividend_yield"][0]) == (0.42, -0.7712345)


def test_calls_and_puts_stand_in_for_a_missing_spot(tmp_path):
    quotes = named_by(chain("AAA")).drop(columns="spot")
    summary, panel = read(tmp_path, quotes, forward="parity")
    assert "nearest expiry" in summary.describe()
    np.testing.assert_allclose(panel.spot, 1300.25 * np.exp(0.01 * 58 / 365), atol=0.1)


def test_a_book_counts_hours_as_its_panel_does(tmp_path):
    read(tmp_path, named_by(chain("AAA")).assign(time="10:00"), clock="hours")
    expiries = ["2019-06-28", "2019-06-28", "2019-05-01", "2019-05-31"]
    book = {"date": "2019-05-01", "expiry": expiries, "strike": [1300, 1301, 1300, 1300]}
    table = read_contracts(book, "call", Panel(tmp_path / "panel"))
    np.testing.assert_allclose(table["maturity"] * 365, [58.25, 58.25, 0.25, 30.25])
