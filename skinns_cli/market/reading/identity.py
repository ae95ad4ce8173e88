"""What a row's ids, tickers and roots say: its underlying, and which contract it is."""

import zlib

import numpy as np

from skinns_cli.market.reading import symbols
from skinns_cli.market.reading.layouts import Origin
from skinns_cli.market.reading.settlement import OLD_SP500
from skinns_cli.market.reading.tables import Batch
from skinns_cli.market.reading.values import Labels, whole
from skinns_cli.market.underlying import (
    canonical,
    is_adjusted,
    is_index_root,
    plain_name,
    underlying_of,
)

NAMES = ("secid", "underlying", "symbol", "contract")  # the columns that may name the underlying
_NEW_SYMBOLS = np.datetime64("2010-06-01")  # since when a root has been its underlying's ticker


def add_underlying(origin: Origin, batch: Batch) -> None:
    """Adds `root` too. An OCC symbol's root comes first, and then a column of roots."""
    roots, tickers = [], []
    if "underlying" in batch:
        tickers.append(batch.pop("underlying").renamed(lambda text: plain_name(whole(text))))
    if "symbol" in batch:
        occ, other = map(batch["symbol"].renamed, (symbols.occ_root, symbols.other_root))
        roots += [occ, other]
        tickers.append(other.renamed(underlying_of))
    if "contract" in batch and not _holds_ids(origin):
        roots.insert(1, batch["contract"].renamed(symbols.root_of))
    if roots:
        root = batch["root"] = Labels.first_filled(roots)
        # XSP is not SPX, whatever a column of tickers says.
        tickers.insert(0, root.renamed(lambda text: underlying_of(text) * is_index_root(text)))
        tickers.append(root.renamed(underlying_of))
    if tickers:
        ticker = batch["ticker"] = Labels.first_filled(tickers)
        is_root = origin.used.isdisjoint({"underlying", "secid"}) and "date" in batch
        if is_root and not OLD_SP500.isdisjoint(ticker.distinct):
            is_old = (batch["date"] < _NEW_SYMBOLS) & ticker.map(OLD_SP500.__contains__, bool)
            batch["ticker"] = ticker.replaced(is_old, "SPX")
    if "secid" in batch:
        batch["secid"] = batch["secid"].renamed(lambda text: whole(text).upper())
    if names := [batch[name] for name in ("secid", "ticker") if name in batch]:
        batch["underlying"] = Labels.first_filled(names)


def add_identity(origin: Origin, batch: Batch) -> None:
    """Adds `special` and `tag`, after `add_underlying`."""
    marks = []
    if "ss_flag" in batch:
        marks.append(batch["ss_flag"].map(lambda text: whole(text) not in ("", "0"), bool))
    if "root" in batch:
        marks.append(batch["root"].map(is_adjusted, bool))
    if "root" in batch and "underlying" in origin.used and "date" in batch:
        marks.append(_has_foreign_root(batch))
    if marks:
        batch["special"] = np.logical_or.reduce(marks)
    if "optionid" in batch and not _holds_ids(origin):
        batch["tag"] = np.nan_to_num(batch["optionid"])
    elif (name := "contract" if _holds_ids(origin) else "root") in batch:
        batch["tag"] = batch[name].map(lambda text: zlib.crc32(whole(text).upper().encode()), float)


def _has_foreign_root(batch: Batch) -> np.ndarray:
    """Whether each row has another root than its ticker's, where other rows have that one."""
    roots = batch["root"].renamed(lambda root: canonical(underlying_of(root)))
    tickers = batch["ticker"].renamed(canonical)
    if len(names := {*roots.distinct, *tickers.distinct}) == 1:
        return np.zeros(len(roots), bool)
    number = {name: at for at, name in enumerate(names)}.get
    root, ticker = roots.map(number, np.int32), tickers.map(number, np.int32)
    has_own = np.bincount(ticker[root == ticker], minlength=len(names)) > 0
    is_named = roots.map(bool, bool) & (batch["date"] >= _NEW_SYMBOLS)
    return (root != ticker) & has_own[ticker] & is_named


def _holds_ids(origin: Origin) -> bool:
    """Whether `contract` is a column that the user named, and that only numbers the contracts."""
    if not origin.settings.columns.contract or "contract" not in origin.used:
        return False
    cells = origin.table.first_cells(origin.table.position("contract"))
    return not any(is_index_root(root) or root in OLD_SP500 for root in map(symbols.root_of, cells))
