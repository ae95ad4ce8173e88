"""Finished work on disk: one atomic, resumable unit for each model and block of windows."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import safetensors.numpy
from filelock import FileLock

from skinns_cli.common.files import PARTIAL_SUFFIX, atomic, lock

Columns = Mapping[str, Any]
Arrays = dict[str, np.ndarray]

_STATUS = ["window", "failure", "seconds", "has_predictions"]


@dataclass(frozen=True)
class Record:
    """What one window's fit leaves behind."""

    window: int
    seconds: float
    failure: str = ""
    arrays: Arrays = field(default_factory=dict)
    tables: Mapping[str, Columns] = field(default_factory=dict)
    predictions: Columns | None = None  # too long to sit among the tables


@dataclass(frozen=True)
class Status:
    failure: str
    seconds: float
    has_predictions: bool


class Unit:
    """An index, `block_01.parquet`, with a row a window, and the attachments that it names.

    Attachments are named by their content and written first, so replacing the index commits
    all of them at once. A unit with a damaged part counts as empty.
    """

    def __init__(self, folder: Path, block: int) -> None:
        self._folder, self._stem = folder, f"block_{block:02}"
        self._index = folder / f"{self._stem}.parquet"

    def lock(self) -> FileLock:
        """Hold this around `add`, and around the work, so that two runs do it once."""
        return lock(self._folder / f".{self._stem}.lock")

    def statuses(self) -> dict[int, Status]:
        rows = self._read()[0].select(_STATUS).to_pylist()
        return {row.pop("window"): Status(**row) for row in rows}

    def tables(self) -> dict[str, pa.Table]:
        """Each stored table, and `fits` for the statuses, with the window as a column."""
        index = self._read()[0]
        tables = {"fits": index.select(_STATUS)}
        for name in (name for name in index.column_names if name not in _STATUS):
            nested = index[name].combine_chunks()
            windows = index["window"].take(pc.list_parent_indices(nested))
            rows = pa.Table.from_struct_array(nested.flatten())
            tables[name] = rows.add_column(0, "window", windows)
        return tables

    def arrays(self) -> dict[int, Arrays]:
        by_window: dict[int, Arrays] = {}
        if path := self._read()[1].get("safetensors"):
            for key, array in safetensors.numpy.load(path.read_bytes()).items():
                window, name = key.split("/", 1)
                by_window.setdefault(int(window), {})[name] = array
        return by_window

    def predictions(self) -> pa.Table | None:
        path = self._read()[1].get("parquet")
        return pq.ParquetFile(path).read() if path else None

    def add(self, records: Sequence[Record]) -> None:
        """Store these windows beside those already here, replacing any of the same number."""
        arrays = self.arrays() | {record.window: record.arrays for record in records}
        flat = {f"{w}/{k}": np.asarray(a, order="C") for w in arrays for k, a in arrays[w].items()}
        contents = {"safetensors": safetensors.numpy.save(flat)}
        fresh = [
            _with_window(pa.table(record.predictions), record.window)
            for record in records
            if record.predictions is not None
        ]
        windows = [record.window for record in records]
        if (stored := self.predictions()) is not None or fresh:
            contents["parquet"] = _parquet_bytes(_merged(stored, fresh, windows))
        sizes = {}
        for suffix, content in contents.items():
            name = f"{self._stem}.{hashlib.sha256(content).hexdigest()[:12]}.{suffix}"
            sizes[name] = len(content)
        index = _merged(self._read()[0], map(_index_row, records), windows)
        index = index.replace_schema_metadata({"attachments": json.dumps(sizes)})
        files = [*zip(sizes, contents.values(), strict=True)]
        for name, content in [*files, (self._index.name, _parquet_bytes(index))]:
            with atomic(self._folder / name) as scratch:
                scratch.write_bytes(content)
        for pattern in (f"{self._stem}.*.*", f".{self._stem}.*{PARTIAL_SUFFIX}"):
            for path in self._folder.glob(pattern):
                if path.name not in sizes:
                    path.unlink()

    def _read(self) -> tuple[pa.Table, dict[str, Path]]:
        try:
            content = pa.BufferReader(self._index.read_bytes())
            index = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
            sizes = json.loads(index.schema.metadata[b"attachments"])
            paths = {self._folder / name: size for name, size in sizes.items()}
            if all(path.stat().st_size == size for path, size in paths.items()):
                return index, {path.suffix[1:]: path for path in paths}
        except PermissionError:
            raise
        except (OSError, pa.ArrowException):
            pass
        return _index_row(Record(0, 0.0)).slice(0, 0), {}


def _index_row(record: Record) -> pa.Table:
    status = (record.window, record.failure, record.seconds, record.predictions is not None)
    columns = {name: pa.array([value]) for name, value in zip(_STATUS, status, strict=True)}
    for name, table in record.tables.items():
        rows = pa.StructArray.from_arrays([pa.array(c) for c in table.values()], list(table))
        if len(rows):
            columns[name] = pa.ListArray.from_arrays([0, len(rows)], rows)
    return pa.table(columns)


def _with_window(table: pa.Table, window: int) -> pa.Table:
    return table.add_column(0, "window", pa.array(np.full(len(table), window)))


def _merged(stored: pa.Table | None, fresh: Iterable[pa.Table], windows: list[int]) -> pa.Table:
    kept = [] if stored is None else [stored.filter(~pc.field("window").isin(windows))]
    return pa.concat_tables([*kept, *fresh], promote_options="permissive").sort_by("window")


def _parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return sink.getvalue().to_pybytes()
