"""Quotes of any vendor, gathered by month, in memory or in a scratch file of plain records."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.building.tally import READ, Tally
from skinns_cli.market.calendar import WEDNESDAY
from skinns_cli.market.curves import DAYS_A_YEAR, runs
from skinns_cli.market.reading import implied_spot
from skinns_cli.market.reading.choice import Choice
from skinns_cli.market.reading.contract_rows import BLANK, FUTURE, contracts_in, named_batches
from skinns_cli.market.reading.digests import day_digests, summed
from skinns_cli.market.reading.layouts import Origin, open_quotes
from skinns_cli.market.reading.tables import Batch
from skinns_cli.market.rows import Rows, joined, take
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.sources import Source
from skinns_cli.market.underlying import Underlying

_OTHER_SIDE_A_DAY = 200  # rows, enough to check the close by put-call parity
# Each column's value in a table that lacks it, which also gives its type.
_ALWAYS = {
    **dict.fromkeys(("date", "expiry"), np.datetime64("NaT", "D")),
    **dict.fromkeys(("strike", "bid", "ask", "mid"), np.float64("nan")),
    **{"tag": np.float64(0), "put": np.int8(0), "am": np.int8(0), "special": np.False_},
}
_IF_GIVEN = {
    **dict.fromkeys(("maturity", "time", "cfadj", "rate", "dividend_yield"), np.float64("nan")),
    "american": np.int8(BLANK),
}


@dataclass
class Chains:
    """All quotes of one underlying, by month.

    With a `scratch` folder, memory holds one batch or one month at a time. Without one, rows also
    have `row`, their place in their table. `extras` may name `rate` and `dividend_yield`.
    """

    settings: DataSettings
    scratch: Path | None
    needs_spot: bool
    every_pair: bool  # keep all of the other side, and not a sample, for put-call parity
    extras: Collection[str] = ()
    tally: Tally = field(default_factory=lambda: Tally(Ledger()))
    since: np.datetime64 | None = None  # earlier rows are passed over
    origins: list[Origin] = field(default_factory=list)
    first_dates: list[np.datetime64] = field(default_factory=list)  # of each origin
    digests: dict[Path, Rows] = field(default_factory=dict)
    _pieces: dict[np.datetime64, list["_Piece"]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        limits = self.settings.filters.in_force()
        liquidity = [n for n in ("volume", "open_interest") if f"min_{n}" in limits]
        needed = [*liquidity, *["spot"] * self.needs_spot]
        self._extras = [*self.extras, *needed]
        self._blanks: dict[str, Any] = _ALWAYS | dict.fromkeys(needed, np.float64("nan"))
        self._blanks |= {"origin": np.int32(0)} | ({} if self.scratch else {"row": np.int64(0)})
        self._choice = Choice(self.settings)

    @property
    def underlying(self) -> Underlying:
        return self._choice.underlying

    def has(self, name: str) -> bool:
        """Whether any table has this column."""
        return any(name in origin.used for origin in self.origins)

    def read(self, sources: Sequence[Source], digested: Collection[Path] = ()) -> None:
        """Notes each file's dates in `digests`, with their digests for the files `digested`."""
        # The monthly study counts whole days to the expiry, whatever else its files say.
        own_maturity = ["maturity"] * (self.settings.clock == "hours" or not self.scratch)
        for source in sources:
            is_digested = isinstance(source, Path) and source in digested
            days = [
                self._read(origin, is_digested)
                for origin in open_quotes(source, self.settings, [*self._extras, *own_maturity])
            ]
            if isinstance(source, Path):
                self.digests[source] = summed(joined(days))
        if self.since is None:
            self._choice.require_found(self.origins[0].table.label, self.needs_spot)

    def discard(self) -> None:
        """Removes the scratch files of the months that have not been taken."""
        while self.scratch and self._pieces:
            (self.scratch / str(self._pieces.popitem()[0])).unlink()

    def _read(self, origin: Origin, is_digested: bool) -> Rows:
        self.origins.append(origin)
        days = []
        for batch in named_batches(origin):
            if np.isnat(batch["date"]).any():
                remedy = "a row has no date. Fill it in or remove the row."
                raise origin.table.refusal("date", remedy)
            days.append(day_digests(batch, origin.used & batch.keys() if is_digested else ()))
            if self.since is not None:
                batch = take(batch, batch["date"] >= self.since)
            if len(batch["date"]):
                for one_side in contracts_in(origin, self._chosen(origin, batch)):
                    self._store(self._needed(one_side))
        self.first_dates.append(min(part["date"][0] for part in days))
        return joined(days)

    def months(self) -> Iterator[tuple[np.datetime64, Rows]]:
        """Each month's days that quote our side. Its scratch file is removed once read."""
        for month in sorted(self._pieces):
            rows = self._month(month, self._pieces.pop(month))
            day = rows["date"].view(np.int64) - month.astype("M8[D]").astype(int)
            ours = np.bincount(day[~is_other_side(rows["put"], self.settings)], minlength=31) > 0
            if self.needs_spot and self.settings.forward == "parity":
                self._imply_spots(rows)
            if ours.any():
                yield month, take(rows, ours.take(day))

    def _imply_spots(self, rows: Rows) -> None:
        lacking = np.array([not origin.has_spot for origin in self.origins])[rows["origin"]]
        if lacking.any():
            rows["spot"][lacking] = implied_spot.implied_spots(take(rows, lacking))
            self.origins[rows["origin"][lacking.argmax()]].remarks.add(implied_spot.SENTENCE)

    def _chosen(self, origin: Origin, batch: Batch) -> Batch:
        is_chosen = self._choice.rows(origin.table, batch)
        for _ in range(2 if "c_bid" in batch else 1):
            self.tally.count(READ, batch["date"])
            self.tally.count("other security", batch["date"][~is_chosen])
        return take(batch, is_chosen)

    def _needed(self, batch: Batch) -> Rows:
        """The rows and columns that a later step needs."""
        wants_puts, size = self.settings.side == "put", len(batch["date"])
        put = batch.setdefault("put", np.full(size, wants_puts, np.int8))
        kept, other = put != FUTURE, is_other_side(put, self.settings)
        self.tally.count("futures", batch["date"][~kept])
        self.tally.count("calls" if wants_puts else "puts", batch["date"][other])
        if "last" in batch:  # without a trade, this is an older price or the exchange's estimate
            untraded = kept & ~(batch["volume"] > 0)
            self.tally.count("untraded", batch["date"][untraded & ~other])
            kept &= ~untraded
        if not self.every_pair and other.any():
            kept &= ~other | _for_parity(batch["date"], other)
        self._blanks |= {name: _IF_GIVEN[name] for name in _IF_GIVEN if name in batch}
        rows = take({name: batch[name] for name in self._blanks if name in batch}, kept)
        rows["origin"] = np.full(len(rows["date"]), len(self.origins) - 1, np.int32)
        if "am" in rows:
            rows["am"] = rows["am"].clip(0)
        if "maturity" in rows:
            days = np.rint(rows["maturity"] * DAYS_A_YEAR).astype("m8[D]")
            expiry = rows.get("expiry", _ALWAYS["expiry"])
            rows["expiry"] = np.where(np.isnat(expiry), rows["date"] + days, expiry)
        return rows

    def _store(self, rows: Rows) -> None:
        for month, chosen in _by_month(rows["date"]):
            piece = take(rows, chosen)
            size = len(piece["date"])
            if self.scratch:
                with (self.scratch / str(month)).open("ab") as file:
                    for column in piece.values():
                        file.write(np.ascontiguousarray(column).view(np.uint8).data)
            columns = dict.fromkeys(piece) if self.scratch else piece
            self._pieces.setdefault(month, []).append(_Piece(size, columns))

    def _month(self, month: np.datetime64, pieces: list["_Piece"]) -> Rows:
        size, start = sum(piece.size for piece in pieces), 0
        rows = {name: np.empty(size, blank.dtype) for name, blank in self._blanks.items()}
        path = self.scratch and self.scratch / str(month)
        with path.open("rb") if path else BytesIO() as file:
            for piece in pieces:
                own = take(rows, slice(start, start := start + piece.size))
                for name, column in piece.columns.items():
                    if column is None:
                        file.readinto(own[name].view(np.uint8).data)
                    else:
                        own[name][:] = column
                for name in own.keys() - piece.columns.keys():
                    own[name][:] = self._blanks[name]
        if path:
            path.unlink()
        return rows


class _Piece(NamedTuple):
    """A batch's rows of one month. A column that is None lies in the month's scratch file."""

    size: int
    columns: Mapping[str, np.ndarray | None]


def is_other_side(put: np.ndarray, settings: DataSettings) -> np.ndarray:
    """Whether each row is of a side that is not studied. One with a blank side is not."""
    if len(settings.studied) == 2:
        return np.zeros(len(put), bool)
    return put == (settings.side != "put")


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
