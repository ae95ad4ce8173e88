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
from skinns_cli.market.reading.layouts import EARLIER, LEVEL, Origin, open_quotes
from skinns_cli.market.reading.symbols import root_of
from skinns_cli.market.reading.tables import Batch, Table
from skinns_cli.market.reading.values import whole
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.settlement import SP500, am_flags, settles_am
from skinns_cli.market.vocabulary import FUTURES, SIDE_SPELLINGS, side_of

Tally = Counter[tuple[int, str]]  # rows by year and reason
_PUT = {"call": 0, "put": 1, None: -1}
WEDNESDAY = 6  # days since 1970, modulo 7
_OTHER_SIDE_A_DAY = 200  # rows, enough to check the close by put-call parity


@dataclass
class Chains:
    """All quotes of one security, by month. Memory holds one batch or one month at a time."""

    settings: DataSettings
    scratch: Path
    needs_spot: bool
    every_pair: bool  # keep all of the other side, and not a sample, for put-call parity
    tally: Tally = field(default_factory=Counter)
    origins: list[Origin] = field(default_factory=list)
    securities: set[str] = field(default_factory=set)
    _pieces: dict[np.datetime64, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        limits = self.settings.filters.in_force()
        liquidity = [n for n in ("volume", "open_interest") if f"min_{n}" in limits]
        self._extras = [*liquidity, *["spot"] * self.needs_spot]
        self._dtypes: dict[str, Any] = {
            **dict.fromkeys(("date", "expiry"), "M8[D]"),
            **dict.fromkeys(("strike", "bid", "ask", "mid", "tag", *self._extras), float),
            **{"put": np.int8, "am": np.int8, "special": bool, "origin": np.int32},
        }

    @property
    def secid(self) -> str | None:
        given = self.settings.secid
        return min(self.securities, default=None) if given is None else _security(str(given))

    def read(self, files: list[Path]) -> None:
        for path in files:
            for origin in open_quotes(path, self.settings, self._extras):
                self.origins.append(origin)
                for batch in origin.table.batches(sorted(origin.used)):
                    for one_side in _unstack(batch):
                        self._store(self._rows(origin, one_side))
        if self.securities and self.secid not in self.securities:
            raise UserError(
                f"data.secid is {self.secid}, but {files[0]} holds "
                f"{', '.join(sorted(self.securities)[:10])}. Choose one of those."
            )

    def months(self) -> Iterator[tuple[np.datetime64, Rows]]:
        """Each month's days that quote our side. Its scratch file is removed once read."""
        for month, sizes in sorted(self._pieces.items()):
            rows = {name: np.empty(sum(sizes), dtype) for name, dtype in self._dtypes.items()}
            path, start = self.scratch / str(month), 0
            with path.open("rb") as file:
                for size in sizes:
                    for column in rows.values():
                        file.readinto(column[start : start + size].view(np.uint8).data)
                    start += size
            path.unlink()
            day = (rows["date"] - month).view(np.int64)
            ours = np.bincount(day[~is_other_side(rows["put"], self.settings)], minlength=31) > 0
            if ours.any():
                yield month, take(rows, ours[day])

    def _rows(self, origin: Origin, batch: Batch) -> Rows:
        """The batch in our terms, less the rows that no later step needs."""
        table = origin.table
        if np.isnat(batch["date"]).any():
            raise table.refusal("date", "a row has no date. Fill it in or remove the row.")
        self._count("read", batch["date"])
        batch = self._one_security(table, batch)
        wants_puts = self.settings.side == "put"
        if "side" in batch:
            batch = self._options(table, batch)
        put = batch.setdefault("put", np.full(len(batch["date"]), wants_puts, np.int8))
        other = is_other_side(put, self.settings)
        self._count("puts" if not wants_puts else "calls", batch["date"][other])
        if not self.every_pair and other.any():
            batch = take(batch, ~other | _for_parity(batch["date"], other))

        if "exercise_style" in batch:
            style = batch["exercise_style"]
            if (american := style.map(lambda text: text.upper().startswith("A"), bool)).any():
                raise table.refusal(
                    "exercise_style",
                    f"'{style.distinct[style.codes[american.argmax()]]}' declares American "
                    "options, and every model here is European. Use index options such as SPX.",
                )
        if "spot" not in batch and self.needs_spot:
            _add_datashop_spot(origin, batch)
        if "mid" not in batch:
            batch["mid"] = ((batch["bid"] + batch["ask"]) / 2).round(9)
        if "am_settlement" in batch:
            batch["am"] = am_flags(table, batch["am_settlement"]) > 0
        elif origin.roots:
            roots = batch[origin.roots].renamed(root_of)
            batch["am"] = settles_am(roots, batch["date"], batch["expiry"], self.secid in SP500)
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

    def _options(self, table: Table, batch: Batch) -> Batch:
        """The rows that are not futures, with `put`: 1, 0, or -1 for a blank side."""
        sides = batch["side"]
        batch["put"] = sides.map(lambda text: _PUT[side_of(text)], np.int8)
        if not (sideless := batch["put"] < 0).any():
            return batch
        is_blank = ~sides.map(bool, bool)
        is_future = sides.map(lambda text: text.lower() in FUTURES, bool)
        is_future |= is_blank & ~(batch["strike"] > 0) & ~np.isnat(batch["expiry"])
        if (unknown := sideless & ~is_blank & ~is_future).any():
            text = sides.distinct[sides.codes[unknown.argmax()]]
            raise table.refusal(
                "side",
                f"'{text}' is not {SIDE_SPELLINGS}. Respell it, or set data.columns.side if "
                "another column holds the sides.",
            )
        self._count("futures", batch["date"][is_future])
        return take(batch, ~is_future)

    def _one_security(self, table: Table, batch: Batch) -> Batch:
        if "security" not in batch:
            return batch
        self.securities |= set(map(_security, batch["security"].distinct)) - {""}
        if self.settings.secid is None and len(self.securities) > 1:
            raise table.refusal(
                "security",
                f"it holds several securities ({', '.join(sorted(self.securities)[:10])}). "
                "Set data.secid to one; the S&P 500 is 108105 in OptionMetrics.",
            )
        ours = {self.secid} if self.settings.secid is not None else {self.secid, ""}
        wanted = batch["security"].map(lambda text: _security(text) in ours, bool)
        self._count("other security", batch["date"][~wanted])
        return take(batch, wanted)

    def _count(self, reason: str, dates: np.ndarray) -> None:
        for month, rows in _by_month(dates):
            self.tally[year_of(month), reason] += len(dates[rows])

    def _store(self, rows: Rows) -> None:
        for month, chosen in _by_month(rows["date"]):
            with (self.scratch / str(month)).open("ab") as file:
                for column in rows.values():
                    file.write(np.ascontiguousarray(column[chosen]).view(np.uint8).data)
            self._pieces.setdefault(month, []).append(len(rows["date"][chosen]))


def is_other_side(put: np.ndarray, settings: DataSettings) -> np.ndarray:
    """Whether each row is of a side that is not studied. One with a blank side is not."""
    if len(settings.studied) == 2:
        return np.zeros(len(put), bool)
    return put == (settings.side != "put")


def year_of(month: np.datetime64) -> int:
    return int(str(month)[:4])


def _for_parity(dates: np.ndarray, other: np.ndarray) -> np.ndarray:
    """All of Wednesday's rows, and an even sample of the `other` rows of the remaining days."""
    day, rows = dates.view(np.int64), np.flatnonzero(other)
    chosen = day % 7 == WEDNESDAY
    chosen[rows[:: len(rows) // (_OTHER_SIDE_A_DAY * (np.ptp(day) + 1)) + 1]] = True
    return chosen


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
        if "volume" in own:  # optionsDX leaves it blank where nothing traded
            own["volume"] = np.nan_to_num(own["volume"])
        yield batch | own | {"put": np.full(len(batch["date"]), put, np.int8)}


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
        if lacking.any():
            origin.remarks.add(
                "Prices and spot: on days without a closing index level, the quotes of 15:45 "
                f"with '{origin.table.headers[EARLIER['spot']]}'."
            )


def _tags(batch: Batch) -> np.ndarray:
    """What tells apart contracts of one expiry and strike: the id, or else the root."""
    if "optionid" in batch:
        return np.nan_to_num(batch["optionid"])
    if "contract" in batch:
        return batch["contract"].map(lambda text: zlib.crc32(whole(text).upper().encode()), float)
    if "symbol" in batch:
        return batch["symbol"].map(lambda text: zlib.crc32(root_of(text).encode()), float)
    return np.zeros(len(batch["date"]))


def _security(text: str) -> str:
    return whole(text).upper().lstrip("^")
