"""Pricing a book in a folder of `skinns surface`, each contract with its own day and underlying."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.curves import runs
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.books import OptionBook, read_book
from skinns_cli.market.sources import Source
from skinns_cli.study.folder import StudyFolder
from skinns_cli.study.stored import LATEST, stored_fit
from skinns_cli.valuation.fitted import FittedModel

_NOTES_SHOWN = 12


def price_by_surface(
    folder: StudyFolder, model: str, window: str, contracts: Source, underlying: str | None
) -> pd.DataFrame:
    """A named `window` serves every contract. `underlying` is that of those that name none."""
    first = folder.listed[0]
    side = folder.panel(first.reads.panel).summary.unnamed_side
    book = read_book(contracts, side, first.date_order)
    dates = book.columns["date"].astype(str)
    days = np.where(dates == "NaT", LATEST, dates) if window == LATEST else [window] * len(dates)
    names = book.names["underlying"].map(lambda name: name or underlying or "", object)
    groups = pd.DataFrame({"name": names, "day": days}).groupby(["name", "day"]).ngroup().to_numpy()
    order = np.argsort(groups, kind="stable")
    parts, notes, warnings = [], [], []
    panel_in = lru_cache(1)(Panel)  # a panel keeps its last months, so only one is held
    for rows in (order[run] for run in runs(groups[order])):
        own, day = book.part(rows), str(days[rows[0]])
        try:
            stored = stored_fit(
                folder, model, day, _known_name(folder, own) or names[rows[0]] or None
            )
        except UserError as error:
            raise UserError(f"{book.label}, contract {rows[0] + 1}: {error}") from None
        stored = replace(stored, panel=panel_in(stored.panel.folder))
        name, priced = stored.listing.swept_value, FittedModel.of(stored).price(own)
        said, where = priced.attrs, f"{name}, {stored.split.train.last}"
        notes += [f"{where}: {note}" for note in said["notes"] if note not in book.notes]
        warnings += [f"{where}: {warning}" for warning in said["warnings"]]
        priced.attrs = {}
        priced.insert(0, "underlying", name)
        parts.append(priced.set_axis(rows))
    priced = pd.concat(parts).sort_index()
    if isinstance(contracts, pd.DataFrame):
        priced.index = contracts.index
    notes.sort(key=lambda note: ": Warning: " not in note)
    more = [f"And {len(notes) - _NOTES_SHOWN:,} more notes."] * (len(notes) > _NOTES_SHOWN)
    priced.attrs = {"notes": [*book.notes, *notes[:_NOTES_SHOWN], *more], "warnings": warnings}
    return priced


def _known_name(folder: StudyFolder, book: OptionBook) -> str | None:
    """The contracts' ticker if the folder knows that, as it may not know their id."""
    if "secid" not in book.names or "ticker" not in book.names:
        return None
    names = (book.names[column][0] for column in ("secid", "ticker"))
    return next((n for n in names if any(model.is_of(n) for model in folder.listed)), None)
