"""Quote files of any vendor, streamed into one scratch file of plain records a month."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.curves import runs
from skinns_cli.market.reading.series import DATE, EXPIRY, SECID
from skinns_cli.market.reading.tables import Batch, Column, Kind, Table, open_tables, select
from skinns_cli.market.reading.values import whole
from skinns_cli.market.settings import DataSettings

Tally = Counter[tuple[int, str]]  # rows by year and reason
Rows = dict[str, np.ndarray]  # columns of equal length

_ALIASES: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "date": ("date", DATE),
    "expiry": ("date", EXPIRY),
    "side": ("text", ("cp_flag", "C=Call, P=Put", "option_type", "call_put", "put_call", "type")),
    "strike": ("number", ("strike_price", "Strike Price*")),
    "bid": ("number", ("best_bid", "Highest Closing Bid*", "bid_eod")),
    "ask": ("number", ("best_offer", "Lowest Closing Ask*", "ask_eod", "offer")),
    "mid": ("number", ("mid", "mid_price")),
    "volume": ("number", ("volume", "trade_volume")),
    "open_interest": ("number", ("open_interest", "Open Interest*")),
    "spot": ("number", ("spot", "underlying_last", "underlying_price")),
    "underlying_bid_eod": ("number", ()),
    "underlying_ask_eod": ("number", ()),
    "security": ("text", (*SECID, "underlying_symbol", "ticker", "Ticker Symbol")),
    "optionid": ("number", ("optionid", "Unique ID*")),
    "contract": ("text", ("root", "Root of the Option*")),
    "symbol": ("text", ("symbol", "Option Symbol")),
    "am_settlement": ("text", ("am_settlement", "AM Settlement*")),
    "ss_flag": ("text", ("ss_flag", "Settlement Flag*", "Special Settlement*")),
    "exercise_style": ("text", ("exercise_style", "(A)merican, (E)uropean*")),
    # optionsDX has the call and the put on one row.
    **{f"{side}_{name}": ("number", ()) for side in "cp" for name in ("bid", "ask", "volume")},
}
_PUT = {"c": 0, "call": 0, "calls": 0, "p": 1, "put": 1, "puts": 1, "": -1}
_AM = {"1": 1, "am": 1, "true": 1, "yes": 1, "0": 0, "pm": 0, "false": 0, "no": 0, "": 0}
_WEDNESDAY = 6  # days since 1970, modulo 7


@dataclass(frozen=True)
class Origin:
    """A table of quotes, and which of its columns were used."""

    table: Table
    used: frozenset[str]

    def conventions(self) -> Iterator[str]:
        """Sentences on how the table was understood."""

        def named(*names: str) -> str:
            return " and ".join(f"'{self.table.headers[n]}'" for n in names if n in self.used)

        if "mid" in self.used:
            yield f"Prices: column {named('mid')}, in points."
        else:
            yield f"Prices: midway between {named('bid', 'ask', 'c_bid', 'c_ask', 'p_bid', 'p_ask')}."
        if spot := named("spot", "underlying_bid_eod", "underlying_ask_eod"):
            yield f"Spot: each day's median of {spot} in the quotes, in points."
        if flag := named("am_settlement"):
            yield f"Settlement: AM where {flag} says so, which counts one day fewer."
        else:
            yield "Settlement: PM is assumed, as there is no am_settlement column."
        tag = named("optionid", "contract", "symbol")
        yield f"Contracts: told apart by expiry, strike{f', settlement and {tag}' if tag else ' and settlement'}."


@dataclass
class Chains:
    """All quotes of one security, by month. Memory holds one batch or one month at a time."""

    settings: DataSettings
    scratch: Path
    needs_spot: bool
    every_pair: bool  # keep the other side on all days, not only Wednesdays, for put-call parity
    tally: Tally = field(default_factory=Counter)
    origins: list[Origin] = field(default_factory=list)
    securities: set[str] = field(default_factory=set)
    _pieces: dict[np.datetime64, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        liquidity = [n for n in ("volume", "open_interest") if f"min_{n}" in self._limits]
        self._optional = [*liquidity, *["spot"] * self.needs_spot]
        self._dtypes: dict[str, Any] = {
            **dict.fromkeys(("date", "expiry"), "M8[D]"),
            **dict.fromkeys(("strike", "bid", "ask", "mid", "tag", *self._optional), float),
            **{"put": np.int8, "am": np.int8, "special": bool, "origin": np.int32},
        }

    @property
    def _limits(self) -> dict[str, float]:
        return self.settings.filters.in_force()

    @property
    def secid(self) -> str | None:
        given = self.settings.secid
        return min(self.securities, default=None) if given is None else _security(str(given))

    def read(self, files: list[Path]) -> None:
        mapped = self.settings.columns.model_dump(exclude_none=True)
        columns = {name: Column(*known, required=False) for name, known in _ALIASES.items()}
        for name, theirs in mapped.items():
            columns[name] = Column(columns[name].kind, (theirs,), required=False, own_name=False)
        for path in files:
            for table in open_tables(path, columns, date_order=self.settings.date_order):
                names = self._columns_to_read(table, mapped)
                self.origins.append(Origin(table, frozenset(names)))
                for batch in table.batches(names):
                    for one_side in _unstack(batch):
                        self._store(self._rows(table, one_side))
        if self.securities and self.secid not in self.securities:
            raise UserError(
                f"data.secid is {self.secid}, but {files[0]} holds "
                f"{', '.join(sorted(self.securities)[:10])}. Choose one of those."
            )

    def months(self) -> Iterator[tuple[np.datetime64, Rows]]:
        """Each month in turn; its scratch file is removed once read."""
        for month, sizes in sorted(self._pieces.items()):
            rows = {name: np.empty(sum(sizes), dtype) for name, dtype in self._dtypes.items()}
            path, start = self.scratch / str(month), 0
            with path.open("rb") as file:
                for size in sizes:
                    for column in rows.values():
                        file.readinto(column[start : start + size].view(np.uint8).data)
                    start += size
            path.unlink()
            yield month, rows

    def _columns_to_read(self, table: Table, mapped: dict[str, str]) -> list[str]:
        for name, theirs in mapped.items():
            if name not in table:
                raise table.lacking(f"'{theirs}'", f"Correct data.columns.{name}.")

        def first_of(*choices: tuple[str, ...]) -> tuple[str, ...]:
            return next((names for names in choices if all(n in table for n in names)), ())

        paired = ("c_bid", "c_ask", "p_bid", "p_ask")
        prices = ("mid",) if "mid" in mapped else first_of(("bid", "ask"), ("mid",), paired)
        for name in ("date", "expiry", "strike", *(() if prices else ("bid", "ask"))):
            if name not in table:
                remedy = f"Download it with '{_ALIASES[name][1][0]}', or set data.columns.{name}"
                alone = " (or data.columns.mid)" * (name in ("bid", "ask"))
                raise table.lacking(name, f"{remedy}{alone} to its name in the file.")
        if "side" not in table and prices != paired and not self.settings.side:
            remedy = "Set data.side to call or put, or data.columns.side to the column's name."
            raise table.lacking("call/put", remedy)
        names = ["date", "expiry", "strike", *prices, *self._optional]
        names += ["security", "side", "am_settlement", "ss_flag", "exercise_style"]
        if "contract" in mapped:
            names.append("contract")
        else:
            names += first_of(("optionid",), ("contract",), ("symbol",))
        if "volume" in names and prices == paired:
            names += first_of(("c_volume", "p_volume"))
        if self.needs_spot and "spot" not in table:
            if not (level := first_of(("underlying_bid_eod", "underlying_ask_eod"))):
                remedy = "Add a secprd* file, or set data.spot or data.columns.spot."
                raise table.lacking("spot", remedy)
            names += level
        return [name for name in names if name in table]

    def _rows(self, table: Table, batch: Batch) -> Rows:
        """The batch in our terms, less the rows that no later step needs."""
        if np.isnat(batch["date"]).any():
            raise table.refusal("date", "a row has no date. Fill it in or remove the row.")
        self._count("read", batch["date"])
        batch = self._one_security(table, batch)
        wants_puts = self.settings.side == "put"
        if "side" in batch:
            batch["put"] = _decode(table, batch, "side", _PUT, "C, P, call or put")
        put = batch.setdefault("put", np.full(len(batch["date"]), wants_puts, np.int8))
        other = put == (not wants_puts)
        self._count("puts" if not wants_puts else "calls", batch["date"][other])
        if not self.every_pair and other.any():
            batch = select(batch, ~other | (batch["date"].view(np.int64) % 7 == _WEDNESDAY))

        if "exercise_style" in batch:
            style = batch["exercise_style"]
            if (american := style.map(lambda text: text.upper().startswith("A"), bool)).any():
                raise table.refusal(
                    "exercise_style",
                    f"'{style.distinct[style.codes[american.argmax()]]}' declares American options, "
                    "and every model here is European. Use index options such as SPX.",
                )
        if "mid" not in batch:
            batch["mid"] = ((batch["bid"] + batch["ask"]) / 2).round(9)
        if "underlying_bid_eod" in batch:
            low, high = batch["underlying_bid_eod"], batch["underlying_ask_eod"]
            batch["spot"] = np.where((low > 0) & (high > 0), (low + high) / 2, np.nan).round(9)
        if "am_settlement" in batch:
            batch["am"] = _decode(table, batch, "am_settlement", _AM, "1, 0, AM or PM")
        if "ss_flag" in batch:
            batch["special"] = batch["ss_flag"].map(lambda text: whole(text) not in ("", "0"), bool)
        batch["tag"] = _tags(batch)
        defaults = {"am": 0, "special": False, "origin": len(self.origins) - 1}
        return {
            name: batch[name]
            if name in batch
            else np.full(len(batch["date"]), defaults.get(name, np.nan), dtype)
            for name, dtype in self._dtypes.items()
        }

    def _one_security(self, table: Table, batch: Batch) -> Batch:
        if "security" not in batch:
            return batch
        self.securities |= set(map(_security, batch["security"].distinct)) - {""}
        if self.settings.secid is None and len(self.securities) > 1:
            raise table.refusal(
                "security",
                f"the quotes are of several securities ({', '.join(sorted(self.securities)[:10])}). "
                "Set data.secid to one; the S&P 500 is 108105 in OptionMetrics.",
            )
        ours = {self.secid} if self.settings.secid is not None else {self.secid, ""}
        wanted = batch["security"].map(lambda text: _security(text) in ours, bool)
        self._count("other security", batch["date"][~wanted])
        return batch if wanted.all() else select(batch, wanted)

    def _count(self, reason: str, dates: np.ndarray) -> None:
        for month, rows in _by_month(dates):
            self.tally[month.item().year, reason] += len(dates[rows])

    def _store(self, rows: Rows) -> None:
        for month, chosen in _by_month(rows["date"]):
            with (self.scratch / str(month)).open("ab") as file:
                for column in rows.values():
                    file.write(np.ascontiguousarray(column[chosen]).view(np.uint8).data)
            self._pieces.setdefault(month, []).append(len(rows["date"][chosen]))


def _by_month(dates: np.ndarray) -> list[tuple[np.datetime64, Any]]:
    """Each month present, with its rows."""
    if not len(dates):
        return []
    days = dates.view(np.int64)
    first = days.min()
    calendar = np.arange(first, days.max() + 1).view("M8[D]").astype("M8[M]")
    months = calendar.view(np.int64).astype(np.int16)[days - first]
    if (months[1:] >= months[:-1]).all():
        groups: list[Any] = runs(months)
    else:
        order = np.argsort(months, kind="stable")
        groups = [order[rows] for rows in runs(months[order])]
    return [(np.datetime64(int(months[rows][0]), "M"), rows) for rows in groups]


def _unstack(batch: Batch) -> Iterator[Batch]:
    if "c_bid" not in batch:
        yield batch
        return
    for put, prefix in enumerate(("c_", "p_")):
        own = {name[2:]: column for name, column in batch.items() if name.startswith(prefix)}
        yield batch | own | {"put": np.full(len(batch["date"]), put, np.int8)}


def _decode(table: Table, batch: Batch, name: str, codes: dict[str, int], known: str) -> np.ndarray:
    decoded = batch[name].map(lambda text: codes.get(whole(text).lower(), -2), np.int8)
    if (decoded == -2).any():
        text = batch[name].distinct[batch[name].codes[decoded.argmin()]]
        raise table.refusal(
            name, f"'{text}' is not {known}. Correct it, or set data.columns.{name}."
        )
    return decoded


def _tags(batch: Batch) -> np.ndarray:
    """What tells apart contracts of one expiry and strike: the id, or else the root."""
    if "optionid" in batch:
        return np.nan_to_num(batch["optionid"])
    if "contract" in batch:
        return batch["contract"].map(lambda text: zlib.crc32(whole(text).upper().encode()), float)
    if "symbol" in batch:
        return batch["symbol"].map(lambda text: zlib.crc32(text.split(" ")[0].encode()), float)
    return np.zeros(len(batch["date"]))


def _security(text: str) -> str:
    return whole(text).upper().lstrip("^")
