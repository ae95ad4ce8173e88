"""A part of a panel as bytes, which a saved fit carries with it."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skinns_cli.market.panel import MARKET, SUMMARY, Panel

_PRICES = ("mid", "next_mid")


def excerpt(
    panel: Panel, first: np.datetime64, last: np.datetime64, priced_day: np.datetime64 | None
) -> dict[str, bytes]:
    """The files of the months from `first` to `last`, by name.

    Given `priced_day`, the contracts of every other day are listed without their prices.
    """
    summary = panel.summary
    months = {m: n for m, n in summary.month_quotes.items() if first <= np.datetime64(m) <= last}
    files, dates = {}, []
    for name in (f"{month}.parquet" for month in months):
        table, sink = pq.read_table(panel.folder / name), io.BytesIO()
        dates.append(table["date"].to_numpy())
        for column in _PRICES if priced_day is not None else ():
            is_kept = (dates[-1] == priced_day) & (column == "mid")
            kept = pa.array(np.where(is_kept, table[column].to_numpy(), np.nan))
            table = table.set_column(table.column_names.index(column), column, kept)
        pq.write_table(table, sink, compression="zstd")
        files[name] = sink.getvalue()
    changes = {"first_date": str(dates[0][0]), "last_date": str(dates[-1][-1])}
    summary = summary.model_copy(
        update=changes | {"month_quotes": months, "sources": {}, "set_aside": []}
    )
    return files | {SUMMARY: summary.model_dump_json().encode(), MARKET: _curves(panel, last)}


def _curves(panel: Panel, last: np.datetime64) -> bytes:
    """Without the dates after month `last`, unless the panel itself ends by then."""
    is_cut = np.datetime64(panel.summary.last_date, "M") > last
    with np.load(panel.folder / MARKET) as stored:
        arrays = dict(stored)
    for key, values in list(arrays.items()) if is_cut else ():
        if values.ndim:
            dates = arrays[f"{key.rpartition('.')[0]}.dates"]
            arrays[key] = values[: np.searchsorted(dates, (last + 1).astype("M8[D]"))]
    np.savez_compressed(sink := io.BytesIO(), **arrays)
    return sink.getvalue()
