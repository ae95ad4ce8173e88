"""The filters on usable quotes. Each sees one day only."""

from collections.abc import Callable, Iterator

import numpy as np

from skinns_cli.market.cleaning.outliers import REASONS
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.filter_settings import Filters
from skinns_cli.market.quotes import forward_of
from skinns_cli.market.reading.layouts import Origin
from skinns_cli.market.rows import Rows
from skinns_cli.market.settings import OTHER_SIDE, DataSettings, Side

_OTHER_SIDE_SHARE = 0.25
_THIN_DAY = 50  # quotes, of which none can be spared
NEEDS = {
    "min_bid": "bid",
    "max_relative_spread": "bid",
    "min_volume": "volume",
    "min_open_interest": "open_interest",
}


def rejections(
    sides: dict[Side, Rows], side: Side, settings: DataSettings
) -> Iterator[tuple[str, np.ndarray]]:
    """Each reason for dropping, with the rows that it applies to. An unknown value passes."""
    rows, filters, is_put = sides[side], settings.filters, side == "put"
    yield "expired", rows["days"] <= 0
    yield "crossed", rows["bid"] > rows["ask"]
    for number, reason in enumerate(() if settings.keep_outliers else REASONS, start=1):
        yield reason, rows["outlier"] == number
    if settings.weekdays:
        yield "weekday", ~np.is_busday(rows["date"], weekmask=" ".join(settings.weekdays))
    yield "maturity", (rows["days"] <= filters.min_days) | (rows["days"] >= filters.max_days)
    yield "no implied yield", np.isnan(rows["dividend_yield"])
    if settings.side in ("otm", "auto"):
        is_replaced = settings.side == "otm" or _is_replaced(sides, side)
        yield "in the money", ((rows["strike"] < forward_of(rows)) != is_put) & is_replaced
    if "exercised" in rows:
        yield "exercise value", rows["exercised"]
    tests: dict[str, tuple[str, Callable[[float], np.ndarray]]] = {
        "min_bid": ("low bid", lambda limit: rows["bid"] < limit),
        "min_price": ("low price", lambda limit: rows["mid"] < limit),
        "max_relative_spread": (
            "wide spread",
            lambda limit: (rows["ask"] - rows["bid"] - limit * rows["mid"]) > 1e-9,
        ),
        "min_volume": ("volume", lambda limit: rows["volume"] < limit),
        "min_open_interest": ("open interest", lambda limit: rows["open_interest"] < limit),
        "min_moneyness": ("moneyness", lambda limit: rows["strike"] / rows["spot"] < limit),
        "max_moneyness": ("moneyness", lambda limit: rows["strike"] / rows["spot"] > limit),
        "within_bounds": ("arbitrage", lambda _: _outside_bounds(rows, is_put)),
    }
    limits = filters.in_force()
    for name, (reason, test) in tests.items():
        if name in limits:
            yield reason, test(limits[name])


def _is_replaced(sides: dict[Side, Rows], side: Side) -> np.ndarray:
    """[rows]: whether the day quotes the other side in numbers comparable to this one's.

    On a thin day, only the other side's quote of the same strike replaces one.
    """
    rows, other = sides[side], sides[OTHER_SIDE[side]]
    index = DayIndex.of(rows["date"])
    starts, ends = np.searchsorted(other["date"], [index.dates, index.dates + 1])
    is_replaced = np.repeat(ends - starts >= _OTHER_SIDE_SHARE * index.counts, index.counts)
    if (is_thin := ends - starts + index.counts < _THIN_DAY).any():
        at = np.repeat(is_thin, index.counts)
        is_replaced[at] = np.isin(rows["key"][at], other["key"])
    return is_replaced


def _outside_bounds(rows: Rows, is_put: bool) -> np.ndarray:
    index = rows["spot"] * np.exp(-rows["dividend_yield"] * rows["maturity"])
    cash = rows["strike"] * np.exp(-rows["rate"] * rows["maturity"])
    received, paid = (cash, index) if is_put else (index, cash)
    return (rows["mid"] < received - paid) | (rows["mid"] > received)


def skipped(filters: Filters, origin: Origin) -> Iterator[str]:
    """Sentences on a preset's filters that lack their column. One set by name is refused."""
    for name in filter(NEEDS.__contains__, filters.in_force()):
        if not {NEEDS[name], f"c_{NEEDS[name]}"} & origin.used:
            if name in filters.chosen():
                remedy = f"Download that column too, or unset data.filters.{name}."
                raise origin.table.lacking(NEEDS[name], remedy)
            yield f"Filter {name} is skipped where there is no {NEEDS[name]} column."
