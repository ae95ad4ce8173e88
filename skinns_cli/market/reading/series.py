"""The small tables: index closes, rate curves, dividend yields and VIX."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.cleaning.spikes import VIX_RANGE
from skinns_cli.market.curves import DAYS_A_YEAR, Curves
from skinns_cli.market.reading.choice import NAMING, own_rows, unmatched
from skinns_cli.market.reading.snapshots import refuse_snapshots
from skinns_cli.market.reading.tables import Table, open_tables
from skinns_cli.market.reading.vocabulary import COLUMNS, Column, optional
from skinns_cli.market.settings import HIGHEST_RATE, DataSettings, Unit
from skinns_cli.market.underlying import Underlying

RATE_AGE, YIELD_AGE = 10, 100  # calendar days for which the latest row stays in use
_HIGHEST_STATED_RATE = 1.5  # where the unit is stated
LOWEST_PERCENT = 0.25  # a file that never reaches it may well hold decimals


def _small(*aliases: str, required: bool = True) -> Column:
    return Column("number", aliases, required, own_name=False, small=True)


_CLOSE = COLUMNS["close"].aliases
_DATED = {"date": COLUMNS["date"].also("*date")}
_SPOT = Column("number", (*_CLOSE, "spot", "sp500", "spx", "spindx", "price"), own_name=False)
_VIX = _small("vix", "vixcls", "vix close", "CBOE S&P500 Volatility Index - Close", *_CLOSE)
_VIX_INDEX = Underlying("VIX", frozenset({"VIX", "117801"}))  # its id in OptionMetrics
_RATE = _small(*COLUMNS["rate"].aliases, "*interest rate*", "*zero*rate*", required=False)
_YIELD = _small(
    "rate",
    *COLUMNS["dividend_yield"].aliases,
    "*dividend yield*",
    "*dividend rate*",
    "yield",
    "*rate",
)
# The Treasury's and FRED's names for par yields, by days to maturity.
_TENORS = {
    round(DAYS_A_YEAR * months / 12): (f"{months} Mo", f"{months} Month", f"DGS{months}MO")
    for months in (1, 2, 3, 4, 6)
} | {DAYS_A_YEAR * years: (f"{years} Yr", f"DGS{years}") for years in (1, 2, 3, 5)}


@dataclass
class SeriesReader:
    """Reads each table into `Curves`, and notes what it understood."""

    settings: DataSettings
    units: list[str]
    doubtful_rates: list[tuple[UserError, np.datetime64, np.datetime64]] = field(
        default_factory=list
    )  # the refusal, and the dates on which prices could clear it

    def spot(self, files: list[Path], underlying: Underlying) -> Curves:
        frames = []
        for table, frame in self._frames(files, {"value": _SPOT}, underlying):
            if underlying.is_assumed and "secid" not in table and "ticker" not in table:
                raise unmatched(underlying.name, "neither the quotes nor the closes have a")
            # A negative close marks a bid-ask average.
            frames.append(frame.assign(value=frame["value"].abs().replace(0, np.nan)))
            self.units.append(f"Spot: column '{table.headers['value']}', in points.")
        return _curves(frames, 0)

    def vix(self, files: list[Path]) -> Curves:
        frames = []
        for table, frame in self._frames(files, {"value": _VIX}, _VIX_INDEX):
            if not VIX_RANGE[0] < (typical := frame["value"].median()) < VIX_RANGE[1]:
                problem = f"{typical:g} is not a VIX level. Give it in points, such as 18.5."
                raise table.refusal("value", problem)
            frames.append(frame)
            self.units.append(f"VIX: column '{table.headers['value']}', in points.")
        return _curves(frames, 0)

    def features(self, files: list[Path]) -> dict[str, Curves]:
        """Each column of numbers, under its header in lower case. Blank cells are left out."""
        frames: dict[str, list[pd.DataFrame]] = defaultdict(list)
        for path in files:
            for table in open_tables(path, {"date": _DATED["date"]}, self.settings.date_order):
                for header, position in table.unread_numbers():
                    if (name := f"features.{header.lower()}") in table:
                        raise table.refusal(name, "two columns have this name. Rename one.")
                    table.add(name, "number", position)
                frame = _dated(table).replace([-np.inf, np.inf], np.nan)
                for name in frame.columns.drop(["date", "file"]):
                    frames[name.removeprefix("features.")] += [frame.assign(value=frame[name])]
        if files and not frames:
            raise UserError(f"data.features: {files[0]} has no column of numbers. Add one.")
        if frames:
            self.units.append(f"Features: {', '.join(frames)}, each known on its own date.")
        return {name: _curves(parts, 0) for name, parts in frames.items()}

    def rates(self, files: list[Path]) -> Curves:
        columns = {
            "value": _RATE,
            "days": Column("number", ("days", "*days to*"), required=False),
        } | {f"{days} days": _small(*names, required=False) for days, names in _TENORS.items()}
        frames = []
        for table, frame in self._frames(files, columns, None):
            tenors = {f"{days} days": days for days in _TENORS if f"{days} days" in table}
            if "value" in table:
                name, kind = "value", "continuously compounded zero rates"
            elif tenors:
                name, kind = next(iter(tenors)), "par yields, made continuous"
                frame = frame.melt(["date", "file"], list(tenors), "days")
                frame["days"] = frame["days"].map(tenors)
            else:
                remedy = (
                    "Give OptionMetrics' zerocd, the Treasury's par yields or FRED's DGS series."
                )
                raise table.lacking("rate", remedy)
            unit = "percent" if table.says_percent(name) else self.settings.rate_unit
            if doubt := _doubt(table, name, frame["value"], unit, "rate_unit"):
                dates = frame["date"].to_numpy("M8[D]")
                self.doubtful_rates.append((doubt, dates.min(), dates.max()))
            rates = _decimals(table, name, frame["value"], unit, "rate_unit")
            frames.append(frame.assign(value=rates if name == "value" else 2 * np.log1p(rates / 2)))
            self.units.append(f"Rates: {kind}, read as {unit or 'percent'}.")
        return _curves(frames, RATE_AGE)

    def dividends(self, files: list[Path], underlying: Underlying) -> Curves:
        columns = {"value": _YIELD, **optional("expiry")}
        frames = []
        for table, frame in self._frames(files, columns, underlying):
            unit = "percent" if table.says_percent("value") else self.settings.dividend_unit
            if doubt := _doubt(table, "value", frame["value"], unit, "dividend_unit"):
                raise doubt
            frame["value"] = _decimals(table, "value", frame["value"], unit, "dividend_unit")
            if "expiry" in table:
                frame["days"] = (frame["expiry"] - frame["date"]).dt.days.fillna(0)
            frames.append(frame)
            self.units.append(
                f"Dividend yield: column '{table.headers['value']}', read as {unit or 'percent'}."
            )
        return _curves(frames, YIELD_AGE)

    def _frames(
        self, files: list[Path], columns: Mapping[str, Column], underlying: Underlying | None
    ) -> Iterator[tuple[Table, pd.DataFrame]]:
        columns = {**_DATED, **(NAMING if underlying else {}), **columns}
        for path in files:
            for table in open_tables(path, columns, self.settings.date_order):
                frame = _dated(table)
                if underlying:
                    frame = own_rows(table, frame, underlying)
                keys = frame.columns.intersection(["date", "days", "expiry"])
                distinct = frame.drop_duplicates() if frame.duplicated(keys).any() else frame[:0]
                if len(again := distinct["date"][distinct.duplicated(keys)]):
                    refuse_snapshots([table], np.datetime64(again.iloc[0], "D"))
                yield table, frame


def _dated(table: Table) -> pd.DataFrame:
    """The table's rows, each with its file's name. Every row must have a date."""
    frame = table.frame().assign(file=table.label)
    if frame["date"].isna().any():
        raise table.refusal("date", "a row has no date. Fill it in or remove the row.")
    return frame


def _doubt(
    table: Table, name: str, given: pd.Series, unit: Unit | None, key: str
) -> UserError | None:
    highest = given.abs().max()
    if unit or not 0 < highest < LOWEST_PERCENT:
        return None
    return table.refusal(
        name,
        f"no value exceeds {highest:g}, so these look like decimals, not percent. "
        f"Set data.{key} to decimal, or to percent if {highest:g}% is meant.",
    )


def _decimals(table: Table, name: str, given: pd.Series, unit: Unit | None, key: str) -> pd.Series:
    rates = (given if unit == "decimal" else given / 100).round(11)
    if rates.abs().median() >= (_HIGHEST_STATED_RATE if unit else HIGHEST_RATE):
        remedy = "Give percent, such as 5.25."
        if not unit and rates.abs().median() < _HIGHEST_STATED_RATE:
            remedy = f"If that is right, set data.{key} to percent."
        elif unit == "decimal":
            remedy = f"Give decimals, such as 0.0525, or set data.{key} to percent."
        problem = f"{given.median():g} would be {rates.median():.0%} a year."
        raise table.refusal(name, f"{problem} {remedy}")
    return rates


def _curves(frames: list[pd.DataFrame], max_age: int) -> Curves:
    if not frames:
        return Curves.empty(max_age)
    rows = pd.concat([frame if "days" in frame else frame.assign(days=0) for frame in frames])
    rows = rows.dropna(subset=["days", "value"]).drop_duplicates(["date", "days", "value"])
    rows = rows.sort_values(["date", "days"])
    clashes = rows[rows.duplicated(["date", "days"], keep=False)].head(2)
    if len(clashes):
        raise UserError(
            f"{' and '.join(clashes['file'].unique())}: {clashes['date'].iloc[0]:%Y-%m-%d} has "
            f"conflicting values, {' and '.join(map(str, clashes['value']))}. Remove the wrong row."
        )
    dates, days = rows["date"].to_numpy("M8[D]"), rows["days"].to_numpy(float)
    return Curves(dates, days, rows["value"].to_numpy(float), max_age)
