"""A tiny Black-Scholes market in OptionMetrics' layout, for tests to spoil and save."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import ndtr

from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.storage import month_table

# Good Friday, 21 March 2008, and a month's end fall among the dates.
DATES = pd.to_datetime(
    [f"2008-03-{day}" for day in (18, 19, 20, 24, 25, 26, 27, 28, 31)] + ["2008-04-01"]
)
SECID, RATE, YIELD = 108105, 0.03, 0.02


def market(dates=DATES, expiries=("2008-04-19", "2008-06-21", "2008-12-20"), rate=RATE):
    spots = pd.Series(1300.25 + 2.5 * np.arange(len(dates)), pd.to_datetime(dates))
    levels = [spots.index, pd.to_datetime(expiries), ["C", "P"], np.arange(1200, 1401, 25)]
    quotes = pd.MultiIndex.from_product(levels).to_frame(False, ["date", "exdate", "cp_flag", "k"])
    strike, spot = quotes.pop("k"), quotes.date.map(spots)
    years = ((quotes.exdate - quotes.date).dt.days - (quotes.exdate.dt.day_of_week == 5)) / 365
    index, cash = spot * np.exp(-YIELD * years), strike * np.exp(-rate * years)
    spread = 0.25 * np.sqrt(years)
    d1 = np.log(index / cash) / spread + spread / 2
    call = index * ndtr(d1) - cash * ndtr(d1 - spread)
    price = call.where(quotes.cp_flag == "C", call - index + cash).round(2)
    quotes = quotes.assign(
        secid=SECID,
        strike_price=strike * 1000,
        best_bid=(price - 0.25).clip(0).round(2),
        best_offer=(price + 0.25).round(2),
        volume=10,
        open_interest=100,
        optionid=150_000_001 + quotes.index % (len(quotes) // len(dates)),
        am_settlement=0,
    )
    daily = pd.DataFrame({"date": spots.index})
    return {
        "opprcd": quotes,
        "secprd": daily.assign(secid=SECID, close=spots.to_numpy()),
        "zerocd": daily.merge(pd.DataFrame({"days": [30, 90], "rate": 100 * rate}), how="cross"),
        "idxdvd": daily.assign(secid=SECID, rate=100 * YIELD),
        "vix": daily.assign(vix=25.5),
    }


def save(tables, folder: Path, suffix=".csv", write=None):
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        if write:
            write(table, folder / f"{name}{suffix}")
        else:
            table.to_csv(folder / f"{name}{suffix}", index=False)
    return folder


def run(folder: Path, tables=None, **settings):
    """The summary and the panel of `tables`, or of the files already in folder/data."""
    data = save(tables or {}, folder / "data")
    summary = ingest(DataSettings(**{"source": data} | settings), folder / "panel")
    panel = pd.read_parquet(folder / "panel")
    return summary, panel.astype({"date": str, "expiry": str})


def hashes(folder: Path):
    """Of the quotes, the closes and VIX in folder/panel."""
    panel = Panel(folder / "panel")
    return panel.summary.hash, *(panel.series_hash(n, "2100-01-01") for n in ("closes", "vix"))


def counts(summary):
    return pd.DataFrame(summary.filter_counts).groupby("reason").rows.sum().to_dict()


def yfinance_csv(table, path: Path, by_ticker=False):
    """Saves a long table of Date, Ticker and prices as `yfinance.download(...).to_csv` does."""
    wide = table.pivot(index="Date", columns="Ticker").rename_axis(columns=["Price", "Ticker"])
    (wide.swaplevel(axis=1).sort_index(axis=1) if by_ticker else wide).to_csv(path)


def frame_of(panel):
    """Every quote of a panel, with the columns of its stored files."""
    tables = [month_table(panel.rows(month)) for month in panel.summary.month_quotes]
    return pa.concat_tables(tables, promote_options="default").to_pandas(date_as_object=False)
