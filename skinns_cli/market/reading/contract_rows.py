"""The one reader of contracts, for chains, books and predictions: a table's rows in our terms.

A column is there only if the table gives it. Beside the table's own numbers, they are:

    row          the place in the table, from 0
    underlying   its id or else its ticker, as `Labels`; `secid` and `ticker` hold each
    expiry       the day of settlement
    maturity     years
    put          1, 0, `BLANK` or `FUTURE`
    am           1 for settlement at the open, 0 at the close, or `BLANK`
    american     1, 0 or `BLANK`
    special      whether the contract's terms are adjusted, or its root is another's
    tag          what tells apart contracts of one expiry and strike
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.calendar import sessions_around, settlement_dates
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.reading import symbols
from skinns_cli.market.reading.clock import MORNING
from skinns_cli.market.reading.identity import add_identity, add_underlying
from skinns_cli.market.reading.layouts import EARLIER, EARLIER_HOURS, LEVEL, Origin
from skinns_cli.market.reading.settlement import am_flags, settles_am
from skinns_cli.market.reading.tables import Batch
from skinns_cli.market.reading.vocabulary import FUTURES, SIDE_SPELLINGS, STYLES, side_of
from skinns_cli.market.settings import Unit
from skinns_cli.market.underlying import canonical, is_index_root

BLANK, FUTURE = -1, -2
LONGEST = 10  # years
_PUT = {"call": 0, "put": 1, None: BLANK}
_SETTLEMENT_DAYS = 3.5  # by which a maturity may fall short of its listed expiry
_DAY_ROUNDING = 0.005
_LONGEST_HOLIDAY = np.timedelta64(3, "D")  # with its weekend
_HIGHEST_RATE = 0.5  # beyond this a rate is taken to be in percent
_LARGEST_SHORT_CARRY = 0.05  # of spot
_DAY = np.timedelta64(1, "D")


def named_batches(origin: Origin) -> Iterator[Batch]:
    """The table's batches with `row` and the underlying, so that a caller can choose rows early."""
    rows = 0
    for batch in origin.table.batches(list(origin.used)):
        size = len(next(iter(batch.values())))
        batch["row"] = np.arange(rows, rows + size)
        rows += size
        add_underlying(origin, batch)
        yield batch


def contracts_in(origin: Origin, batch: Batch) -> Iterator[Batch]:
    """A named batch in our terms. With a call and a put on each row, each side comes apart."""
    if "side" in batch:
        _add_put(origin, batch)
    if "exercise_style" in batch:
        batch["american"] = batch["exercise_style"].map(
            lambda text: STYLES.get(text.lower(), BLANK), np.int8
        )
    add_identity(origin, batch)
    _add_life(origin, batch)
    _rates_to_decimals(origin, batch)
    if LEVEL[0] in batch or EARLIER["spot"] in batch:
        _add_datashop_spot(origin, batch)
    for rows in _unstacked(batch):
        if "bid" in rows and "ask" in rows:
            midpoint = ((rows["bid"] + rows["ask"]) / 2).round(9)
            given = rows.get("mid")
            rows["mid"] = midpoint if given is None else np.where(np.isnan(given), midpoint, given)
        yield rows


def require(origin: Origin, batch: Batch, is_right: np.ndarray, name: str, remedy: str) -> None:
    """Refuse the first row that is not right, showing its cell in the column `name`."""
    if not is_right.all():
        at, header = int(np.argmin(is_right)), origin.table.headers[name]
        raise refusal(origin.table.label, batch["row"][at], header, batch[name][at], remedy)


def refusal(label: str, row: int, name: str, value: object, remedy: str) -> UserError:
    shown = "missing" if pd.isna(value) or not str(value) else f"'{value!s:.80}'"
    return UserError(f"{label}, contract {row + 1}: {name} is {shown}. {remedy}")


def _add_put(origin: Origin, batch: Batch) -> None:
    sides = batch["side"]
    put = batch["put"] = sides.map(lambda text: _PUT[side_of(text)], np.int8)
    if (put == BLANK).any():
        is_blank = ~sides.map(bool, bool)
        put[sides.map(lambda text: text.lower() in FUTURES, bool)] = FUTURE
        if "expiry" in batch:
            put[is_blank & ~(batch["strike"] > 0) & ~np.isnat(batch["expiry"])] = FUTURE
        remedy = f"Write the side as {SIDE_SPELLINGS}, or name its column in data.columns.side."
        require(origin, batch, (put != BLANK) | is_blank, "side", remedy)
    if "symbol" in batch:
        said = batch["symbol"].map(lambda text: _PUT[symbols.side_in(text)], np.int8)
        remedy = f"Its '{origin.table.headers['symbol']}' says the opposite. Correct one of them."
        require(origin, batch, (said == put) | (said < 0) | (put < 0), "side", remedy)
    if {"ce", "pe"} & {text.lower() for text in sides.distinct}:  # India's European options
        is_european = sides.map(lambda text: text.lower() in ("ce", "pe"), bool)
        batch["american"] = np.where(is_european, 0, BLANK).astype(np.int8)


def _add_life(origin: Origin, batch: Batch) -> None:
    if "am_settlement" in batch:
        batch["am"] = am_flags(origin.table, batch["am_settlement"])
    elif {"root", "date", "expiry"} <= batch.keys():
        is_sp500 = batch["underlying"].map(lambda name: canonical(name) == "SPX", bool)
        is_am = settles_am(batch["root"], batch["date"], batch["expiry"], is_sp500)
        otherwise = batch["root"].map(lambda root: 0 if is_index_root(root) else BLANK, np.int8)
        batch["am"] = np.where(is_am, np.int8(1), otherwise)
    if "expiry" in batch:
        batch["expiry"] = settlement_dates(batch["expiry"])
        if "symbol" in batch:
            _check_expiries(origin, batch)
    if "maturity" in batch:
        years = batch["maturity"]
        require(origin, batch, ~(years > LONGEST), "maturity", f"Give years, up to {LONGEST}.")
        if "date" in batch and "expiry" in batch:
            gaps = np.abs((batch["expiry"] - batch["date"]) / _DAY - years * DAYS_A_YEAR)
            remedy = "It contradicts the expiry. Drop one of them."
            require(origin, batch, ~(gaps > _SETTLEMENT_DAYS), "maturity", remedy)
    elif "days_to_expiry" in batch:
        _check_days(origin, batch)
        batch["maturity"] = batch["days_to_expiry"] / DAYS_A_YEAR


def _check_expiries(origin: Origin, batch: Batch) -> None:
    """An expiry may differ from its symbol's only if the exchange was shut on that day."""
    named = batch["symbol"].map(symbols.expiry_in, "M8[D]")
    differs = (named != batch["expiry"]) & ~np.isnat(named) & ~np.isnat(batch["expiry"])
    if differs.any():
        days, listed = settlement_dates(named[differs]), batch["expiry"][differs]
        was_open = np.isin(days, sessions_around(days))
        differs[differs] = (days != listed) & (
            was_open | (np.abs(days - listed) > _LONGEST_HOLIDAY)
        )
        header = origin.table.headers["symbol"]
        remedy = f"Its '{header}' says {named[differs.argmax()]}. Correct one of them."
        require(origin, batch, ~differs, "expiry", remedy)


def _check_days(origin: Origin, batch: Batch) -> None:
    """Small fractions are years, unless one date's expiries lie whole days apart."""
    days = batch["days_to_expiry"]
    is_whole = ~(days % 1 > 0)
    if is_whole.all() or (days > LONGEST).any():
        return
    is_first = batch["date"] == batch["date"][0] if "date" in batch else True
    gaps = np.diff(np.unique(days[is_first & ~np.isnan(days)]))
    misses = np.abs(gaps[:, None] % 1 - [0, MORNING, 1 - MORNING, 1]).min(axis=1)
    if not len(gaps) or misses.max() > _DAY_ROUNDING or gaps.min() < MORNING - _DAY_ROUNDING:
        remedy = "That looks like years, not days. Give years, in a column named 'maturity'."
        require(origin, batch, is_whole, "days_to_expiry", remedy)


def _rates_to_decimals(origin: Origin, batch: Batch) -> None:
    units: dict[str, tuple[Unit | None, str]] = {
        "rate": (origin.settings.rate_unit, "rate_unit"),
        "dividend_yield": (origin.settings.dividend_unit, "dividend_unit"),
    }
    for name in filter(batch.__contains__, units):
        (unit, key), given = units[name], batch[name]
        if unit == "percent" and not origin.table.says_percent(name):
            batch[name] = given / 100
        is_large = np.abs(given) >= _HIGHEST_RATE
        if unit or not is_large.any():
            continue
        if name == "dividend_yield":
            # A forward of a few days can imply any yield, and never as a round number.
            carry = np.abs(given * _years(batch))
            is_large &= (carry > _LARGEST_SHORT_CARRY) | (given == given.round(4))
        remedy = f"Give a decimal, such as 0.03 for 3%, or set data.{key} to percent or decimal."
        require(origin, batch, ~is_large, name, remedy)


def _years(batch: Batch) -> np.ndarray | float:
    if "date" in batch and "expiry" in batch and "maturity" not in batch:
        return (batch["expiry"] - batch["date"]) / _DAY / DAYS_A_YEAR
    return batch.get("maturity", np.nan)


def _add_datashop_spot(origin: Origin, batch: Batch) -> None:
    """The index at the close or, on days without one, the quotes and index of 15:45."""
    batch["spot"] = np.full(len(batch["date"]), np.nan)
    if LEVEL[0] in batch:
        low, high = (batch[name] for name in LEVEL)
        batch["spot"] = np.where((low > 0) & (high > 0), (low + high) / 2, np.nan).round(9)
    if EARLIER["spot"] in batch and (unknown := np.isnan(batch["spot"])).any():
        lacking = unknown & ~np.isin(batch["date"], np.unique(batch["date"][~unknown]))
        for name in EARLIER.keys() & batch.keys():
            batch[name] = np.where(lacking, batch[EARLIER[name]], batch[name])
        if "time" in batch:
            batch["time"] = np.where(lacking, EARLIER_HOURS, batch["time"])
        if lacking.any():
            origin.remarks.add(
                "Prices and spot: on days without a closing index level, the quotes of 15:45 "
                f"with '{origin.table.headers[EARLIER['spot']]}'."
            )


def _unstacked(batch: Batch) -> Iterator[Batch]:
    if "c_bid" not in batch:
        yield batch
        return
    for put, prefix in enumerate(("c_", "p_")):
        own = {name[2:]: column for name, column in batch.items() if name.startswith(prefix)}
        if "volume" in own:  # optionsDX leaves it blank where nothing traded
            own["volume"] = np.nan_to_num(own["volume"])
        yield batch | own | {"put": np.full(len(batch["row"]), put, np.int8)}
