"""Choosing one underlying's rows from a table, so that several are never pooled."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading.identity import NAMES
from skinns_cli.market.reading.tables import Batch, Table
from skinns_cli.market.reading.values import whole
from skinns_cli.market.reading.vocabulary import COLUMNS, optional
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.underlying import Underlying, canonical, plain_name

NAMING = {  # the columns by which a small table names an underlying
    **optional("secid"),
    "ticker": replace(COLUMNS["underlying"].also("symbol"), required=False),
}
_NAMES_SHOWN = 10


@dataclass
class Choice:
    """The underlying of a study's quotes: the one that `data.secid` names, or the only one."""

    settings: DataSettings
    held: set[str] = field(default_factory=set)  # in the tables so far, chosen or not
    _chosen: dict[str, str] = field(default_factory=dict)  # by canonical name
    _names: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if len(asked := self.settings.underlyings) > 1:
            raise UserError(
                f"data.secid names {listed(asked)}, but only `skinns surface` takes several. "
                "Name one, or sweep the setting."
            )
        self._asked = asked[0] if asked else ""

    @property
    def underlying(self) -> Underlying:
        name = min(self._chosen.values(), default=plain_name(self._asked))
        names = frozenset({*self._names, canonical(name)} - {""})
        return Underlying(name, names, is_assumed=bool(name) and not self._chosen)

    def rows(self, table: Table, batch: Batch) -> np.ndarray:
        """Which rows of a batch from `named_batches` are the underlying's."""
        wanted = np.ones(len(batch["row"]), bool)
        if "underlying" not in batch:
            return wanted
        columns = [batch[name] for name in ("secid", "ticker") if name in batch]
        held = batch["underlying"].present()
        self.held |= held
        if self._asked and held:
            asked = canonical(self._asked)
            is_asked = [names.map(lambda name: canonical(name) == asked, bool) for names in columns]
            wanted = np.logical_or.reduce(is_asked)
            held, columns = batch["underlying"][wanted].present(), [c[wanted] for c in columns]
        self._chosen |= {canonical(name): name for name in held}
        self._names |= {canonical(name) for names in columns for name in names.present()}
        if len(self._chosen) > 1:
            raise table.refusal(
                next(n for n in NAMES if n in table),
                f"the quotes are of several underlyings ({listed(self._chosen.values())}), and a "
                "fit takes one. Set data.secid to one of them, or fit each with `skinns surface`.",
            )
        return wanted

    def require_found(self, label: str, is_only_table: bool) -> None:
        """`is_only_table` says that no table of closes could be what `data.secid` selects from."""
        if self._asked and self.held and not self._chosen:
            raise UserError(
                f"data.secid is {self._asked}, but {label} holds {listed(self.held)}. "
                "Choose one of those."
            )
        if self._asked and not self.held and is_only_table:
            raise unmatched(self._asked, f"{label} has no")


def unmatched(asked: str, lack: str) -> UserError:
    return UserError(
        f"data.secid is {asked}, but {lack} column of ids, tickers or option symbols. "
        "Name that column in data.columns.underlying, or unset data.secid."
    )


def own_rows(
    table: Table, frame: pd.DataFrame, underlying: Underlying, *, may_be_absent: bool = False
) -> pd.DataFrame:
    """The rows of a small table that are the quotes' underlying's, or all if it names none.

    With `may_be_absent`, as for dividends, a table of other stocks gives no rows.
    """
    held = {name: set(frame[name].unique()) - {""} for name in ("secid", "ticker") if name in table}
    for name, texts in held.items():
        if own := [text for text in texts if underlying.is_called(whole(text))]:
            return frame[frame[name].isin(own)]
    if may_be_absent and any(underlying.rules_out(whole(t)) for t in set().union(*held.values())):
        return frame[:0]
    for name, texts in held.items():
        # Vendors have their own names for an index, such as ^NSEI for the NIFTY.
        stocks = [text for text in texts if text[0].isalnum() and " " not in text]
        is_other = any(underlying.rules_out(whole(text)) for text in stocks)
        if (len(texts) > 1 and not (name == "ticker" and held.get("secid"))) or is_other:
            wanted = f"not the quotes' {underlying.name}" if underlying.name else "and no quote's"
            raise table.refusal(
                name,
                f"it holds {listed(map(whole, texts))}, {wanted}. Download it for that "
                "underlying, or name that one in data.secid.",
            )
    return frame


def listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMES_SHOWN:,} more" * (len(ordered) > _NAMES_SHOWN)
    return ", ".join(ordered[:_NAMES_SHOWN]) + more
