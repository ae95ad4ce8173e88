"""The stored panel: one Parquet file a month, the market behind it, and its summary."""

import hashlib
import json
from collections import defaultdict
from dataclasses import fields
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import ArrayLike
from pydantic import BaseModel, ValidationError

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.market.cleaning.set_aside import SET_ASIDE
from skinns_cli.market.curves import Curves
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.quotes import Days, Floats, Quotes
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import STUDIED, Forward, Side, Sides

SUMMARY = "_summary.json"
MARKET = "_market.npz"
COLUMNS = [field.name for field in fields(Quotes)]
SIDE_NAMES = {"call": "call", "put": "put", "both": "call and put", "otm": "out-of-the-money"}
LINES_SHOWN = 10
VIX_WEEKS = 3


class PanelSummary(BaseModel):
    """What went into a panel and what was left out. Dates are ISO text."""

    hash: str
    simulated: bool
    side: Sides
    first_date: str
    last_date: str
    quotes: int
    month_quotes: dict[str, int]
    has_vix: bool = False
    vix_hash: str | None = None
    sources: dict[str, str] = {}
    filter_counts: list[dict[str, Any]] = []
    gaps: list[str] = []
    next_day_share: float
    units: list[str] = []
    underlying: str = ""  # as the files name it, if they do
    forward: Forward = "carry"
    holding_days: int = 1  # the trading days for which a hedge is usually held
    closes_hash: str | None = None
    feature_hashes: dict[str, str] = {}  # by column of `data.features`
    set_aside: list[dict[str, str]] = []  # the first few, each with its date, reason and what
    set_aside_count: int = 0

    @property
    def has_both_sides(self) -> bool:
        return len(STUDIED[self.side]) == 2

    @property
    def fitted_side(self) -> Side:
        """The side that models are given. A panel of both is turned into calls for them."""
        return "put" if self.side == "put" else "call"

    def missing_months(self) -> list[str]:
        """The months without a quote between the first and the last, such as '2005-04'."""
        months = np.arange(np.datetime64(self.first_date, "M"), np.datetime64(self.last_date, "M"))
        return [month for month in map(str, months) if month not in self.month_quotes]

    def series_hash(self, name: str) -> str | None:
        """The hash of what `Panel.series` gives under this name."""
        hashes = {"vix": self.vix_hash, "closes": self.closes_hash}
        if name in hashes:
            return hashes[name]
        column = name.removeprefix("features.")
        if column not in self.feature_hashes:
            built_in = ["trend", "realised", "slow_trend", "slow_realised", "previous_vix"]
            hint = suggestion(column, [*built_in, *self.feature_hashes])
            raise UserError(
                f"training.features has '{column}', which is neither built in nor a column of "
                f"numbers in the file data.features. {hint}"
            )
        return self.feature_hashes[column]

    def describe(self) -> str:
        origin = "SIMULATED " if self.simulated else ""
        gaps = self.gaps[:LINES_SHOWN] or ["none"]
        if len(self.gaps) > LINES_SHOWN:
            gaps.append(f"and {len(self.gaps) - LINES_SHOWN} more, listed in {SUMMARY}")
        return "\n".join(
            [
                f"Panel {self.hash}: {self.quotes:,} {origin}{SIDE_NAMES[self.side]} quotes, "
                f"{self.first_date} to {self.last_date}.",
                f"{self.next_day_share:.1%} have a next-day price.",
                "\nRows read, dropped by reason, and kept:",
                *self._count_lines(),
                "\nSet aside:",
                *(f"  {line}" for line in self._set_aside_lines()),
                "\nGaps in the calendar:",
                *(f"  {gap}" for gap in gaps),
                "\nUnderstood:",
                *(f"  {sentence}" for sentence in self.units),
            ]
        )

    def _set_aside_lines(self) -> list[str]:
        lines = ["{date}, {reason}: {what}".format(**one) for one in self.set_aside[:LINES_SHOWN]]
        if (more := self.set_aside_count - len(lines)) > 0:
            lines.append(f"and {more:,} more, listed in {SET_ASIDE}")
        return lines or ["nothing"]

    def _count_lines(self) -> list[str]:
        totals: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for count in self.filter_counts:
            for year in (str(count["year"]), "all"):
                totals[count["reason"]][year] += count["rows"]
        years = sorted(totals["read"])
        reasons = sorted(totals, key=lambda reason: (reason != "read", reason == "kept"))
        columns = [["year", *years]]
        columns += [[name, *(f"{totals[name][year]:,}" for year in years)] for name in reasons]
        padded = [[cell.rjust(max(map(len, column)) + 2) for cell in column] for column in columns]
        return ["".join(line) for line in zip(*padded, strict=True)]


class Panel:
    """Reads a folder that `ingest` wrote."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.summary = PanelSummary.model_validate(json.loads((folder / SUMMARY).read_bytes()))
        except (OSError, ValueError, ValidationError) as error:
            raise UserError(f"{folder} holds no whole panel. Run `skinns ingest`.") from error

    def month(self, month: np.datetime64) -> Quotes:
        """The quotes of one calendar month, perhaps none, each at its own side's price."""
        if str(month) not in self.summary.month_quotes:
            return Quotes(np.empty(0, "M8[D]"), np.empty(0, "M8[D]"), *np.empty((9, 0)))
        with pq.ParquetFile(self.folder / f"{month}.parquet") as file:
            table = file.read(COLUMNS, use_threads=False)
        # Copied, since Arrow's buffers are read-only and torch warns of that.
        return Quotes(*(np.array(column.to_numpy()) for column in table.columns))

    def is_put(self, month: np.datetime64) -> np.ndarray:
        """[rows]: the side of each of the month's quotes."""
        count = self.summary.month_quotes.get(str(month), 0)
        if not self.summary.has_both_sides or not count:
            return np.full(count, self.summary.side == "put")
        with pq.ParquetFile(self.folder / f"{month}.parquet") as file:
            return pc.equal(file.read(["side"], use_threads=False)["side"], "put").to_numpy()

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

    def series(self, name: str) -> tuple[Days, Floats]:
        """The dates and values of `closes`, `vix`, or `features.NAME` for a user's column.

        The closes begin before the first quote if the data does. VIX is empty if there is none.
        """
        curves = self._curves["spot" if name == "closes" else name]
        return curves.dates, curves.values

    def market(self, dates: ArrayLike, days_to_expiry: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """Spot, rate and dividend yield as known on each date; NaN where unknown."""
        on, days = np.asarray(dates, "M8[D]"), np.asarray(days_to_expiry, float)
        spot, rate, dividend_yield = (
            self._curves[name].at(on, days) for name in ("spot", "rates", "dividends")
        )
        return spot, rate, dividend_yield

    @cached_property
    def _curves(self) -> dict[str, Curves]:
        with np.load(self.folder / MARKET) as stored:
            return {
                name: Curves(
                    stored[f"{name}.dates"],
                    stored[f"{name}.days"],
                    stored[f"{name}.values"],
                    int(stored[f"{name}.max_age"]),
                )
                for name in {key.rpartition(".")[0] for key in stored}
            }


class MonthWriter:
    """Stores months in order, and keeps what the summary says of them."""

    def __init__(self, folder: Path, side: Sides) -> None:
        self.folder, self.side = folder, side
        self.digest = hashlib.sha256(side.encode())
        self.month_quotes: dict[str, int] = {}
        self.dates: list[np.datetime64] = []  # each month's first and last
        self.side_quotes = {"call": 0, "put": 0}
        self.hedged = 0

    def write(self, rows: Rows) -> None:
        """`rows` are in order, and have the columns of `Quotes`, `put` and perhaps `am`."""
        for month in np.unique(DayIndex.of(rows["date"]).dates.astype("M8[M]")):
            start, end = np.searchsorted(rows["date"], np.array([month, month + 1], "M8[D]"))
            self._write_month(month, take(rows, slice(start, end)))

    def summary(self, **about: Any) -> PanelSummary:
        """The summary of what was written, with the further fields in `about`."""
        quotes = sum(self.month_quotes.values())
        return PanelSummary(
            hash=self.digest.hexdigest()[:16],
            side=self.side,
            first_date=str(self.dates[0]),
            last_date=str(self.dates[-1]),
            quotes=quotes,
            month_quotes=self.month_quotes,
            next_day_share=self.hedged / quotes,
            **about,
        )

    def _write_month(self, month: np.datetime64, columns: Rows) -> None:
        dates, is_put = columns["date"], columns["put"].astype(bool)
        is_am = columns.get("am", np.zeros(len(dates))).astype(bool)
        for name in COLUMNS:
            self.digest.update(columns[name].view(np.uint8).data)
        if len(STUDIED[self.side]) == 2:
            self.digest.update(is_put.data)
        flags = {"am_settlement": is_am, "side": side_column(is_put)}
        pq.write_table(
            pa.table({name: columns[name] for name in COLUMNS} | flags),
            self.folder / f"{month}.parquet",
            compression="lz4",
            use_dictionary=["side"],
            write_statistics=["date"],
        )
        self.month_quotes[str(month)] = len(dates)
        self.side_quotes["put"] += (puts := int(np.count_nonzero(is_put)))
        self.side_quotes["call"] += len(dates) - puts
        self.dates += [dates[0], dates[-1]]
        self.hedged += int(np.count_nonzero(~np.isnan(columns["next_mid"])))


def side_column(is_put: np.ndarray) -> pa.Array:
    """`call` or `put` for each row, at a byte a row."""
    return pa.DictionaryArray.from_arrays(is_put.astype(np.int8), ["call", "put"])


def write_market(folder: Path, **curves: Curves) -> None:
    arrays = {
        f"{name}.{key}": value for name in curves for key, value in vars(curves[name]).items()
    }
    np.savez(folder / MARKET, **arrays)
