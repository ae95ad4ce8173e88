"""A user's file of contracts, checked and completed from the study's panel."""

from pathlib import Path

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.contracts import settlement_dates
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.series import DATE, EXPIRY
from skinns_cli.market.reading.tables import Column, read_table
from skinns_cli.market.settings import DateOrder

MARKET = ["spot", "rate", "dividend_yield"]

_COLUMNS = {
    "date": Column("date", DATE, required=False),
    "expiry": Column("date", EXPIRY, required=False),
    "strike": Column("number"),
    "side": Column("text", ("cp_flag", "option_type", "call_put", "put_call", "type"), False),
    **{name: Column("number", required=False) for name in ("maturity", "mid", *MARKET)},
}
_SIDES = {"c": "call", "call": "call", "calls": "call", "p": "put", "put": "put", "puts": "put"}
_LONGEST, _HIGHEST_RATE, _FARTHEST = 10, 0.5, 50  # beyond these a unit is surely wrong
_SETTLEMENT_DAYS = 3.5  # by which a maturity may fall short of its listed expiry


def read_contracts(path: Path, panel: Panel, date_order: DateOrder | None) -> pd.DataFrame:
    """Every column filled, but for `date`, `expiry`, `mid` and `panel_row`, in the file's order.

    A contract that the panel holds takes what is missing from there, so that it is priced
    exactly as the study priced it. Others take it from the day's curves.
    """
    if not path.is_file():
        raise UserError(f"{path} is not a file. Name the file of contracts.")
    table = read_table(path, _COLUMNS, date_order=date_order)
    for name, column in _COLUMNS.items():
        empty = {"date": np.datetime64("NaT", "s"), "number": np.nan, "text": ""}[column.kind]
        table[name] = table.get(name, empty)

    def require(is_right: pd.Series, name: str, remedy: str) -> None:
        if not is_right.all():
            row = int(np.argmin(is_right))
            value = table[name][row]
            shown = "missing" if pd.isna(value) else f"'{str(value).removesuffix(' 00:00:00')}'"
            raise UserError(f"{path}, contract {row + 1}: {name} is {shown}. {remedy}")

    sides = table["side"].str.strip().str.lower().map(_SIDES | {"": panel.summary.side})
    require(sides.notna(), "side", "Write call or put.")
    require(table["strike"] > 0, "strike", "Give it in index points, above zero.")
    table["side"] = sides
    table["expiry"] = settlement_dates(table["expiry"].to_numpy("M8[D]"))
    days = (table["expiry"] - table["date"]).dt.days
    require(days.notna() | table["maturity"].notna(), "maturity", "Give it, or date and expiry.")
    require(~(days <= 0), "expiry", "It must come after the date.")
    is_sound = table["maturity"].isna() | table["maturity"].between(0, _LONGEST, "right")
    require(is_sound, "maturity", f"Give it in years, above 0 and up to {_LONGEST}.")
    gap = (days - table["maturity"] * DAYS_A_YEAR).abs()
    require(~(gap > _SETTLEMENT_DAYS), "maturity", "It contradicts the expiry. Drop one of them.")

    table = table.assign(panel_row=np.nan).fillna(_listed(table, panel))
    table["maturity"] = table["maturity"].fillna(days / DAYS_A_YEAR)
    lacking = table[table["date"].notna() & table[MARKET].isna().any(axis=1)].sort_values("date")
    curves = panel.market(lacking["date"].to_numpy(), lacking["maturity"] * DAYS_A_YEAR)
    table = table.fillna(pd.DataFrame(dict(zip(MARKET, curves, strict=True)), lacking.index))
    span = f"{panel.summary.first_date} to {panel.summary.last_date}"
    for name in MARKET:
        remedy = f"Add a column '{name}', or a date that is a trading day from {span}."
        require(table[name].notna(), name, remedy)
    for name in ("rate", "dividend_yield"):
        require(table[name].abs() < _HIGHEST_RATE, name, "Give a decimal, such as 0.03 for 3%.")
    require(table["spot"] > 0, "spot", "Give it in index points, above zero.")
    require(table["strike"] < _FARTHEST * table["spot"], "strike", "Give it in the units of spot.")
    return table


def _listed(table: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """The panel's values for the rows that it holds. Of AM and PM twins, PM is the default."""
    found = []
    for month, rows in table.groupby(table["date"].to_numpy("M8[M]")):
        quotes = pd.DataFrame(vars(panel.month(np.datetime64(month, "M"))))
        quotes = quotes.assign(panel_row=quotes.index)  # within the month
        quotes = quotes.sort_values("maturity", ascending=False, kind="stable")
        for has_maturity, asked in rows.groupby(rows["maturity"].notna()):
            keys = ["date", "points", "days" if has_maturity else "expiry"]
            matches = _keyed(asked)[[*keys, "side"]].reset_index()
            matches = matches.merge(_keyed(quotes).drop_duplicates(keys), on=keys)
            matches.loc[matches["side"] != panel.summary.side, "mid"] = np.nan
            found.append(matches.set_index("index")[["maturity", "mid", "panel_row", *MARKET]])
    return pd.concat(found) if found else pd.DataFrame()


def _keyed(table: pd.DataFrame) -> pd.DataFrame:
    """Rounded, as text files lose the last digits."""
    days = (table["maturity"] * DAYS_A_YEAR).round(2)
    return table.assign(points=table["strike"].round(3), days=days)
