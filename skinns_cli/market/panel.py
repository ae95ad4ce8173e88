"""The panel: clean quotes by month, the market behind them, and their summary."""

import io
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.market import day_hashes, storage
from skinns_cli.market.american.exercise import EarlyExercise
from skinns_cli.market.calendar import months_between
from skinns_cli.market.curves import Curves
from skinns_cli.market.daily import dated
from skinns_cli.market.quotes import Days, Floats, Quotes
from skinns_cli.market.rows import Rows, joined, take
from skinns_cli.market.splits import adjusted
from skinns_cli.market.storage import DAYS, MARKET
from skinns_cli.market.summary import DOUBTED, SUMMARY, PanelSummary

VIX_WEEKS = 3
_MONTHS_CACHED = 2

Day = np.datetime64 | str


class Panel:
    """Reads a folder that `ingest` wrote. `in_memory` and `from_files` make one without a folder.

    A pickle of the first kind holds its path, and of the second its content.
    """

    folder: Path | None
    summary: PanelSummary
    _months: dict[str, Rows]  # as quoted; all of them, unless there is a folder

    def __init__(self, folder: Path) -> None:
        self.folder, self._months = folder, {}
        try:
            self.summary = PanelSummary.model_validate_json((folder / SUMMARY).read_bytes())
        except (OSError, ValueError) as error:
            raise UserError(f"{folder} holds no whole panel. Run `skinns ingest`.") from error

    @staticmethod
    def in_memory(
        summary: PanelSummary, months: dict[str, Rows], curves: dict[str, Curves]
    ) -> "Panel":
        panel = Panel.__new__(Panel)
        panel.folder, panel.summary, panel._months, panel.curves = None, summary, months, curves
        return panel

    @staticmethod
    def from_files(files: Mapping[str, bytes]) -> "Panel":
        """From the content of a folder's files by name, as `excerpt` gives it."""
        summary = PanelSummary.model_validate_json(files[SUMMARY])
        months = {
            month: storage.read_month(pa.BufferReader(files[f"{month}.parquet"]), summary.side)
            for month in summary.month_quotes
        }
        return Panel.in_memory(summary, months, storage.read_curves(io.BytesIO(files[MARKET])))

    def __getstate__(self) -> dict[str, Any]:
        if self.folder is None:
            return vars(self)
        return {"folder": self.folder, "summary": self.summary, "_months": {}}

    def month(self, month: np.datetime64) -> Quotes:
        """The quotes of one calendar month, perhaps none, each at its own side's price."""
        if str(month) not in self.summary.month_quotes:
            return Quotes.empty()
        return _european(self.rows(str(month)))

    def between(self, first: Day, last: Day) -> Quotes:
        """As `month`, for the days from `first` to `last`."""
        days = _day(first), _day(last)
        parts = []
        for month in map(str, months_between(*days)):
            if month in self.summary.month_quotes:
                rows = self._months[month] = self.rows(month)
                parts.append(take(rows, dated(rows["date"], *days)))
                if self.folder and len(self._months) > _MONTHS_CACHED:
                    del self._months[next(iter(self._months))]
        return Quotes.join([*map(_european, parts)]) if parts else Quotes.empty()

    def rows(self, month: str) -> Rows:
        """A month that has quotes, as it is stored: with the prices as quoted."""
        if month in self._months or self.folder is None:
            return self._months[month]
        return storage.read_month(self.folder / f"{month}.parquet", self.summary.side)

    @property
    def dates(self) -> Days:
        """The days that have quotes."""
        return self.days["date"]

    @property
    def day_counts(self) -> np.ndarray:
        """The quotes on each of `dates`."""
        return self.days["quotes"]

    @cached_property
    def days(self) -> Rows:
        """A row for each day, with its `date`, its number of `quotes` and their hashes."""
        if self.folder and (self.folder / DAYS).exists():
            with np.load(self.folder / DAYS) as stored:
                return dict(stored)
        return joined([day_hashes.of(self.rows(month)) for month in self.summary.month_quotes])

    def lost(self, first: Day, last: Day) -> dict[str, int]:
        """The rows of those days that cleaning did not believe, by reason."""
        days = self._days_between(first, last)
        return {why: n for why in DOUBTED if why in days and (n := int(days[why].sum()))}

    def rows_read(self, first: Day, last: Day) -> int:
        """Of either side and any maturity. An earlier format gives those that it kept."""
        days = self._days_between(first, last)
        return int(days.get("read", days["quotes"]).sum())

    def _days_between(self, first: Day, last: Day) -> Rows:
        return take(self.days, dated(self.dates, _day(first), _day(last)))

    def hash_of(self, first: Day, last: Day, *, hedges: bool = False, spreads: bool = True) -> str:
        """Changes only if the quotes from `first` to `last` do.

        Next-day prices that fall after `last` count only with `hedges`. Without `spreads`, bids and
        asks count only through the mid, as they did in the panels that held none.
        """
        days, end = self._days_between(first, last), _day(last) + 1
        return day_hashes.combined(days, self.summary.fitted_side, None if hedges else end, spreads)

    def series_hash(self, name: str, through: Day) -> str:
        """Changes only if `series(name)` does on or before that day."""
        return self._series(name, through).hash()

    def mean_vix(self, first: np.datetime64, last: np.datetime64) -> tuple[float, float]:
        """The mean and the last VIX close from month `first` to month `last`.

        Both are NaN unless each month has closes in three weeks, or in as many as its quotes span.
        """
        dates, closes = self.series("vix")
        starts = np.arange(first, last + 2).astype("M8[D]")
        edges = np.searchsorted(dates, starts)
        span = np.array([self.summary.first_date, self.summary.last_date], "M8[D]")
        needed = (np.diff(starts.clip(*span)).astype(int) // 7).clip(1, VIX_WEEKS)
        weeks = [len(set(dates[start:end].astype(int) // 7)) for start, end in pairwise(edges)]
        if (weeks < needed).any():
            return np.nan, np.nan
        return closes[edges[0] : edges[-1]].mean(), closes[edges[-1] - 1]

    def series(self, name: str, through: Day | None = None) -> tuple[Days, Floats]:
        """The dates and values of `closes`, `vix`, or `features.NAME` for a user's column.

        The closes begin before the first quote if the data does, and are adjusted for the splits
        up to the last one given. VIX is empty if there is none.
        """
        curves = self._series(name, through)
        return curves.dates, curves.values

    def market(self, dates: ArrayLike, days_to_expiry: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """Spot, rate and dividend yield as known on each date; NaN where unknown."""
        on, days = np.asarray(dates, "M8[D]"), np.asarray(days_to_expiry, float)
        spot, rate, dividend_yield = (
            self.curves[name].at(on, days) for name in ("spot", "rates", "dividends")
        )
        return spot, rate, dividend_yield

    @cached_property
    def curves(self) -> dict[str, Curves]:
        """`spot`, `rates`, `dividends`, `vix`, `splits` and the user's features."""
        assert self.folder
        return storage.read_curves(self.folder / MARKET)

    @property
    def exercise(self) -> EarlyExercise | None:
        """What turns the models' European prices into the quoted ones, if those are American."""
        return EarlyExercise.of(self.curves) if self.summary.exercise == "american" else None

    def _series(self, name: str, through: Day | None = None) -> Curves:
        if (key := "spot" if name == "closes" else name) not in self.curves:
            column = name.removeprefix("features.")
            built_in = ["trend", "realised", "slow_trend", "slow_realised", "previous_vix"]
            own = [key.partition(".")[2] for key in self.curves if key.startswith("features.")]
            raise UserError(
                f"training.features has '{column}', which is neither built in nor a column of "
                f"numbers in the file data.features. {suggestion(column, [*built_in, *own])}"
            )
        curves = self.curves[key]
        if through is not None:
            end = np.searchsorted(curves.dates, _day(through), side="right")
            curves = curves.where(slice(end))
        is_split = name == "closes" and "splits" in self.curves
        return adjusted(curves, self.curves["splits"]) if is_split else curves


def _day(day: Day) -> np.datetime64:
    return np.datetime64(day).astype("M8[D]")


def _european(rows: Rows) -> Quotes:
    quotes = Quotes(
        **{name: rows[name] for name in storage.COLUMNS if name in rows}, is_put=rows["put"]
    )
    return quotes.shifted(-quotes.premium, -quotes.next_premium) if "premium" in rows else quotes
