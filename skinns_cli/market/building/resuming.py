"""Going on from a stored panel, so that only the days whose data has changed are cleaned again.

A day's quotes are judged by that day and the earlier ones, and all that is learned of it is in the
ledger. So a run can begin on any day, with the ledger cut there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from skinns_cli.market.building.dates import ADMITTED, observed_in
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.building.periods import Period
from skinns_cli.market.curves import Curves
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.digests import number_of, summed
from skinns_cli.market.rows import Rows, joined, take
from skinns_cli.market.settings import STUDIED
from skinns_cli.market.underlying import Underlying

CHECKPOINT = "_checkpoint.npz"
_DIGESTS, _UNDERLYING, _SERIES, _LAST_DAY = "digests", "underlying", "series: ", "last day: "
_NO_DIGESTS = {
    "date": np.empty(0, "M8[D]"),
    "digest": np.empty(0, np.uint64),
    "file": np.empty(0, np.uint64),
}


@dataclass(frozen=True)
class Start:
    """Where a run begins, and what it inherits."""

    files: Sequence[Path]  # of quotes, to be read
    digested: Sequence[Path] = ()  # those of which each day gets a digest, and not only a date
    digests: Rows = field(default_factory=_NO_DIGESTS.copy)  # of the other files
    ledger: Ledger = field(default_factory=Ledger)
    since: np.datetime64 | None = None  # the first day to be read
    earlier: Panel | None = None  # holds the days before
    last_day: Period | None = None  # screened, and waiting for its next-day prices
    underlying: Underlying | None = None

    @staticmethod
    def afresh(files: Sequence[Path]) -> "Start":
        """Digests take time, so only the last file gets them, as the one most likely to grow."""
        return Start(files, files[-1:])

    @property
    def first_unwritten(self) -> np.datetime64:
        assert self.since is not None
        return self.last_day.span[0] if self.last_day else self.since

    def digests_with(self, read: Mapping[Path, Rows]) -> Rows:
        """Those of every file, once `files` are `read`."""
        parts = [self.digests]
        for path, days in read.items():
            if (number := number_of(str(path))) not in self.digests["file"]:
                parts.append(days | {"file": np.full(len(days["date"]), number)})
        return joined(parts)


@dataclass(frozen=True)
class Inputs:
    """What a run has read, in a form that shows from which day on it differs from another's."""

    digests: Rows
    series: Mapping[str, Curves]  # those on which the quotes' rows depend
    underlying: Underlying


class Checkpoint:
    """A stored panel, and the quote files that have `changed` since it was made."""

    def __init__(self, panel: Panel, files: Sequence[Path], changed: Sequence[Path]) -> None:
        assert panel.folder
        self._panel, self._files, self._changed = panel, files, changed
        self._ledger = stored = Ledger.read(panel.folder / CHECKPOINT)
        self._digests, named = stored.pop(_DIGESTS), stored.pop(_UNDERLYING)
        self._underlying = Underlying(
            str(named["name"][0]), frozenset(panel.summary.names), bool(named["is_assumed"][0])
        )
        self._series = {n: stored.pop(n) for n in stored if n.startswith(_SERIES)}
        sides = (side for side in STUDIED["both"] if _LAST_DAY + side in stored)
        self._last_day = Period({side: stored.pop(_LAST_DAY + side) for side in sides})
        self._after = self._digests["date"].max() + 1

    @staticmethod
    def write(folder: Path, ledger: Ledger, inputs: Inputs, last_day: Period) -> None:
        """The `ledger` is as it stands before `last_day` has been filtered."""
        stored, underlying = ledger.copy(), inputs.underlying
        stored.add(_DIGESTS, **inputs.digests)
        stored.add(
            _UNDERLYING,
            name=np.array([underlying.name]),
            is_assumed=np.array([underlying.is_assumed]),
        )
        for name, curves in inputs.series.items():
            stored.add(_SERIES + name, **_columns(curves))
        for side, rows in last_day.sides.items():
            stored.add(_LAST_DAY + side, **rows)
        stored.write(folder / CHECKPOINT)

    def appending(self) -> Start:
        """The start if all that has changed is later than all that was read."""
        unchanged = [number_of(str(path)) for path in set(self._files) - set(self._changed)]
        digests = take(
            self._digests, np.isin(self._digests["file"], np.array(unchanged, np.uint64))
        )
        return Start(
            self._changed,
            self._changed,
            digests,
            self._ledger.copy(),
            self._after,
            self._panel,
            self._last_day,
            self._underlying,
        )

    def rewound(self, now: Inputs) -> Start | None:
        """The start that `now` calls for, unless `appending` was right.

        That is the last trading day before the first change, whose next-day prices are affected.
        """
        changes = [self._after, _first_difference(summed(self._digests), summed(now.digests))]
        series = {_SERIES + name: _columns(curves) for name, curves in now.series.items()}
        if series.keys() != self._series.keys() or now.underlying.names - self._underlying.names:
            return Start.afresh(self._files)
        changes += [_first_difference(self._series[name], series[name]) for name in series]
        first = min(date for date in changes if date is not None)
        # A day that was dropped after the last one may be what the next is a copy of.
        if first == self._after and self._ledger.dates(ADMITTED)[-1] == self._last_day.span[0]:
            return None
        observed = observed_in(self._ledger)
        observed = observed[(observed < first) & (observed <= self._last_day.span[0])]
        if not len(observed):
            return Start.afresh(self._files)
        since = observed[-1]
        reaching = set(now.digests["file"][now.digests["date"] >= since])
        files = [path for path in self._files if number_of(str(path)) in reaching]
        ledger = self._ledger.before(since)
        return Start(files, (), now.digests, ledger, since, self._panel, None, self._underlying)


def _columns(curves: Curves) -> Rows:
    return {"date": curves.dates, "days": curves.days, "value": curves.values}


def _first_difference(one: Rows, other: Rows) -> np.datetime64 | None:
    """Of two tables in order of date."""
    shared = min(len(one["date"]), len(other["date"]))
    differs = np.logical_or.reduce([one[name][:shared] != other[name][:shared] for name in one])
    at = differs.argmax() if differs.any() else shared
    return min((rows["date"][at] for rows in (one, other) if at < len(rows["date"])), default=None)
