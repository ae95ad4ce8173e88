import numpy as np
import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.portfolio.reading import read_prices
from skinns_cli.portfolio.settings import StockData
from tests.market.vendor_files import yfinance_csv
from tests.portfolio.stocks import market, yahoo_table


@pytest.fixture
def table():
    return yahoo_table(market({"simulation": {"months": 2, "stocks": 3}})[1])


def read(path, table=None, **settings):
    if table is not None:
        table.to_csv(path, index=False)
    return read_prices(path, StockData(source=path, **settings))


def test_a_folder_of_files_equals_the_long_table(table, tmp_path):
    table["Ticker"] = table["Ticker"].replace({"SIM0001": "BRK.B"})
    (tmp_path / "each").mkdir()
    for ticker, rows in table.groupby("Ticker"):
        newest_first = rows.drop(columns="Ticker")[::-1].rename(columns=str.lower)
        newest_first.to_csv(tmp_path / "each" / f"{ticker.lower()}.csv.gz", sep=";", index=False)
    (long, notes), (each, _) = read(tmp_path / "long.csv", table), read(tmp_path / "each")
    assert (each.hash, notes) == (long.hash, [])
    assert each.tickers.tolist() == ["BRK.B", "SIM0002", "SIM0003"]
    np.testing.assert_allclose(long.adjusted.ravel(), table["Adj Close"])


@pytest.mark.parametrize("by_ticker", [False, True])
@pytest.mark.parametrize("is_adjusted", [False, True])
def test_yfinance_downloads_equal_the_long_table(table, tmp_path, by_ticker, is_adjusted):
    table = table.drop(columns=["Adj Close"] * is_adjusted)[1:]
    yfinance_csv(table, tmp_path / "download.csv", by_ticker)
    long, _ = read(tmp_path / "long.csv", table, close_is_adjusted=is_adjusted)
    assert read(tmp_path / "download.csv")[0].hash == long.hash


def test_tickers_that_look_like_missing_values(table, tmp_path):
    table["Ticker"] = table["Ticker"].map({"SIM0001": "NAT", "SIM0002": "NA", "SIM0003": "NULL"})
    assert read(tmp_path / "a.csv", table)[0].tickers.tolist() == ["NA", "NAT", "NULL"]


def test_rows_that_are_set_aside_are_counted(table, tmp_path):
    holiday = table[:1].assign(Date=pd.Timestamp("2010-01-18"))
    table.loc[4, "Open"], table.loc[8, "Adj Close"] = 0, np.nan
    prices, notes = read(tmp_path / "a.csv", pd.concat([table, table[:2], holiday]))
    assert [note.rpartition(": ")[2] for note in notes] == ["1.", "1.", "2.", "1."]
    assert (len(prices.dates), prices.gaps) == (table["Date"].nunique(), 2)


def test_the_close_stands_in_for_the_adjusted_close_only_when_told(table, tmp_path):
    with pytest.raises(UserError, match=r"no adjusted close.*data\.close_is_adjusted"):
        read(tmp_path / "a.csv", table.drop(columns="Adj Close"))
    prices, _ = read(tmp_path / "a.csv", close_is_adjusted=True)
    np.testing.assert_allclose(prices.adjusted.ravel(), table["Close"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: pd.concat([t, t[:1].assign(Close=1)]), "SIM0001 has two different rows"),
        (lambda t: pd.concat([t, t.assign(Date=t["Date"] + pd.Timedelta("9h"), Low=1)]), "09:00"),
        (lambda t: t.drop(columns="Ticker"), "needs a 'Ticker' column"),
        (lambda t: t.assign(Ticker=t["Ticker"].shift()), "has no ticker"),
        (lambda t: t.assign(Date=t["Date"].shift()), "has no date"),
        (lambda t: t[t["Date"].dt.day_of_week == 2], "7 days apart"),
        (lambda t: t.drop(columns="High"), "no 'high' column"),
        (lambda t: t.assign(**{"Adj Close": 0}), "prices on 0 days"),
    ],
)
def test_bad_tables_are_refused(table, tmp_path, spoil, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "a.csv", spoil(table))


def test_real_files(real_data):
    prices, notes = read(real_data / "stocks-2010-2022.parquet")
    assert (prices.values.shape, prices.gaps, notes) == ((3272, 50, 5), 0, [])
    assert read(real_data / "layouts" / "yahoo-AAPL.csv")[0].tickers.tolist() == ["YAHOO-AAPL"]
