"""The small tables that a stock needs: cash dividends, the style of exercise, and splits."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from skinns_cli.market.curves import FOREVER, Curves
from skinns_cli.market.reading.choice import NAMING, own_rows
from skinns_cli.market.reading.tables import NoRows, Table, open_tables
from skinns_cli.market.reading.values import whole
from skinns_cli.market.reading.vocabulary import COLUMNS, STYLES, Column, optional
from skinns_cli.market.rows import Rows
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.underlying import Underlying

_AMOUNT = Column(
    "number",
    ("amount", "cash_amount", "dividends", "dividend_amount", "divamt", "cash_dividend"),
    required=False,
    small=True,
)
_CASH = {
    "ex_date": Column("date", ("ex_date", "ex_div*date", "exdt", "Ex/EFF Date", "date")),
    "amount": _AMOUNT,
    "declared": Column("date", ("declare_date", "declaration_date", "dclrdt"), required=False),
    **{name: Column("text", required=False) for name in ("distr_type", "cancel_flag")},
}
# OptionMetrics' unclassified, regular and capital-gain payments. A special dividend lowers the
# strikes too, and a projection's amount is a yield.
_ORDINARY = ("", "0", "1", "4")


def holds_cash(files: list[Path], settings: DataSettings) -> bool:
    """Whether the files give dividends as amounts by ex-date, and not as yields."""
    columns = {"amount": _AMOUNT, **optional("date", "rate", "dividend_yield")}
    tables = [t for path in files[:1] for t in open_tables(path, columns, settings.date_order)]
    return any("amount" in t and "rate" not in t and "dividend_yield" not in t for t in tables)


def cash_dividends(files: list[Path], settings: DataSettings, underlying: Underlying) -> Rows:
    """`ex_date`, `amount` and `declared` (NaT if unknown), with one row a date, in order."""
    frames = []
    for table, frame in _frames(files, _CASH, settings, underlying):
        if "amount" not in table:
            raise table.lacking("'amount'", "Add it, or give that name to its column.")
        if "distr_type" in table:
            frame = frame[frame["distr_type"].map(whole).isin(_ORDINARY)]
        if "cancel_flag" in table:
            frame = frame[frame["cancel_flag"].map(whole) != "1"]
        if (frame["amount"] < 0).any():
            raise table.refusal("amount", f"{frame['amount'].min():g} is negative. Correct it.")
        frame = frame[frame["amount"] > 0]
        if frame["ex_date"].isna().any():
            raise table.refusal("ex_date", "a dividend has no date. Fill it in or remove the row.")
        frames.append(frame if "declared" in table else frame.assign(declared=pd.NaT))
    if not frames:
        return dict.fromkeys(("ex_date", "declared"), np.empty(0, "M8[D]")) | {
            "amount": np.empty(0)
        }
    paid = pd.concat(frames).drop_duplicates(["ex_date", "amount"])
    paid = paid.groupby("ex_date", as_index=False).agg({"amount": "sum", "declared": "max"})
    dates = {name: paid[name].to_numpy("M8[D]") for name in ("ex_date", "declared")}
    return dates | {"amount": paid["amount"].to_numpy(float)}


def exercise_style(
    files: list[Path], settings: DataSettings, underlying: Underlying
) -> Literal["american", "european"] | None:
    """What a table such as OptionMetrics' opinfd says of the underlying's options."""
    styles = set()
    for _, frame in _frames(files, {"style": COLUMNS["exercise_style"]}, settings, underlying):
        styles |= {STYLES.get(text.lower()) for text in frame["style"].unique()} - {None}
    return None if len(styles) != 1 else "american" if styles.pop() else "european"


def adjustments(files: list[Path], settings: DataSettings, underlying: Underlying) -> Curves:
    """The `cfadj` of a table of closes, which a split multiplies. It is empty without one."""
    columns = {"date": COLUMNS["date"].also("*date"), **optional("cfadj")}
    frames = [frame for table, frame in _frames(files, columns, settings, underlying, "cfadj")]
    if not frames:
        return Curves.empty(FOREVER)
    rows = pd.concat(frames).query("cfadj > 0").drop_duplicates("date").sort_values("date")
    return Curves.series(rows["date"].to_numpy("M8[D]"), rows["cfadj"].to_numpy(), FOREVER)


def _frames(
    files: list[Path],
    columns: Mapping[str, Column],
    settings: DataSettings,
    underlying: Underlying,
    only_with: str | None = None,
) -> Iterator[tuple[Table, pd.DataFrame]]:
    for path in files:
        for table in open_tables(path, NAMING | dict(columns), settings.date_order):
            if only_with is None or only_with in table:
                with suppress(NoRows):  # as in WRDS's distrd of a stock that has never paid
                    yield table, own_rows(table, table.frame(), underlying, may_be_absent=True)
