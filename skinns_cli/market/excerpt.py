"""A part of a panel as bytes, which a saved fit carries and `Panel.from_files` opens."""

import io

import numpy as np

from skinns_cli.market import storage
from skinns_cli.market.panel import Panel
from skinns_cli.market.summary import SUMMARY

_PRICES = ("mid", "bid", "ask", "premium")
_NEXT_PRICES = ("next_mid", "next_premium")


def excerpt(
    panel: Panel, first: np.datetime64, last: np.datetime64, priced_day: np.datetime64 | None
) -> dict[str, bytes]:
    """The files of the months from `first` to `last`, by name.

    Given `priced_day`, the contracts of every other day are listed without their prices.
    """
    summary = panel.summary
    months = {m: n for m, n in summary.month_quotes.items() if first <= np.datetime64(m) <= last}
    files, dates = {}, []
    for month in months:
        rows = dict(panel.rows(month))
        dates.append(rows["date"])
        for name in rows.keys() & {*_PRICES, *_NEXT_PRICES} if priced_day is not None else ():
            is_kept = (rows["date"] == priced_day) & (name in _PRICES)
            rows[name] = np.where(is_kept, rows[name], np.nan)
        storage.write_month(rows, sink := io.BytesIO(), "zstd")
        files[f"{month}.parquet"] = sink.getvalue()
    changes = {"first_date": str(dates[0][0]), "last_date": str(dates[-1][-1])}
    summary = summary.model_copy(
        update=changes | {"month_quotes": months, "sources": {}, "set_aside": []}
    )
    files[SUMMARY] = summary.model_dump_json().encode()
    return files | {storage.MARKET: _curves(panel, last)}


def _curves(panel: Panel, last: np.datetime64) -> bytes:
    """Without the dates after month `last`, unless the panel itself ends by then."""
    curves = panel.curves
    if np.datetime64(panel.summary.last_date, "M") > last:
        curves = {name: one.where(one.dates < last + 1) for name, one in curves.items()}
    np.savez_compressed(sink := io.BytesIO(), **storage.curve_arrays(curves))
    return sink.getvalue()
