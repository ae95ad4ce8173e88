"""A user's contracts, checked and completed from the study's panel."""

import numpy as np
import pandas as pd

from skinns_cli.market.contracts import contract_keys, equal_keys, listing_keys
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.daily import places
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.books import MARKET, OptionBook, read_book
from skinns_cli.market.reading.clock import MORNING
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import DateOrder, Side
from skinns_cli.market.sources import Source
from skinns_cli.market.underlying import Underlying, canonical

_FARTHEST = 50  # strike over spot, beyond which a unit is surely wrong
_SAME_MATURITY = 0.005 / DAYS_A_YEAR
_CONTRACT = ("date", "expiry", "strike", "maturity", "put", "am")
_DAY = np.timedelta64(1, "D")


def read_contracts(
    source: Source | OptionBook,
    side: Side,
    panel: Panel | None = None,
    date_order: DateOrder | None = None,
    *,
    needs_mid: bool = False,
    day: np.datetime64 | None = None,
) -> pd.DataFrame:
    """The contracts in their order, with `attrs["notes"]` on how they were understood.

    The columns are date, expiry, strike, side, maturity, spot, rate, dividend_yield, mid, american
    (1, 0, or -1 if unsaid), expired (if so, maturity is a stand-in) and panel_row. Only date,
    expiry, mid and panel_row may be missing. Without a panel, `side` is that of a table with
    no column for it.

    A contract that the panel holds takes what it lacks from there, so that it is
    priced exactly as the study priced it. Others take it from the day's curves. `day` is
    the fit's last. It dates the contracts that need a date, and its curves serve any later one.
    """
    book = read_book(source, panel.summary.unnamed_side if panel else side, date_order)
    columns = book.columns
    book.require(columns["strike"] > 0, "strike", "Give it in index points, above zero.")
    _check_underlying(book, panel)
    if panel and day is not None:
        _date_the_undated(book, day)
    days = (columns["expiry"] - columns["date"]) / _DAY
    has_life = ~np.isnan(days) | ~np.isnan(columns["maturity"])
    book.require(has_life, "maturity", "Give it, or date and expiry.")
    book.require(~(columns["maturity"] <= 0), "maturity", "Give it in years, above 0.")
    columns["panel_row"] = np.full(len(days), np.nan)
    if book.may_be_thousandths:
        _strikes_to_points(book, panel)
    blanks = {name: np.isnan(columns[name]) for name in ("maturity", *MARKET, *["mid"] * needs_mid)}
    if panel and (needs_mid or any(blank.any() for blank in blanks.values())):
        _take_from_quotes(columns, panel, list(blanks))
    early = MORNING if panel and panel.summary.clock == "hours" else 1
    _fill(columns["maturity"], slice(None), (days - early * (columns["am"] > 0)) / DAYS_A_YEAR)
    # A raw chain lists the options that expire that day. They are kept, to be given no price.
    columns["expired"] = (columns["maturity"] <= 0) & (days >= 0) & (columns["maturity"] > 0).any()
    columns["maturity"][columns["expired"]] = 1 / DAYS_A_YEAR
    book.require((columns["maturity"] > 0) | (days > 0), "expiry", "It must come after the date.")
    book.require(columns["maturity"] > 0, "expiry", "It settles that morning, so no day is left.")
    if panel:
        _take_from_curves(book, panel, days, blanks, day)
    _check_market(book, panel)
    columns["side"] = pd.Series(["call", "put"]).array.take(columns["put"].astype(int))
    names = ["date", "expiry", "strike", "side", "maturity", *MARKET]
    names += ["mid", "american", "expired", "panel_row"]
    table = pd.DataFrame({name: columns[name] for name in names}, copy=False)
    table.attrs = {"notes": book.notes, "label": book.label}
    return table


def _check_underlying(book: OptionBook, panel: Panel | None) -> None:
    """A fit prices only its own underlying. If that has no name, the book may name just one."""
    fitted = panel.summary.named() if panel else Underlying()
    names = book.names["underlying"]
    own = [column.map(fitted.is_called, bool) for column in book.names.values()]
    others = [column.map(fitted.rules_out, bool) for column in book.names.values()]
    is_other = np.logical_or.reduce(others) & ~np.logical_or.reduce(own)
    book.require(
        ~is_other, "underlying", f"The fit is of {fitted.name}. Price it with its own fit."
    )
    if len({canonical(name) for name in names.present()}) > 1:
        first = names[names.map(bool, bool).argmax()]
        is_same = names.map(lambda name: canonical(name) in ("", canonical(first)), bool)
        book.require(is_same, "underlying", f"Others are on {first}, and a fit prices only one.")


def _date_the_undated(book: OptionBook, day: np.datetime64) -> None:
    columns = book.columns
    lacks = np.isnat(columns["date"]) & np.isnan(sum(columns[n] for n in ("maturity", *MARKET)))
    if count := lacks.sum():
        columns["date"] = np.where(lacks, day, columns["date"])
        book.notes.append(f"{count:,} contracts have no date, and are priced as of {day}.")


def _strikes_to_points(book: OptionBook, panel: Panel | None) -> None:
    spot, dates = book.columns["spot"].copy(), book.columns["date"]
    if panel and len(rows := _by_date(np.isnan(spot), dates)):
        spot[rows] = panel.market(dates[rows], np.zeros(len(rows)))[0]
    ratios = (book.columns["strike"] / spot)[spot > 0]
    if len(ratios) and np.median(ratios) > _FARTHEST:
        book.columns["strike"] = book.columns["strike"] / 1000
        book.notes.append("Strikes are read as thousandths of a point.")


def _take_from_quotes(columns: Rows, panel: Panel, names: list[str]) -> None:
    dates = columns["date"]
    first, last = np.fmin.reduce(dates), np.fmax.reduce(dates)
    months = np.array(list(panel.summary.month_quotes), "M8[M]")
    for month in months[(months + 1 > first) & (months <= last)]:
        start, end = np.array([month, month + 1], "M8[D]")
        if len(rows := np.flatnonzero((dates >= start) & (dates < end))):
            quotes = panel.rows(str(month))
            asked, found = _matches(take({n: columns[n] for n in _CONTRACT}, rows), quotes)
            asked = rows[asked]
            columns["panel_row"][asked] = found  # within the month
            is_own_side = quotes["put"][found] == columns["put"][asked]
            for name in names:
                values = np.where(is_own_side | (name != "mid"), quotes[name][found], np.nan)
                _fill(columns[name], asked, values)
            if panel.summary.clock == "hours":
                _take_hours(columns, rows[np.isnan(columns["maturity"][rows])], quotes)


def _matches(wanted: Rows, quotes: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The wanted rows that are quoted, and where: PM and on their own side, given a choice."""
    is_given = ~np.isnan(wanted["maturity"])
    pairs = []
    for rows, keys in ((is_given, _maturity_keys), (~is_given, listing_keys)):
        if rows.any():
            asking, answer = equal_keys(keys(take(wanted, rows)), keys(quotes))
            pairs.append((np.flatnonzero(rows)[asking], answer))
    asking, answer = map(np.concatenate, zip(*pairs, strict=True))
    am, quoted_am = wanted["am"][asking], quotes["am"][answer]
    is_near = np.abs(wanted["maturity"][asking] - quotes["maturity"][answer]) < _SAME_MATURITY
    is_same = np.where(is_given[asking], is_near, (am < 0) | (am == quoted_am))
    rank = 4 * asking + 2 * quoted_am + (wanted["put"][asking] != quotes["put"][answer])
    best = np.flatnonzero(is_same)[np.argsort(rank[is_same], kind="stable")]
    best = best[places(asking[best]) == 0]
    return asking[best], answer[best]


def _maturity_keys(rows: Rows) -> np.ndarray:
    return contract_keys(rows["date"], np.rint(rows["maturity"] * DAYS_A_YEAR), rows["strike"])


def _take_hours(columns: Rows, rows: np.ndarray, quotes: Rows) -> None:
    """Gives an unlisted strike its expiry's maturity, and an unlisted expiry the day's hours."""
    if not len(rows):
        return
    firsts = np.flatnonzero(np.diff(quotes["maturity"], prepend=np.nan) != 0)
    expiries = take({name: quotes[name] for name in _CONTRACT}, firsts)
    wanted = take({name: columns[name] for name in _CONTRACT}, rows)
    asked, found = _matches(*(t | {"strike": np.ones(len(t["date"]))} for t in (wanted, expiries)))
    columns["maturity"][rows[asked]] = expiries["maturity"][found]

    def days_from_close(table: Rows) -> np.ndarray:
        return (table["expiry"] - table["date"]) / _DAY - MORNING * (table["am"] > 0)

    to_close = expiries["maturity"] * DAYS_A_YEAR - days_from_close(expiries)
    at = np.searchsorted(expiries["date"], wanted["date"]).clip(max=len(firsts) - 1)
    days = days_from_close(wanted) + to_close[at].round(9) * (
        expiries["date"][at] == wanted["date"]
    )
    _fill(columns["maturity"], rows, days / DAYS_A_YEAR)


def _take_from_curves(
    book: OptionBook, panel: Panel, days: np.ndarray, blanks: Rows, day: np.datetime64 | None
) -> None:
    """Fills what is still blank, and notes all that the panel gave."""
    columns, dates = book.columns, book.columns["date"]
    life = columns["maturity"] * DAYS_A_YEAR
    rows = _by_date(np.isnan(columns["spot"] + columns["rate"] + columns["dividend_yield"]), dates)
    for name, values in zip(MARKET, panel.market(dates[rows], life[rows]), strict=True):
        _fill(columns[name], rows, values)
    known = dates.copy()  # the date of each row's curves
    rows = rows[np.isnan(columns["rate"] + columns["dividend_yield"])[rows]]
    if day is not None:
        known[rows] = day
        for name, values in zip(MARKET[1:], panel.market(known[rows], life[rows])[1:], strict=True):
            _fill(columns[name], rows, values)
    if panel.summary.forward == "parity":
        # The quotes fix the forward, so a rate of the book's own changes only the discount.
        rows = _by_date(blanks["dividend_yield"] & ~blanks["rate"], known)
        fitted_rate = panel.market(known[rows], life[rows])[1]
        columns["dividend_yield"][rows] += np.nan_to_num(columns["rate"][rows] - fitted_rate)
    is_morning = blanks.pop("maturity") & (columns["am"] < 0) & (life < days - 0.1)
    counts = {name: (blank & ~np.isnan(columns[name])).sum() for name, blank in blanks.items()}
    counts["AM settlement"] = is_morning.sum()
    if taken := [f"{name} for {n:,}" for name, n in counts.items() if n]:
        book.notes.append(
            f"Taken from the fit's market data: {', '.join(taken)} of {len(dates):,} contracts."
        )


def _check_market(book: OptionBook, panel: Panel | None) -> None:
    columns, otherwise = book.columns, ""
    if panel:
        span = f"{panel.summary.first_date} to {panel.summary.last_date}"
        otherwise = f", or a date that is a trading day from {span}"
    for name in MARKET:
        book.require(~np.isnan(columns[name]), name, f"Add a column '{name}'{otherwise}.")
    book.require(columns["spot"] > 0, "spot", "Give it in index points, above zero.")
    is_near = columns["strike"] < _FARTHEST * columns["spot"]
    book.require(is_near, "strike", "Give it in the units of spot.")


def _by_date(is_wanted: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """The wanted rows that have a date, in its order, as `Panel.market` takes them."""
    rows = np.flatnonzero(is_wanted & ~np.isnat(dates))
    return rows[np.argsort(dates[rows], kind="stable")]


def _fill(column: np.ndarray, rows: np.ndarray | slice, values: np.ndarray) -> None:
    column[rows] = np.where(np.isnan(column[rows]), values, column[rows])
