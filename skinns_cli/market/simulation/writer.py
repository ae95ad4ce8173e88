"""Writing a simulated market to a folder without harming what is there."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.common.files import cache_folder, lock
from skinns_cli.common.ownership import refusal, rewriting
from skinns_cli.market.calendar import trading_days
from skinns_cli.market.quotes import Days

MARKER = "simulated.json"
VERSION = 1  # raise it when the same arguments would give another market

_SIZES = ("small", "full")
_STEMS = ("opprcd", "secprd", "zerocd", "idxdvd", "vix")
_STOCK_STEMS = ("distrd", "opinfd")
_STAMP = {b"made_by": b"skinns simulate"}
_EARLIEST, _LATEST = np.datetime64("1980-01-01"), np.datetime64("2079-12-31")


def simulate(
    folder: Path,
    size: Literal["small", "full"] = "small",
    *,
    seed: int = 0,
    first: str = "1996-01-04",
    last: str = "2022-12-30",
    truth: Mapping[str, float] | None = None,
    noise: bool = True,
    american: bool = False,
) -> None:
    """Write a market to `folder`, in place of any simulated one that is there.

    `truth` is {"sigma": ...} or Heston's five parameters, for a market of constant state under
    that model. Without `noise`, bid and offer are both the exact price and no row is bad.
    With `american` the underlying is a stock that pays cash dividends.
    """
    if size not in _SIZES:
        raise UserError(f"size is '{size}'. {suggestion(size, _SIZES)}")
    if seed < 0:
        raise UserError(f"seed is {seed}. Give a whole number, zero or more.")
    from skinns_cli.market.simulation.tables import Market

    replaced = [path.name for path in _own_files(Path(folder))]
    market = Market(_days(first, last), size == "full", seed, truth, noise, american)
    about = {"made_by": "skinns simulate", "version": VERSION, "size": size, "seed": seed}
    about |= {"first": first, "last": last, "noise": noise}
    if american:
        about["american"] = True
    about["truth"] = truth and {name: float(truth[name]) for name in truth}
    # The index arrives last, so an interrupted market is not read as if it were whole.
    with rewriting(Path(folder), "secprd.parquet", replaced) as fresh:
        (fresh / MARKER).write_text(json.dumps(about, indent=2))
        for stem, table in market.tables():
            pq.write_table(table.replace_schema_metadata(_STAMP), fresh / f"{stem}.parquet")
            del table  # frees one year before the next is drawn


def cached_market() -> Path:
    """The folder that `data: simulated` means, built on first use."""
    folder = cache_folder() / f"simulated-market-{VERSION}"
    stems = [f"opprcd{year}" for year in range(1996, 2023)] + list(_STEMS[1:])
    files = [folder / MARKER] + [folder / f"{stem}.parquet" for stem in stems]
    with lock(folder.with_suffix(".lock")):
        if not all(file.is_file() and _is_ours(file) for file in files):
            for file in files:
                file.unlink(missing_ok=True)  # `simulate` would refuse a damaged one
            simulate(folder)
    return folder


def _days(first: str, last: str) -> Days:
    limits = []
    day: np.datetime64
    for name, text in (("first", first), ("last", last)):
        try:
            day = np.datetime64(text, "D")
        except ValueError:
            day = np.datetime64("NaT", "D")
        if not _EARLIEST <= day <= _LATEST:
            raise UserError(
                f"{name} is '{text}'. Give a date from {_EARLIEST} to {_LATEST}, spelled like them."
            )
        limits.append(day)
    days = trading_days(*limits)
    if not len(days):
        raise UserError(f"first is {first} and last is {last}. Put a trading day between them.")
    return days


def _own_files(folder: Path) -> list[Path]:
    """The data files in the folder. Real ones are refused: the marker would call them simulated."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a new or empty folder.")
    found = sorted(
        p for p in folder.iterdir() if p.name.lower().startswith((*_STEMS, *_STOCK_STEMS, MARKER))
    )
    for path in found:
        if not _is_ours(path):
            raise refusal(path, "Name a new or empty folder.")
    return found


def _is_ours(path: Path) -> bool:
    try:
        if path.name == MARKER:
            return _STAMP[b"made_by"] in path.read_bytes()
        return pq.read_schema(path).metadata == _STAMP
    except (OSError, pa.ArrowInvalid):
        return False
