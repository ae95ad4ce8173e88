"""Copying each underlying's rows of a table to a file of its own, in one pass."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skinns_cli.common.files import atomic
from skinns_cli.market.curves import runs
from skinns_cli.market.reading.formats import BATCH_ROWS
from skinns_cli.market.reading.identity import NAMES, add_underlying
from skinns_cli.market.reading.layouts import Origin
from skinns_cli.market.reading.tables import Batch
from skinns_cli.market.underlying import canonical

Held = dict[str, set[str]]  # by underlying, all of its names in `canonical`


def held_in(origin: Origin, most: int | None = None) -> Held:
    """The underlyings of a table. Reading stops once there are more than `most`."""
    held: Held = defaultdict(set)
    for batch, _ in _named(origin, []):
        _note(held, batch, _groups(batch))
        if most and len(held) > most:
            break
    return held


def partition(
    origin: Origin, positions: list[int], folder: Path, name: str, asked: Collection[str]
) -> Held:
    """Write the cells at `positions`, as they are, to `folder`/UNDERLYING/`name`.

    Only the `asked` underlyings are written, if any are. Cells are not parsed here, so that a
    fault in one underlying's rows is met when those are read.
    """
    held: Held = defaultdict(set)
    places: dict[str, list[int]] = defaultdict(list)
    header = [origin.table.sheet.header[at] for at in positions]
    with TemporaryFile(dir=folder) as spill:
        writer, count = None, 0
        for batch, arrays in _named(origin, positions):
            _note(held, batch, groups := _groups(batch))
            cells = pa.record_batch(arrays, names=header)
            if writer is None:
                schema = cells.schema
                writer = pa.ipc.new_file(spill, schema)
            for underlying, rows in groups.items():
                if not asked or not held[underlying].isdisjoint(asked):
                    writer.write_batch(cells.take(rows).cast(schema))
                    places[file_name(underlying)].append(count)
                    count += 1
        if writer is not None:
            writer.close()
            spilled = pa.ipc.open_file(spill)
            for own, numbers in places.items():
                _gather(spilled, numbers, folder / own / name)
    return held


def file_name(underlying: str) -> str:
    return canonical(underlying)[:60]


def _named(origin: Origin, positions: list[int]) -> Iterator[tuple[Batch, list[pa.Array]]]:
    if names := [name for name in NAMES if name in origin.used]:
        # Only the date tells a root of before 2010 from a ticker.
        names += ["date"] * (
            origin.used.isdisjoint({"secid", "underlying"}) and "date" in origin.used
        )
        for batch, arrays in origin.table.beside_cells(names, positions):
            add_underlying(origin, batch)
            if "underlying" in batch:
                yield batch, arrays


def _groups(batch: Batch) -> dict[str, np.ndarray]:
    """The row numbers of each underlying. Rows that name none are in no group."""
    names = sorted(set(batch["underlying"].distinct))
    codes = batch["underlying"].map({name: at for at, name in enumerate(names)}.get, np.int32)
    order = np.argsort(codes, kind="stable")
    groups = {names[codes[order[run.start]]]: order[run] for run in runs(codes[order])}
    return {name: rows for name, rows in groups.items() if canonical(name)}


def _note(held: Held, batch: Batch, groups: dict[str, np.ndarray]) -> None:
    for name, rows in groups.items():
        held[name].add(canonical(name))
        if "secid" in batch and "ticker" in batch:
            tickers = batch["ticker"]
            own = (tickers.distinct[code] for code in np.unique(tickers.codes[rows]))
            held[name].update(filter(None, map(canonical, own)))


def _gather(spilled: pa.ipc.RecordBatchFileReader, numbers: list[int], path: Path) -> None:
    with atomic(path) as scratch, pq.ParquetWriter(scratch, spilled.schema) as writer:
        pending, rows = [], 0
        for number in numbers:
            pending.append(spilled.get_batch(number))
            rows += len(pending[-1])
            if rows >= BATCH_ROWS or number == numbers[-1]:
                writer.write_table(pa.Table.from_batches(pending))
                pending, rows = [], 0
