"""A user's contracts, checked and completed from the study's panel."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from skinns_cli.market.contracts import settlement_dates
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.books import MARKET, OptionBook, read_book
from skinns_cli.market.rows import Rows
from skinns_cli.market.settings import DateOrder, Side

_LONGEST, _HIGHEST_RATE, _FARTHEST = 10, 0.5, 50  # beyond these a unit is surely wrong
_SETTLEMENT_DAYS = 3.5  # by which a maturity may fall short of its listed expiry
_DAY = np.timedelta64(1, "D")


def read_contracts(
    source: Path | pd.DataFrame,
    side: Side,
    panel: Panel | None = None,
    date_order: DateOrder | None = None,
    *,
    needs_mid: bool = False,
) -> pd.DataFrame:
    """The contracts in their order, with `attrs["notes"]` on how they were understood.

    The columns are date, expiry, strike, side, maturity, spot, rate, dividend_yield, mid and
    panel_row. Only date, expiry, mid and panel_row may be missing. `side` is that of a table with
    no column for it. A contract that the panel holds takes what it lacks from there, so that it is
    priced exactly as the study priced it. Others take it from the day's curves.
    """
    book = read_book(source, None if panel and panel.summary.has_both_sides else side, date_order)
    columns = book.columns
    book.require(columns["strike"] > 0, "strike", "Give it in index points, above zero.")
    days = _days_to_expiry(book)
    columns["panel_row"] = np.full(len(days), np.nan)
    if book.may_be_thousandths:
        _strikes_to_points(book, panel)
    was_given = {name: ~np.isnan(columns[name]) for name in MARKET}
    if panel:
        _complete(book, panel, days, needs_mid)
    _fill(columns["maturity"], slice(None), days / DAYS_A_YEAR)
    _check_market(book, panel, was_given)
    columns["side"] = pd.Series(["call", "put"]).array.take(columns["is_put"].astype(int))
    names = ["date", "expiry", "strike", "side", "maturity", *MARKET, "mid", "panel_row"]
    table = pd.DataFrame({name: columns[name] for name in names}, copy=False)
    table.attrs = {"notes": book.notes, "label": book.label}
    return table


def _days_to_expiry(book: OptionBook) -> np.ndarray:
    """Checks the dates and maturities, and gives a maturity where the settlement is known."""
    columns = book.columns
    columns["expiry"] = settlement_dates(columns["expiry"])
    days, maturity = (columns["expiry"] - columns["date"]) / _DAY, columns["maturity"]
    book.require(~np.isnan(days) | ~np.isnan(maturity), "maturity", "Give it, or date and expiry.")
    book.require(~(days <= 0), "expiry", "It must come after the date.")
    remedy = f"Give it in years, above 0 and up to {_LONGEST}."
    book.require(~((maturity <= 0) | (maturity > _LONGEST)), "maturity", remedy)
    is_apart = np.abs(days - maturity * DAYS_A_YEAR) > _SETTLEMENT_DAYS
    book.require(~is_apart, "maturity", "It contradicts the expiry. Drop one of them.")
    known = np.flatnonzero(columns["am"] >= 0)
    _fill(maturity, known, (days - columns["am"])[known] / DAYS_A_YEAR)
    book.require(~(maturity <= 0), "expiry", "It settles that morning, so no day is left.")
    return days


def _strikes_to_points(book: OptionBook, panel: Panel | None) -> None:
    spot, dates = book.columns["spot"].copy(), book.columns["date"]
    if panel and len(rows := _by_date(np.isnan(spot), dates)):
        spot[rows] = panel.market(dates[rows], np.zeros(len(rows)))[0]
    ratios = (book.columns["strike"] / spot)[spot > 0]
    if len(ratios) and np.median(ratios) > _FARTHEST:
        book.columns["strike"] = book.columns["strike"] / 1000
        book.notes.append("Strikes are read as thousandths of a point.")


def _complete(book: OptionBook, panel: Panel, days: np.ndarray, needs_mid: bool) -> None:
    """Fills the blanks from the panel's contracts and then from its curves, and notes which."""
    columns, dates = book.columns, book.columns["date"]
    names = [*MARKET, *["mid"] * needs_mid]
    blanks = {name: np.isnan(columns[name]) for name in ("maturity", *names)}
    if not needs_mid and not any(blank.any() for blank in blanks.values()):
        return
    first, last = np.fmin.reduce(dates), np.fmax.reduce(dates)
    months = np.array(list(panel.summary.month_quotes), "M8[M]")
    for month in months[(months + 1 > first) & (months <= last)]:
        start, end = np.array([month, month + 1], "M8[D]")
        if len(rows := np.flatnonzero((dates >= start) & (dates < end))):
            _take_listed(columns, rows, vars(panel.month(month)), names, panel.is_put(month))
    is_morning = blanks.pop("maturity") & (columns["maturity"] * DAYS_A_YEAR < days - 0.5)
    rows = _by_date(np.isnan(columns["spot"] + columns["rate"] + columns["dividend_yield"]), dates)
    life = np.where(np.isnan(columns["maturity"]), days, columns["maturity"] * DAYS_A_YEAR)
    for name, values in zip(MARKET, panel.market(dates[rows], life[rows]), strict=True):
        _fill(columns[name], rows, values)
    counts = {name: (blank & ~np.isnan(columns[name])).sum() for name, blank in blanks.items()}
    counts["AM settlement"] = is_morning.sum()
    if taken := [f"{name} for {n:,}" for name, n in counts.items() if n]:
        book.notes.append(
            f"Taken from the study's panel: {', '.join(taken)} of {len(dates):,} contracts."
        )


def _take_listed(
    columns: Rows, rows: np.ndarray, quotes: Rows, names: list[str], is_put: np.ndarray
) -> None:
    """Fills `rows` from a month's quotes. Of AM and PM twins, PM is the default."""
    has_maturity = ~np.isnan(columns["maturity"][rows])
    for by_maturity, put in product((True, False), repeat=2):
        asked = rows[(has_maturity == by_maturity) & (columns["is_put"][rows] == put)]
        if not len(asked):
            continue
        listed = _keys(quotes, slice(None), by_maturity)
        order = np.lexsort([is_put != put, -quotes["maturity"], listed])
        wanted = _keys(columns, asked, by_maturity)
        places = order[np.searchsorted(listed[order], wanted).clip(max=len(order) - 1)]
        is_listed = listed[places] == wanted
        asked, places = asked[is_listed], places[is_listed]
        columns["panel_row"][asked] = places  # within the month
        for name in ("maturity", *names):
            values = quotes[name][places]
            if name == "mid":
                values[is_put[places] != put] = np.nan
            _fill(columns[name], asked, values)


def _keys(columns: Rows, rows: np.ndarray | slice, by_maturity: bool) -> np.ndarray:
    """Day of the month, life and strike in one number. Rounded, as text loses the last digits."""
    dates = columns["date"][rows]
    if by_maturity:
        days = columns["maturity"][rows] * DAYS_A_YEAR
    else:
        days = (columns["expiry"][rows] - dates) / _DAY
    life, strike = (
        np.rint(values).clip(max=2**bits - 1).astype(np.int64)
        for values, bits in ((100 * days, 24), (1000 * columns["strike"][rows], 32))
    )
    return (dates.view(np.int64) % 32) << 56 | life << 32 | strike


def _check_market(book: OptionBook, panel: Panel | None, was_given: Rows) -> None:
    columns, otherwise = book.columns, ""
    if panel:
        span = f"{panel.summary.first_date} to {panel.summary.last_date}"
        otherwise = f", or a date that is a trading day from {span}"
    for name in MARKET:
        book.require(~np.isnan(columns[name]), name, f"Add a column '{name}'{otherwise}.")
    for name in ("rate", "dividend_yield"):
        # A parity forward of a few days can hold a far larger yield, which the panel vouches for.
        is_decimal = (np.abs(columns[name]) < _HIGHEST_RATE) | ~was_given[name]
        book.require(is_decimal, name, "Give a decimal, such as 0.03 for 3%.")
    book.require(columns["spot"] > 0, "spot", "Give it in index points, above zero.")
    is_near = columns["strike"] < _FARTHEST * columns["spot"]
    book.require(is_near, "strike", "Give it in the units of spot.")


def _by_date(is_wanted: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """The wanted rows that have a date, in its order, as `Panel.market` takes them."""
    rows = np.flatnonzero(is_wanted & ~np.isnat(dates))
    return rows[np.argsort(dates[rows], kind="stable")]


def _fill(column: np.ndarray, rows: np.ndarray | slice, values: np.ndarray) -> None:
    column[rows] = np.where(np.isnan(column[rows]), values, column[rows])
