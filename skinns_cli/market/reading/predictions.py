"""A user's file of predictions, and finding in it the row of each quote."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.market.contracts import equal_keys, listing_keys
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.daily import dated, places
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.reading.choice import listed
from skinns_cli.market.reading.contract_rows import contracts_in, named_batches, require
from skinns_cli.market.reading.layouts import open_contracts
from skinns_cli.market.reading.vocabulary import SIDE_SPELLINGS, Column
from skinns_cli.market.rows import Rows, joined, take
from skinns_cli.market.settings import DataSettings, DateOrder

_VALUES = ("price", "delta")
_COLUMNS = {
    **{name: Column("number", required=False) for name in ("window", "horizon", *_VALUES)},
    "model": Column("name", required=False),
}
_KEPT = ("date", "expiry", "strike", "maturity", "put", "window", "horizon", *_VALUES)
_SAME_MATURITY = 0.13 / DAYS_A_YEAR  # under half the gap from a morning to that day's close


@dataclass(frozen=True)
class PredictionTable:
    """Rows in order of date, with those of `price` and `delta` that the file fills in."""

    label: str
    rows: Rows

    def look_up(self, quotes: Quotes, window: int, horizon: int) -> Rows:
        """The `price` and `delta` of each quote of one test period, in the quotes' order."""
        name, number = ("horizon", horizon) if "horizon" in self.rows else ("window", window)
        given = take(self.rows, dated(self.rows["date"], quotes.date[0], quotes.date[-1]))
        given = take(given, given[name] == number)
        wanted = {**vars(quotes), "put": quotes.is_put}
        first = self._first_twins(wanted, quotes)
        asking, answer = self._pairs(wanted, given)
        counts = np.bincount(asking, minlength=len(quotes))
        where = f"window {window}, horizon {horizon}"
        if (repeated := counts > np.bincount(first)[first]).any():
            raise UserError(
                f"{self.label} has {counts[repeated.argmax()]} predictions of "
                f"{_described(quotes, repeated.argmax())} in {where}. Keep one."
            )
        # A vendor's file may hold twins that no column tells apart. They pair up in order.
        copy, order = np.empty_like(first), np.argsort(first, kind="stable")
        copy[order] = places(first[order])
        is_own = places(asking) == copy[asking]
        found = {name: np.full(len(quotes), np.nan) for name in _VALUES if name in given}
        for column, values in found.items():
            values[asking[is_own]] = given[column][answer[is_own]]
            if (missing := np.isnan(values)).any():
                raise UserError(
                    f"{self.label} has no {column} for {missing.sum():,} of the {len(quotes):,} "
                    f"quotes of {where}. The first is {_described(quotes, missing.argmax())}. "
                    "Predict every quote in the panel's test months, or choose fewer `windows`."
                )
        return found

    def _pairs(self, wanted: Rows, given: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each that are one contract, as far as the file's columns tell."""
        asking, answer = equal_keys(listing_keys(wanted), listing_keys(given))
        is_same = np.ones(len(asking), bool)
        for name in {"maturity", "put"} & self.rows.keys():
            is_same &= ~_differ(wanted[name][asking], given[name][answer])
        return asking[is_same], answer[is_same]

    def _first_twins(self, wanted: Rows, quotes: Quotes) -> np.ndarray:
        """For each quote, the first one that the file's columns cannot tell from it."""
        one, other = self._pairs(wanted, wanted)
        for name, column in (("maturity", "maturity"), ("put", "side")):
            if (differs := _differ(wanted[name][one], wanted[name][other])).any():
                raise UserError(
                    f"{self.label} cannot tell {_described(quotes, one[differs.argmax()])} from "
                    f"another contract that differs only in {column}. "
                    f"Add the panel's column '{column}'."
                )
        return other[places(one) == 0]


def read_predictions(
    path: Path, model: str | None, date_order: DateOrder | None
) -> PredictionTable:
    """The rows of `model`, which may be left out if the file holds only one model."""
    parts, models, underlyings = [], set[str](), set[str]()
    for origin in open_contracts(path, DataSettings(date_order=date_order), _COLUMNS):
        for names in (("date",), ("expiry",), ("strike",), ("horizon", "window"), _VALUES):
            if origin.used.isdisjoint(names):
                what = " or ".join(map(repr, names))
                raise origin.table.lacking(what, "Add it, or give that name to its column.")
        for batch in named_batches(origin):
            if "model" in batch:
                models |= batch["model"].present()
                chosen = model or min(models, default="")
                batch = take(batch, batch["model"].map(chosen.__eq__, bool))
            underlyings |= batch["underlying"].present() if "underlying" in batch else set()
            for rows in contracts_in(origin, batch):
                if "side" in rows:
                    require(origin, rows, rows["put"] >= 0, "side", f"Write {SIDE_SPELLINGS}.")
                parts.append({name: rows[name] for name in _KEPT if name in rows})
    if model is None and len(models) > 1:
        raise UserError(
            f"{path} holds predictions of several models: {listed(models)}. "
            "Under `external`, choose one with {source: FILE, model: NAME}."
        )
    if model is not None and model not in models:
        hint = suggestion(model, models) if models else "It has no column 'model'."
        raise UserError(f"{path} holds no predictions of '{model}'. {hint}")
    if len(underlyings) > 1:
        raise UserError(f"{path} holds predictions for {listed(underlyings)}. Keep one underlying.")
    if len({frozenset(part) for part in parts}) > 1:
        raise UserError(f"{path} holds tables with different columns. Give them all the same.")
    rows = joined(parts)
    rows = take(rows, np.argsort(rows["date"], kind="stable"))
    rows = {
        name: own for name, own in rows.items() if name not in _VALUES or not np.isnan(own).all()
    }
    if rows.keys().isdisjoint(_VALUES):
        raise UserError(f"{path} has no value under 'price' or 'delta'. Fill in one of them.")
    return PredictionTable(str(path), rows)


def _differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(one - other.astype(float)) > _SAME_MATURITY


def _described(quotes: Quotes, row: int | np.integer) -> str:
    return (
        f"the {'put' if quotes.is_put[row] else 'call'} of {quotes.date[row]} with expiry "
        f"{quotes.expiry[row]}, strike {quotes.strike[row]:.10g} and maturity "
        f"{quotes.maturity[row]:.6f}"
    )
