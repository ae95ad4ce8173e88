"""Each vendor's layout gives the panel that the same quotes give in OptionMetrics' layout."""

import gzip

import numpy as np
import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading import delimited
from skinns_cli.market.reading.books import read_book
from skinns_cli.market.settings import DataSettings
from tests.market.vendor_files import counts, market, run, save, yfinance_csv

DAYS = ["2019-05-01", "2019-05-02", "2019-05-03"]
CONSTANTS = {"rates": 0.03, "dividends": 0.02}


def symbols(quotes, root, strike="{:08}"):
    stem = root + quotes.exdate.dt.strftime("%y%m%d") + quotes.cp_flag
    return stem + quotes.strike_price.map(strike.format)


@pytest.fixture(scope="module")
def chain():
    """June's third Friday is listed as SPX and as SPXW, and the Friday after it as SPXW."""
    tables = market(DAYS, ["2019-06-21", "2019-06-28"])
    pm = tables["opprcd"].merge(tables["secprd"]).assign(root="SPXW")
    am = pm[pm.exdate == "2019-06-21"].assign(root="SPX", am_settlement=1)
    am[["best_bid", "best_offer"]] = (0.99 * am[["best_bid", "best_offer"]]).round(2)
    quotes = pd.concat([pm, am], ignore_index=True).rename(columns={"close": "spot"})
    return quotes.drop(columns=["secid", "optionid"])


@pytest.fixture(scope="module")
def flagged(chain, tmp_path_factory):
    summary, panel = read(tmp_path_factory.mktemp("flagged"), chain.drop(columns="root"))
    assert panel.am_settlement.mean() == pytest.approx(1 / 3)
    assert summary.next_day_share == pytest.approx(2 / 3)
    return summary


def read(folder, quotes, suffix=".csv", **settings):
    write = quotes.to_parquet if suffix == ".parquet" else quotes.to_csv
    write(folder / f"quotes{suffix}", index=False)
    return run(folder, source=folder / f"quotes{suffix}", **CONSTANTS | settings)


@pytest.mark.parametrize(
    ("column", "spell", "suffix"),
    [
        ("optionroot", lambda q: symbols(q, q.root), ".parquet"),
        ("Kontrakt", lambda q: symbols(q, q.root.str.ljust(6)).str.lower(), ".csv"),
        ("ticker", lambda q: symbols(q, "O:" + q.root), ".csv"),
        ("symbol", lambda q: symbols(q, q.root + " ", "{}"), ".csv"),
        ("root", lambda q: q.root, ".csv"),
        ("root", lambda q: symbols(q, q.root), ".csv"),
    ],
)
def test_symbols_give_identity_and_settlement(tmp_path, chain, flagged, column, spell, suffix):
    quotes = chain.drop(columns=["root", "am_settlement"]).assign(**{column: spell(chain)})
    summary, _ = read(tmp_path, quotes, suffix)
    assert summary.hash == flagged.hash
    assert f"the root in '{column}'" in summary.describe()


@pytest.mark.parametrize(("given", "side"), [("CALL", "call"), ("calls", "call"), ("P", "put")])
def test_the_setting_takes_a_files_spellings_of_the_side(given, side):
    assert DataSettings(side=given).side == side


def test_symbols_are_found_among_decimal_commas(tmp_path, chain, flagged):
    quotes = chain.drop(columns=["root", "am_settlement"]).assign(id=symbols(chain, chain.root))
    quotes.to_csv(tmp_path / "quotes.csv", sep=";", decimal=",", index=False)
    assert run(tmp_path, source=tmp_path / "quotes.csv", **CONSTANTS)[0].hash == flagged.hash


def test_symbols_stand_in_for_expiry_side_and_strike(tmp_path, chain, flagged):
    quotes = chain[["date", "best_bid", "best_offer", "spot"]].assign(id=symbols(chain, chain.root))
    assert read(tmp_path, quotes.assign(symbol="SPX"))[0].hash == flagged.hash


def test_the_column_that_holds_sides_is_the_side(tmp_path, chain, flagged):
    quotes = chain.rename(columns={"cp_flag": "side"}).assign(type="OPT")
    assert read(tmp_path, quotes)[0].hash == flagged.hash


def test_datashop_without_an_index_licence_is_read_at_1545(tmp_path, chain, flagged):
    unlicensed = chain.date > DAYS[0]
    quotes = chain[["date", "exdate", "strike_price", "cp_flag", "root"]].assign(
        bid_eod=chain.best_bid + unlicensed,
        ask_eod=chain.best_offer + unlicensed,
        bid_1545=chain.best_bid + ~unlicensed,
        ask_1545=chain.best_offer + ~unlicensed,
        underlying_bid_eod=chain.spot * ~unlicensed,
        underlying_ask_eod=chain.spot * ~unlicensed,
        active_underlying_price_1545=chain.spot + ~unlicensed,
    )
    summary, _ = read(tmp_path, quotes)
    assert summary.hash == flagged.hash
    assert "15:45" in summary.describe()


def side_by_side(chain):
    calls, puts = (chain[chain.cp_flag == side].reset_index(drop=True) for side in "CP")
    return calls, puts


def test_a_blank_volume_in_optionsdx_is_zero(tmp_path, chain):
    calls, puts = side_by_side(chain[chain.root == "SPXW"])
    quotes = calls[["date", "exdate", "strike_price", "spot"]].assign(
        C_BID=calls.best_bid, C_ASK=calls.best_offer, P_BID=puts.best_bid, P_ASK=puts.best_offer
    )
    quotes = quotes.assign(C_VOLUME=np.where(calls.index % 3, "5", " "), P_VOLUME=1)
    summary, _ = read(tmp_path, quotes, filters={"min_volume": 1})
    assert (counts(summary)["volume"], summary.quotes) == (18, 36)


def quote_table(day, title):
    halves = [
        pd.DataFrame({name: symbols(half, half.root), "Last Sale": 0, "Bid": half.best_bid}).assign(
            **{"Ask": half.best_offer, "Volume": 1, "Open Interest": 1}
        )
        for name, half in zip(("Calls", "Puts"), side_by_side(day), strict=True)
    ]
    calls = side_by_side(day)[0]
    expiry = calls.exdate.dt.strftime("%a %b %d %Y").rename("Expiration Date")
    strike = (calls.strike_price / 1000).rename("Strike")
    table = pd.concat([expiry, halves[0], strike, halves[1]], axis=1)
    return title.format(spot=day.spot.iloc[0]) + table.to_csv(index=False) + "," * 13 + "\n"


def test_a_folder_of_cboes_quote_tables_is_a_panel(tmp_path, chain, flagged):
    """The second was saved before the next day's opening, and the third on a Sunday."""
    index = "\nStandard & Poors 500 Index,Last: {spot},Change:  1.5\n"
    titles = [
        "SPX (S&P 500 INDEX),{spot},-1.5\nMay 01 2019 @ 16:20 ET,Bid,1,Ask,2\n",
        index + '"Date: May 3, 2019 at 7:05 AM EDT",Bid: 1,Ask: 2,Size: 1*1,Volume: 0\n',
        index + '"Date: May 5, 2019 at 8:30 PM EDT",Bid: 1,Ask: 2,Size: 1*1,Volume: 0\n',
    ]
    folder = save({}, tmp_path / "data")
    for number, (title, (_, day)) in enumerate(zip(titles, chain.groupby("date"), strict=True)):
        (folder / f"spx_quotedata ({number}).csv").write_text(quote_table(day, title))
    assert run(tmp_path, **CONSTANTS)[0].hash == flagged.hash

    (folder / "cut.csv").write_text(quote_table(day, index))
    with pytest.raises(UserError, match=r"cut\.csv is a Cboe quote table, but no date"):
        run(tmp_path, **CONSTANTS)


def test_a_quote_table_is_a_book_with_a_call_and_a_put_for_each_row(tmp_path, chain):
    day = chain[chain.date == DAYS[0]]
    title = "SPX (S&P 500 INDEX),{spot},-1.5\nMay 01 2019 @ 16:20 ET,Bid,1,Ask,2\n"
    (tmp_path / "table.csv").write_text(quote_table(day, title))
    columns = read_book(tmp_path / "table.csv", None, None).columns
    for put, half in enumerate(side_by_side(day)):
        assert (columns["put"][put::2] == put).all()
        np.testing.assert_array_equal(columns["am"][put::2], half.am_settlement)
        np.testing.assert_allclose(columns["strike"][put::2], half.strike_price / 1000)
        np.testing.assert_allclose(columns["mid"][put::2], (half.best_bid + half.best_offer) / 2)


def test_a_frame_of_contracts_has_one_on_each_row():
    book = pd.DataFrame(dict.fromkeys(("strike", "c_bid", "c_ask", "p_bid", "p_ask"), (1, 2)))
    assert list(read_book(book.assign(side="put"), None, None).columns["put"]) == [True, True]
    with pytest.raises(UserError, match="give each call and each put its own row"):
        read_book(book, None, None)


def test_a_folder_of_daily_files_leaves_out_what_is_not_quotes(tmp_path, chain, flagged):
    days = {f"{date:%Y%m%d}": day for date, day in chain.groupby("date")}
    tables = market(DAYS, ["2019-06-21"])
    folder = save(
        days | {"curve": tables["zerocd"], "VIX_History": tables["vix"]}, tmp_path / "data"
    )
    (folder / "README.txt").write_text("Bought in May.")
    save({"losses": tables["vix"]}, save({}, folder / "study") / "results")
    (folder / "study" / "manifest.json").write_text("{}")
    summary, _ = run(tmp_path, rates=folder / "curve.csv", dividends=0.02)
    assert (summary.hash, summary.has_vix) == (flagged.hash, True)
    with pytest.raises(UserError, match=r"curve\.csv has no expiry or strike.*data\.quotes"):
        run(tmp_path, **CONSTANTS)


@pytest.mark.parametrize(("side", "strike"), [("", np.nan), ("XX", 0)])
def test_indian_sides_are_read_and_futures_counted_out(tmp_path, chain, flagged, side, strike):
    futures = chain.head(3).assign(cp_flag=side, strike_price=strike)
    quotes = pd.concat([chain.assign(cp_flag=chain.cp_flag + "E"), futures])
    quotes = quotes.rename(columns={"cp_flag": "Art"})
    summary, _ = read(tmp_path, quotes, columns={"side": "Art"})
    assert (summary.hash, counts(summary)["futures"]) == (flagged.hash, 3)
    book = read_book(tmp_path / "quotes.csv", None, None)
    assert (len(book.columns["put"]), book.notes[-1]) == (len(chain), "3 futures are left out.")


def test_yfinance_gives_the_spot(tmp_path, chain, flagged):
    closes = chain[["date", "spot"]].drop_duplicates().set_axis(["Date", "Close"], axis=1)
    yfinance_csv(closes.assign(Open=1, Ticker="^GSPC"), tmp_path / "gspc.csv")
    summary, _ = read(tmp_path, chain.drop(columns="spot"), spot=tmp_path / "gspc.csv")
    assert summary.hash == flagged.hash


@pytest.mark.parametrize(
    "stamp",
    [
        lambda quotes, time: quotes.assign(date=quotes.date.dt.strftime(f"%Y-%m-%d {time}:00")),
        lambda quotes, time: quotes.assign(QUOTE_READTIME=f"2019-05-01 {time}"),
        lambda quotes, time: quotes.assign(QUOTE_TIME_HOURS=int(time[:2]) + 0.5),
    ],
)
@pytest.mark.parametrize("expiry", ["2019-06-21", "2019-06-28"], ids=["like twins", "weekly"])
def test_several_snapshots_a_day_are_named(tmp_path, chain, stamp, expiry):
    quotes = chain[(chain.root == "SPXW") & (chain.exdate == expiry)]
    quotes = quotes.drop(columns=["root", "am_settlement"])
    later = quotes.assign(best_offer=quotes.best_offer + 0.1)
    with pytest.raises(UserError, match=r"snapshots a day.*2019-05-01 are 10:30, 15:30\. Keep one"):
        read(tmp_path, pd.concat([stamp(quotes, "10:30"), stamp(later, "15:30")]))


def test_closes_of_several_times_a_day_are_named(tmp_path, chain):
    (tmp_path / "spot.csv").write_text(
        "Datetime,Close\n2019-05-01 9:30 AM,1\n2019-05-01 4:00 PM,2\n"
    )
    with pytest.raises(UserError, match="2019-05-01 are 09:30, 16:00"):
        read(tmp_path, chain, spot=tmp_path / "spot.csv")


def test_a_percent_sign_settles_the_unit_of_low_rates(tmp_path, chain):
    (tmp_path / "yield.csv").write_text("date,div_yield\n2019-05-01,0.2%\n")
    assert set(read(tmp_path, chain, dividends=tmp_path / "yield.csv")[1].dividend_yield) == {0.002}


@pytest.mark.parametrize("rows", [0, 20_000])
def test_an_endless_line_is_refused_before_it_is_read(tmp_path, chain, rows):
    """The file is cut off after 40 MB, which a reader that went on would report."""
    start = chain.sample(rows, replace=True, random_state=0).to_csv(index=False)
    endless = gzip.compress(b"9" * 10**6) * 40
    (tmp_path / "q.csv.gz").write_bytes(gzip.compress(start[:-1].encode(), 1) + endless[:-20])
    with pytest.raises(UserError, match="line of more than 500,000 bytes"):
        run(tmp_path, source=tmp_path / "q.csv.gz", **CONSTANTS)


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_lines_may_end_anywhere_in_a_block(tmp_path, chain, flagged, monkeypatch, ending):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 997)
    (tmp_path / "q.csv").write_bytes(chain.to_csv(lineterminator=ending).strip().encode())
    assert run(tmp_path, source=tmp_path / "q.csv", **CONSTANTS)[0].hash == flagged.hash
