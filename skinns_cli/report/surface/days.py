"""The files of `skinns surface`, reduced to one row for each underlying and day."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow.dataset as ds

from skinns_cli.evaluation.spreadsheet import from_spreadsheet_text

KEY = ["underlying", "date"]
SHORT, LONG = 30, 365  # days
MEASURES = {
    "level": f"Level: {SHORT} days at the money, %",
    "skew": f"Skew: 25-delta put less call at {SHORT} days, points",
    "slope": f"Term structure: {LONG} days less {SHORT}, points",
    "inside": "Prices inside the spread, %",
    "error": "Error in volatility, points",
}
_WORST = 6

# One day's quotes: maturity, strike, forward, and the volatilities bid, ask and fitted.
Quoted = Callable[[str, pd.Timestamp], pd.DataFrame]


@dataclass(frozen=True)
class Days:
    folder: Path

    @cached_property
    def quality(self) -> pd.DataFrame:
        return self._csv("quality")

    @property
    def left_out(self) -> pd.DataFrame:
        return self.quality[self.quality["rmse_volatility"].isna()]

    @cached_property
    def fitted(self) -> pd.DataFrame:
        """Each surface's `MEASURES`, its `index` in VIX's manner, and its columns of quality."""
        days = self.quality.dropna(subset="rmse_volatility").set_index(KEY).sort_index()
        days = days.assign(inside=100 * days["inside"], error=100 * days["rmse_volatility"])
        if days.empty:
            return days.reset_index()
        chosen = ds.field("days").isin([SHORT, LONG]) & ds.field("delta").isin([-25, 25, 50])
        points = self._grid(chosen & ~ds.field("extrapolated"), "days", "delta", "impl_volatility")
        points = points.set_index(KEY)

        def at(term: int, delta: int) -> pd.Series:
            is_there = (points["days"] == term) & (points["delta"] == delta)
            return 100 * points.loc[is_there, "impl_volatility"].reindex(days.index)

        moments = self._csv("moments", [*KEY, "days", "vix"]).set_index(KEY)
        return days.assign(
            level=at(SHORT, 50),
            skew=at(SHORT, -25) - at(SHORT, 25),
            slope=at(LONG, 50) - at(SHORT, 50),
            index=moments.loc[moments["days"] == SHORT, "vix"],
        ).reset_index()

    @cached_property
    def underlyings(self) -> list[str]:
        """Those with a surface, the most quoted first."""
        quotes = self.fitted.groupby("underlying")["quotes"].sum()
        return list(quotes.sort_values(ascending=False, kind="stable").index)

    @property
    def measures(self) -> list[str]:
        """Those that some surface has."""
        return [name for name in MEASURES if self.fitted[name].notna().any()]

    @property
    def worst(self) -> pd.DataFrame:
        """By the share inside the spread, and then by error."""
        return self.fitted.sort_values(["inside", "error"], ascending=[True, False]).head(_WORST)

    def surface(self, underlying: str, date: pd.Timestamp) -> pd.DataFrame:
        """One day's grid."""
        day = ds.scalar(date.date()).cast(self._dataset.schema.field("date").type)
        rows = (ds.field("underlying") == underlying) & (ds.field("date") == day)
        return self._grid(rows, *(name for name in self._dataset.schema.names if name not in KEY))

    @cached_property
    def _dataset(self) -> ds.Dataset:
        return ds.dataset(self.folder / "surfaces.parquet")

    def _grid(self, rows: ds.Expression, *columns: str) -> pd.DataFrame:
        """Filtered while it is read, as the whole file can outgrow memory."""
        table = self._dataset.to_table([*KEY, *columns], rows, batch_readahead=1, use_threads=False)
        grid = table.to_pandas(date_as_object=False)
        return grid.astype({"underlying": str, "date": "datetime64[s]"})

    def _csv(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        texts = {"underlying": from_spreadsheet_text, "status": from_spreadsheet_text}
        frame = pd.read_csv(
            self.folder / f"{name}.csv",
            usecols=columns,
            converters=texts,
            keep_default_na=False,
            na_values=dict.fromkeys(
                ("quotes", "inside", "rmse_volatility", "arbitrage", "vix"), ""
            ),
        )
        return frame.astype({"underlying": str, "date": "datetime64[s]"})
