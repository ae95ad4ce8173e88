"""A user's file of predictions, and finding in it the row of each quote."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.reading.tables import Batch, Table, open_tables
from skinns_cli.market.rows import take
from skinns_cli.market.settings import DateOrder
from skinns_cli.market.vocabulary import SIDE_SPELLINGS, Column, optional, required, side_of

_VALUES = ("price", "delta")
_COLUMNS = {
    **required("date", "expiry", "strike"),
    **optional("maturity", "side"),
    **{name: Column("number", required=False) for name in ("window", "horizon", *_VALUES)},
    "model": Column("name", required=False),
}
_STRIKE_DECIMALS = 4


@dataclass(frozen=True)
class PredictionTable:
    """Rows in order of date, with those of `price` and `delta` that the file fills in."""

    label: str
    rows: pd.DataFrame

    def look_up(self, quotes: pd.DataFrame, window: int, horizon: int) -> pd.DataFrame:
        """The `price` and `delta` of each quote of one test month, in the quotes' order.

        `quotes` has `date`, `expiry`, `strike`, `maturity` and `side`, and is sorted by date.
        """
        name, number = ("horizon", horizon) if "horizon" in self.rows else ("window", window)
        dates = self.rows["date"]
        first, last = quotes["date"].iloc[[0, -1]]
        given = self.rows.iloc[dates.searchsorted(first) : dates.searchsorted(last, "right")]
        given, wanted = given[given[name] == number], _with_keys(quotes)
        keys = [key for key in wanted if key in given]
        where = f"window {window}, horizon {horizon}"
        for lacking in wanted.columns.difference(keys):
            twins = wanted.drop_duplicates([*keys, lacking]).duplicated(keys, keep=False)
            if twins.any():
                column = {"days": "maturity", "is_put": "side"}[lacking]
                raise UserError(
                    f"{self.label} cannot tell {_described(quotes, twins.idxmax())} from another "
                    f"contract that differs only in {column}. Add the panel's column '{column}'."
                )
        # A vendor's file may hold twins that no column tells apart. They pair up in order.
        wanted, given = (t.assign(copy=t.groupby(keys).cumcount()) for t in (wanted, given))
        copies = wanted[keys].merge(given.groupby(keys, as_index=False).size(), how="left")["size"]
        if (repeated := copies > wanted.groupby(keys)["copy"].transform("size")).any():
            raise UserError(
                f"{self.label} has {copies[repeated.idxmax()]:.0f} predictions of "
                f"{_described(quotes, repeated.idxmax())} in {where}. Keep one."
            )
        found = wanted.merge(given, how="left", on=[*keys, "copy"]).filter(_VALUES)
        for column, missing in found.isna().items():
            if missing.any():
                raise UserError(
                    f"{self.label} has no {column} for {missing.sum():,} of the {len(found):,} "
                    f"quotes of {where}. The first is {_described(quotes, missing.idxmax())}. "
                    "Predict every quote in the panel's test months, or choose fewer `windows`."
                )
        return found


def read_predictions(
    path: Path, model: str | None, date_order: DateOrder | None
) -> PredictionTable:
    """The rows of `model`, which may be left out if the file holds only one model."""
    parts, models = [], set()
    for table in open_tables(path, _COLUMNS, date_order):
        for pair in (("horizon", "window"), _VALUES):
            if not any(name in table for name in pair):
                raise table.lacking("'{}' or '{}'".format(*pair), "Add one of them.")
        for batch in table.batches(table.headers):
            if "model" in batch:
                names = batch.pop("model").map(str, object)
                models |= set(names)
                batch = take(batch, names == (model or min(models)))
            parts.append(_with_keys(_frame(table, batch)))
    if model is None and len(models) > 1:
        raise UserError(
            f"{path} holds predictions of several models: {', '.join(sorted(models))[:300]}. "
            "Under `external`, choose one with {source: FILE, model: NAME}."
        )
    if model is not None and model not in models:
        hint = suggestion(model, models) if models else "It has no column 'model'."
        raise UserError(f"{path} holds no predictions of '{model}'. {hint}")
    rows = pd.concat(parts).sort_values("date", kind="stable", ignore_index=True)
    rows = rows.drop(columns=[name for name in rows.filter(_VALUES) if rows[name].isna().all()])
    if not rows.columns.isin(_VALUES).any():
        raise UserError(f"{path} has no value under 'price' or 'delta'. Fill in one of them.")
    return PredictionTable(str(path), rows)


def _frame(table: Table, batch: Batch) -> pd.DataFrame:
    if "side" in batch:
        sides = batch["side"]
        if not (known := sides.map(side_of, bool)).all():
            text = sides.map(str, object)[known.argmin()]
            raise table.refusal("side", f"'{text[:80]}' is no side. Write {SIDE_SPELLINGS}.")
        batch["side"] = sides.map(side_of, object)
    return pd.DataFrame(batch)


def _with_keys(rows: pd.DataFrame) -> pd.DataFrame:
    """The columns that name a contract, in forms that survive rounding by another program."""
    rows = rows.assign(strike=rows["strike"].round(_STRIKE_DECIMALS))
    if "maturity" in rows:
        rows["days"] = np.rint(rows.pop("maturity") * DAYS_A_YEAR)
    if "side" in rows:
        rows["is_put"] = rows.pop("side") == "put"
    return rows


def _described(quotes: pd.DataFrame, row: int) -> str:
    quote = quotes.loc[row]
    return (
        f"the {quote['side']} of {quote['date']:%Y-%m-%d} with expiry {quote['expiry']:%Y-%m-%d}, "
        f"strike {quote['strike']:.10g} and maturity {quote['maturity']:.6f}"
    )
