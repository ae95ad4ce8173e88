"""The same quotes give the same panel, however they were saved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skinns_cli.market.panel import Panel
from skinns_cli.market.reading import delimited
from skinns_cli.market.reading.tables import open_tables
from skinns_cli.market.reading.vocabulary import required
from tests.market.vendor_files import market, run, save

LABELS = {
    "secid": "Security ID",
    "date": "The Date of this Price",
    "exdate": "Expiration Date of the Option",
    "cp_flag": "C=Call, P=Put",
    "strike_price": "Strike Price of the Option Times 1000 (strike_price)",
    "best_bid": "Highest Closing Bid Across All Exchanges",
    "best_offer": "Lowest  Closing Ask Across All Exchanges",
    "optionid": "Unique ID for the Option Contract",
    "am_settlement": "AM Settlement Flag",
}


def csv(edit=lambda text: text, encoding="utf-8", **options):
    def write(table, path):
        path.write_bytes(edit(table.to_csv(**{"index": False} | options)).encode(encoding))

    return ".csv", write


def changed(change, suffix=".csv"):
    return suffix, lambda table, path: change(table).to_csv(path, index=False)


def numbers_as(table, kind):
    return table.astype(dict.fromkeys(table.select_dtypes("number"), kind))


def grouped(table):
    european = str.maketrans(",.", ".,")
    numbers = table.select_dtypes("number")
    return table.assign(**numbers.map(lambda value: f"{value:,}".translate(european)))


def stata(table, path):
    single = dict.fromkeys(table.select_dtypes("float"), "float32")
    days = dict.fromkeys(table.select_dtypes("datetime"), "td")
    table.astype(single).to_stata(path, convert_dates=days)


def excel(table, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["From WRDS"]}).to_excel(book, sheet_name="About")
        table.rename(columns=LABELS).to_excel(book, index=False, startrow=2, startcol=1)


def by_year_in_a_folder(table, path):
    path.mkdir()
    half = len(table) // 2
    table[:half].assign(expiry_indicator=None).to_parquet(path / "2007.parquet")
    table[half:].assign(expiry_indicator="w").to_csv(path / "2008.csv")


WAYS = {
    "parquet": (".parquet", lambda table, path: table.to_parquet(path)),
    "gz": changed(lambda table: table, ".csv.gz"),
    "zip": changed(lambda table: table, ".csv.zip"),
    "stata": (".dta", stata),
    "excel": (".xlsx", excel),
    "folder": ("", by_year_in_a_folder),
    "shuffled": changed(lambda table: table.sample(frac=1, random_state=0).iloc[:, ::-1]),
    "labels": changed(lambda table: table.rename(columns=LABELS)),
    "padded capitals": changed(lambda table: table.rename(columns=lambda n: f" {n.upper()} ")),
    "float ids": changed(lambda table: numbers_as(table, float)),
    "index column": csv(index=True),
    "compact dates": csv(date_format="%Y%m%d"),
    "sas dates": csv(date_format="%d%b%Y"),
    "us dates": csv(date_format="%m/%d/%Y"),
    "short years": csv(date_format="%m/%d/%y"),
    "day first": csv(date_format="%d.%m.%Y"),
    "times": csv(date_format="%Y-%m-%d 00:00:00"),
    "decimal commas": csv(sep=";", decimal=","),
    "thousands": (".csv", lambda table, path: grouped(table).to_csv(path, sep=";", index=False)),
    "byte-order mark": csv(encoding="utf-8-sig", lineterminator="\r\n"),
    "unicode text": csv(encoding="utf-16", sep="\t"),
    "title": csv(lambda text: f"Données, S&P 500\n\n{text}", "cp1252"),
    "blank rows": csv(lambda text: text.replace("\n", "\n\n,,\n", 3) + " \n"),
    "spaces": csv(lambda text: text.replace(",", ", ")),
    "joined files": csv(lambda text: text + text),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return run(tmp_path_factory.mktemp("clean"), market())[0]


@pytest.mark.parametrize("way", WAYS)
def test_same_panel_however_saved(tmp_path, clean, way):
    save(market(), tmp_path / "data", *WAYS[way])
    summary, _ = run(tmp_path)
    assert (summary.hash, set(Panel(tmp_path / "panel").series("vix")[1])) == (clean.hash, {25.5})


def test_sas(tmp_path, clean):
    """The file holds the calls of `market()`, converted from Stata by ReadStat."""
    quotes = Path(__file__).with_name("calls.sas7bdat")
    assert run(tmp_path, market(), quotes=quotes)[0].hash == clean.hash


def test_a_late_row_settles_the_date_order_of_earlier_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    path = tmp_path / "dates.csv"
    path.write_text("Date;Close\n" + "01/02/2020;1,250\n" * 100 + "13/02/2020;2,5\n")
    table = open_tables(path, required("date", "close"))[0].frame()
    assert (table.date[0], table.close[0], len(table)) == (pd.Timestamp("2020-02-01"), 1.25, 101)


def other_vendors():
    tables = market()
    quotes = tables["opprcd"].merge(tables["secprd"])
    quotes["strike"] = quotes.strike_price / 1000
    calls, puts = (quotes[quotes.cp_flag == side].reset_index() for side in "CP")
    cboe = {"underlying_symbol": "^SPX", "quote_date": quotes.date}
    cboe |= {"expiration": quotes.exdate, "strike": quotes.strike, "close": 1, "bid_1545": 1}
    cboe |= {"option_type": quotes.cp_flag.str.lower(), "bid_eod": quotes.best_bid}
    cboe |= {"ask_eod": quotes.best_offer, "underlying_bid_eod": quotes.close - 0.1}
    yield cboe | {"underlying_ask_eod": quotes.close + 0.1}, {"secid": "SPX"}
    dx = {"QUOTE_DATE": calls.date, "UNDERLYING_LAST": calls.close, "EXPIRE_DATE": calls.exdate}
    dx |= {"C_BID": calls.best_bid, "C_ASK": calls.best_offer, "STRIKE": calls.strike}
    dx |= {"P_BID": puts.best_bid, "P_ASK": puts.best_offer}
    yield {f" [{name}]": column for name, column in dx.items()}, {}
    own = {"Tag": calls.date, "Verfall": calls.exdate, "K": calls.strike, "Kurs": calls.close}
    names = {"date": "Tag", "expiry": "Verfall", "strike": "K", "spot": "Kurs", "mid": "Prämie"}
    mid = (calls.best_bid + calls.best_offer) / 2
    yield own | {"Prämie": mid}, {"columns": names, "side": "call"}


@pytest.mark.parametrize(("columns", "settings"), [*other_vendors()], ids=["cboe", "dx", "mapped"])
def test_other_vendors_give_the_same_panel(tmp_path, clean, columns, settings):
    path = tmp_path / "quotes.txt"
    pd.DataFrame(columns).to_csv(path, index=False)
    summary, panel = run(tmp_path, source=path, rates=0.03, dividends=0.02, **settings)
    assert not summary.has_vix
    assert (summary.hash == clean.hash) == ("columns" not in settings)  # which has no spreads
    assert panel.mid.tolist() == pytest.approx(run(tmp_path, market())[1].mid.tolist())


@pytest.mark.parametrize(
    "text",
    [
        "Date,1 Mo,2 Mo,3 Mo,1 Yr\n3/19/08,9,9,9,9\n3/18/08,,,4,4\n",
        "observation_date,DGS3MO\n2008-03-17,4\n2008-03-18,.\n",
    ],
)
def test_par_yields_are_made_continuous(tmp_path, text):
    (tmp_path / "yields.csv").write_text(text)
    _, panel = run(tmp_path, market(["2008-03-18"]), rates=tmp_path / "yields.csv")
    np.testing.assert_allclose(np.exp(panel.rate), 1.02**2)
