"""The files of a panel: a Parquet file a month, the curves, and a row for each day."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from skinns_cli.market.curves import Curves
from skinns_cli.market.quotes import Quotes, forward_of
from skinns_cli.market.rows import Rows
from skinns_cli.market.settings import STUDIED, Sides

MARKET = "_market.npz"
DAYS = "_days.npz"
# The premiums are stored for American options only.
COLUMNS = [field.name for field in fields(Quotes) if field.name != "is_put"]


def month_table(rows: Rows) -> pa.Table:
    """`rows` have `put`, `am` and the `COLUMNS`, with the prices as quoted."""
    flags = {"am_settlement": rows["am"], "side": side_column(rows["put"])}
    if "premium" in rows:  # so that the table is read as American wherever it is taken
        codes = np.zeros(len(rows["put"]), np.int8)
        flags["exercise_style"] = pa.DictionaryArray.from_arrays(codes, ["american"])
    given = {name: rows[name] for name in COLUMNS if name in rows}
    return pa.table(given | {"forward": forward_of(rows)} | flags)


def write_month(rows: Rows, target: Path | IO[bytes], compression: str = "lz4") -> None:
    table = month_table(rows)
    # Unknown values are NaN and never null. Saying so, and large batches, save a third of the time.
    schema = pa.schema([column.with_nullable(False) for column in table.schema])
    pq.write_table(
        pa.table(table.columns, schema=schema),
        target,
        compression=compression,
        use_dictionary=["side"],
        write_statistics=["date"],
        write_batch_size=2**16,
    )


def read_month(source: Path | pa.NativeFile, side: Sides) -> Rows:
    """What `write_month` was given. A panel of an earlier format has no bids and asks."""
    has_both = len(STUDIED[side]) == 2
    with pq.ParquetFile(source) as file:
        held = file.schema_arrow.names
        names = [name for name in (*COLUMNS, "am_settlement") if name in held]
        table = file.read(names + ["side"] * has_both, use_threads=False)
    # Copied, since Arrow's buffers are read-only and torch warns of that.
    rows = {name: np.array(table[name].to_numpy()) for name in names}
    rows["am"] = rows.pop("am_settlement", np.zeros(len(table), bool))
    is_put = pc.equal(table["side"], "put").to_numpy() if has_both else side == "put"
    rows["put"] = np.full(len(table), is_put)
    return rows | {name: np.full(len(table), np.nan) for name in ("bid", "ask") if name not in rows}


def side_column(is_put: np.ndarray) -> pa.Array:
    """`call` or `put` for each row, at a byte a row."""
    return pa.DictionaryArray.from_arrays(is_put.astype(np.int8), ["call", "put"])


def curve_arrays(curves: Mapping[str, Curves]) -> dict[str, Any]:
    """The content of `MARKET`."""
    return {f"{name}.{key}": value for name in curves for key, value in vars(curves[name]).items()}


def read_curves(source: Path | IO[bytes]) -> dict[str, Curves]:
    with np.load(source) as stored:
        return {
            name: Curves(
                stored[f"{name}.dates"],
                stored[f"{name}.days"],
                stored[f"{name}.values"],
                int(stored[f"{name}.max_age"]),
                bool(stored.get(f"{name}.accrues", False)),
            )
            for name in dict.fromkeys(key.rpartition(".")[0] for key in stored)
        }
