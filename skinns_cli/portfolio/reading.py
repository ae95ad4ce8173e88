"""Stock prices from one long table, or from a folder with a file for each stock."""

from pathlib import Path

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading.snapshots import refuse_snapshots
from skinns_cli.market.reading.tables import Table, open_tables
from skinns_cli.market.reading.values import whole
from skinns_cli.market.reading.vocabulary import optional, required
from skinns_cli.market.sources import TABLE_SUFFIXES, named_files
from skinns_cli.portfolio.prices import FIELDS, Prices
from skinns_cli.portfolio.settings import StockData

_COLUMNS = required("date", "open", "high", "low", "close") | optional("ticker", "adjusted")
_MOST_CELLS = 40_000_000  # days times stocks, at 40 bytes each
_LONGEST_USUAL_STEP = 4  # calendar days between the rows of daily data
_DAYS_COMPARED = 5


def read_prices(source: Path, settings: StockData) -> tuple[Prices, list[str]]:
    """The prices, and a sentence on each kind of row that was set aside."""
    table = pd.concat(
        _rows(sheet, path, settings)
        for path in named_files(source, "source")
        for sheet in open_tables(path, _COLUMNS, settings.date_order)
    )
    unusable = table[FIELDS] <= 0
    table[FIELDS] = table[FIELDS].mask(unusable)
    priced = table.dropna(subset="adjusted")
    distinct = priced.drop_duplicates()
    _refuse_conflicts(distinct, source)
    kept = _on_trading_days(distinct)
    _refuse_other_shapes(kept, source)
    counts = {
        "Prices at or below zero, taken as missing": unusable.to_numpy().sum(),
        "Rows dropped for lack of an adjusted close": len(table) - len(priced),
        "Repeated rows dropped": len(priced) - len(distinct),
        "Rows dropped on dates when most stocks have no price": len(distinct) - len(kept),
    }
    return Prices.from_table(kept), [f"{what}: {n:,}." for what, n in counts.items() if n]


def _rows(sheet: Table, path: Path, settings: StockData) -> pd.DataFrame:
    # yfinance's `history` has this column, and lacks Adj Close only if it has adjusted the close.
    is_adjusted = settings.close_is_adjusted or "Stock Splits" in sheet.unread()
    if "adjusted" not in sheet and not is_adjusted:
        raise sheet.lacking(
            "adjusted close",
            "Returns need one: add 'Adj Close' or, if the close already allows for dividends "
            "and splits, add --set data.close_is_adjusted=true.",
        )
    rows = sheet.frame().dropna(subset=[f for f in FIELDS if f in sheet], how="all")
    rows["adjusted"] = rows["adjusted" if "adjusted" in sheet else "close"]
    if "ticker" not in sheet:
        while path.suffix.lower() in TABLE_SUFFIXES:
            path = path.with_suffix("")
        rows["ticker"] = path.name
    for name, lacks in (("date", rows["date"].isna()), ("ticker", rows["ticker"] == "")):
        if lacks.any():
            close = rows["close"][lacks].iloc[0]
            raise sheet.refusal(
                name, f"the row whose close is {close:g} has no {name}. Fill it in or remove it."
            )
    if len(again := rows["date"][rows.duplicated(["date", "ticker"])]):
        refuse_snapshots([sheet], np.datetime64(again.iloc[0], "D"))
    spellings = {ticker: whole(ticker).upper() for ticker in rows["ticker"].unique()}
    return rows.assign(ticker=rows["ticker"].map(spellings))[["date", "ticker", *FIELDS]]


def _refuse_conflicts(table: pd.DataFrame, source: Path) -> None:
    if len(repeated := table[table.duplicated(["date", "ticker"])]):
        date, ticker = repeated.iloc[0][["date", "ticker"]]
        raise UserError(
            f"{source}: {ticker} has two different rows for {date:%Y-%m-%d}. Keep one. A table of "
            "several stocks needs a 'Ticker' column."
        )


def _on_trading_days(table: pd.DataFrame) -> pd.DataFrame:
    """One stock's row on a holiday must not make a missing day of it for all the others."""
    stocks = table.groupby("date").size()
    usual = stocks.rolling(_DAYS_COMPARED, min_periods=1).max()
    return table[table["date"].isin(stocks.index[2 * stocks >= usual])]


def _refuse_other_shapes(table: pd.DataFrame, source: Path) -> None:
    dates, stocks = np.unique(table["date"].to_numpy("M8[D]")), table["ticker"].nunique()
    if len(dates) < 2:
        raise UserError(f"{source} has prices on {len(dates)} days. Give over a year of them.")
    if (step := np.median(np.diff(dates).astype(int))) > _LONGEST_USUAL_STEP:
        raise UserError(f"{source}: the dates are about {step:g} days apart. Give daily prices.")
    if len(dates) * stocks > _MOST_CELLS:
        raise UserError(
            f"{source} has {stocks:,} stocks on {len(dates):,} days, and the limit is "
            f"{_MOST_CELLS:,} for their product. Keep fewer stocks or years."
        )
