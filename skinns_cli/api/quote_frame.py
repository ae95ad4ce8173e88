"""A user's table of quotes as a panel, so that the study's own code can fit it."""

from pathlib import Path

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market import contracts
from skinns_cli.market.cleaning.screening import is_outlier
from skinns_cli.market.curves import DAYS_A_YEAR, Curves
from skinns_cli.market.reading.series import RATE_AGE
from skinns_cli.market.settings import DataSettings, Side, Sides
from skinns_cli.market.storage import COLUMNS
from skinns_cli.market.writing import PanelWriter
from skinns_cli.valuation.contract_list import read_contracts

_DAY = np.timedelta64(1, "D")
_ROWS_NAMED = 5
_SPOT_SPREAD = 0.05  # of a day's median spot; a row beyond it is of another underlying, or mistyped


def write_panel(
    quotes: pd.DataFrame | Path, data: DataSettings, folder: Path
) -> tuple[list[str], list[str]]:
    """Write the panel to `folder`. Return notes on how it was read, and on what was left out."""
    unnamed: Side = "put" if data.side == "put" else "call"
    table = read_contracts(quotes, unnamed, None, data.date_order, needs_mid=True)
    notes, label = table.attrs["notes"], table.attrs["label"]
    if (undated := table["date"].isna()).any():
        raise UserError(f"{label}, contract {undated.argmax() + 1}: date is missing. Add it.")
    if table["mid"].isna().all():
        raise UserError(f"{label} has no prices. Add a column 'mid', or 'bid' and 'ask'.")
    table = _of_side(table, data.side)
    days = np.rint(table["maturity"] * DAYS_A_YEAR).clip(lower=1).astype(int)
    table = table.assign(days=days, expiry=table["expiry"].fillna(table["date"] + days * _DAY))
    usual_spot = table.groupby("date")["spot"].transform("median")
    rules = {
        "no price above zero": lambda rows: ~(rows["mid"] > 0),
        "a spot far from that day's others": lambda rows: (
            (rows["spot"] / usual_spot[rows.index] - 1).abs() > _SPOT_SPREAD
        ),
        "a price beyond its bounds or out of line with its neighbours": _outliers,
    }
    left_out = []
    for reason, applies in rules.items():
        if len(dropped := table.index[applies(table)]):
            first = ", ".join(str(row + 1) for row in dropped[:_ROWS_NAMED])
            more = " and later ones" * (len(dropped) > _ROWS_NAMED)
            left_out.append(f"Left out {len(dropped):,} with {reason}: quote {first}{more}.")
            table = table.drop(dropped)
    if table.empty:
        raise UserError(f"{label} has no quote left to fit. {' '.join(left_out)}")
    side: Sides = table["side"].iloc[0] if table["side"].nunique() == 1 else "both"
    table = _with_next_day(table)
    _write(table.sort_values(["date", "maturity", "strike"], kind="stable"), side, folder)
    return notes, left_out


def _of_side(table: pd.DataFrame, side: str | None) -> pd.DataFrame:
    if side == "otm":
        carry = np.exp((table["rate"] - table["dividend_yield"]) * table["maturity"])
        return table[(table["strike"] < table["spot"] * carry) == (table["side"] == "put")]
    return table[table["side"] == side] if side in ("call", "put") else table


def _outliers(table: pd.DataFrame) -> pd.Series:
    """By the rules that `ingest` applies."""
    found = pd.Series(False, table.index)
    for side, quotes in table.sort_values(["date", "days", "strike"]).groupby("side"):
        rows = {name: quotes[name].to_numpy() for name in ("strike", "spot", "mid", "rate")}
        rows["dividend_yield"] = quotes["dividend_yield"].to_numpy()
        rows["date"], rows["am"] = quotes["date"].to_numpy("M8[D]"), np.zeros(len(quotes), int)
        rows["expiry"] = rows["date"] + quotes["days"].to_numpy()
        rows["bid"] = rows["ask"] = np.full(len(quotes), np.nan)
        contracts.add_keys(rows)
        found[quotes.index] = is_outlier(rows, side)
    return found


def _with_next_day(table: pd.DataFrame) -> pd.DataFrame:
    """With each contract's price on the table's next date, which the hedging models learn from."""
    spots = table.groupby("date")["spot"].median()
    if len(spots) == 1:
        return table.assign(next_mid=np.nan, next_spot=np.nan, next_days=np.nan)
    following = pd.Series(spots.index, spots.index).shift(-1)
    following = following.where(following - spots.index <= contracts.LONGEST_CLOSURE * _DAY)
    next_date = pd.Series(following[table["date"]].to_numpy(), table.index)
    table = table.assign(next_date=next_date, ends=table["date"] + table["days"] * _DAY)
    contract = ["ends", "strike", "side"]
    later = table.drop_duplicates(["date", *contract], keep=False).set_index(["date", *contract])
    return table.assign(
        next_mid=table.join(later["mid"].rename("next"), ["next_date", *contract])["next"],
        next_spot=spots.reindex(next_date).to_numpy(),
        next_days=(next_date - table["date"]) / _DAY,
    )


def _write(table: pd.DataFrame, side: Sides, folder: Path) -> None:
    folder.mkdir(parents=True)
    writer = PanelWriter(folder)
    columns = {name: table[name].to_numpy() for name in COLUMNS if name in table}
    columns |= {"bid": np.full(len(table), np.nan), "ask": np.full(len(table), np.nan)}
    columns["am"] = np.zeros(len(table))
    columns |= {name: table[name].to_numpy("M8[D]") for name in ("date", "expiry")}
    columns["put"] = (table["side"] == "put").to_numpy()
    writer.write(columns)

    points = table.groupby(["date", "days"])[["rate", "dividend_yield"]].median()
    dates = points.index.get_level_values("date").to_numpy("M8[D]")
    days = points.index.get_level_values("days").to_numpy(float)
    closes = table.groupby("date")["spot"].median().to_numpy()
    curves = {
        "spot": Curves(np.unique(dates), np.zeros(len(closes)), closes, 0),
        "rates": Curves(dates, days, points["rate"].to_numpy(), RATE_AGE),
        "dividends": Curves(dates, days, points["dividend_yield"].to_numpy(), RATE_AGE),
        "vix": Curves(dates[:0], days[:0], days[:0], 0),
    }
    writer.finish(side, curves, simulated=False)
