"""Finished fits on disk, stored atomically for each model and block of windows."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import safetensors.numpy

from skinns_cli.common.files import PARTIAL_SUFFIX, atomic, file_hash, lock

Columns = Mapping[str, Any]
Arrays = dict[str, np.ndarray]

_T = TypeVar("_T")

_STATUS = ["window", "failure", "seconds", "has_predictions"]
_ATTACHED, _HASH_DIGITS = ("safetensors", "parquet"), 12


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
class FitStatus:
    failure: str
    seconds: float
    has_predictions: bool


class StoredBlock:
    """An index, `block_01.parquet`, with a row a window, and the attachments that it names.

    Attachments are named by their content and written first, so replacing the index commits
    all of them at once. A block with a damaged part counts as empty. It is read once, so make
    a new one to see what another process has written.
    """

    def __init__(self, folder: Path, block: int) -> None:
        self._folder, self._stem = folder, f"block_{block:02}"
        self._index = folder / f"{self._stem}.parquet"

    def lock(self) -> AbstractContextManager[None]:
        """Hold this around `add`, and around the work, so that two runs do it once."""
        return lock(self._folder / f".{self._stem}.lock")

    def statuses(self) -> dict[int, FitStatus]:
        rows = self._read[0].select(_STATUS).to_pylist()
        return {row.pop("window"): FitStatus(**row) for row in rows}

    def tables(self) -> dict[str, pa.Table]:
        """Each stored table, and `fits` for the statuses, with the window as a column."""
        index = self._read[0]
        tables = {"fits": index.select(_STATUS)}
        for name in (name for name in index.column_names if name not in _STATUS):
            nested = index[name].combine_chunks()
            windows = index["window"].take(pc.list_parent_indices(nested))
            rows = pa.Table.from_struct_array(nested.flatten())
            tables[name] = rows.add_column(0, "window", windows)
        return tables

    def arrays(self) -> dict[int, Arrays]:
        by_window: dict[int, Arrays] = {}
        if path := self._read[1].get("safetensors"):
            for key, array in safetensors.numpy.load(path.read_bytes()).items():
                window, name = key.split("/", 1)
                by_window.setdefault(int(window), {})[name] = array
        return by_window

    def predictions(self) -> pa.Table | None:
        path = self._read[1].get("parquet")
        return pq.ParquetFile(path).read() if path else None

    def inputs(self) -> dict[int, str]:
        """By window, the hash of the data that it was fitted and scored on, if one was given."""
        stored = json.loads((self._read[0].schema.metadata or {}).get(b"inputs", "{}"))
        return {int(window): inputs for window, inputs in stored.items()}

    def add(self, records: Sequence[Record], inputs: Mapping[int, str] | None = None) -> None:
        """Store these windows beside those already here, replacing any of the same number."""
        windows = [record.window for record in records]
        fresh = [
            labelled(pa.table(record.predictions), window=record.window)
            for record in records
            if record.predictions is not None
        ]
        if (predictions := self.predictions()) is not None or fresh:
            predictions = _merged(predictions, fresh, windows)
        self.rewrite(
            {**self.inputs(), **(inputs or {})},
            self.arrays() | {record.window: record.arrays for record in records},
            predictions,
            _merged(self._read[0], map(_index_row, records), windows),
        )

    def rewrite(
        self,
        inputs: Mapping[int, str],
        arrays: Mapping[int, Arrays],
        predictions: pa.Table | None,
        index: pa.Table | None = None,
    ) -> None:
        """Replace the whole block. Its statuses and tables stay, unless `index` is given."""
        index = self._read[0] if index is None else index
        vars(self).pop("_read", None)
        flat = {f"{w}/{k}": np.asarray(a, order="C") for w in arrays for k, a in arrays[w].items()}
        contents = {"safetensors": safetensors.numpy.save(flat)}
        if predictions is not None:
            contents["parquet"] = _parquet_bytes(predictions)
        sizes = {}
        for suffix, content in contents.items():
            sizes[self._attachment(hashlib.sha256(content).hexdigest(), suffix)] = len(content)
        about = {"attachments": json.dumps(sizes), "inputs": json.dumps(inputs, sort_keys=True)}
        index = index.replace_schema_metadata(about)
        files = [*zip(sizes, contents.values(), strict=True)]
        for name, content in [*files, (self._index.name, _parquet_bytes(index))]:
            with atomic(self._folder / name) as scratch:
                scratch.write_bytes(content)
        # Earlier attachments, and what a killed run left behind.
        unused = [f"{self._stem}.{'[0-9a-f]' * _HASH_DIGITS}.{suffix}" for suffix in _ATTACHED]
        for pattern in (*unused, f".{self._stem}.*{PARTIAL_SUFFIX}"):
            for path in self._folder.glob(pattern):
                if path.name not in sizes:
                    path.unlink()

    def _attachment(self, content_hash: str, suffix: str) -> str:
        return f"{self._stem}.{content_hash[:_HASH_DIGITS]}.{suffix}"

    @cached_property
    def _read(self) -> tuple[pa.Table, dict[str, Path]]:
        try:
            content = pa.BufferReader(self._index.read_bytes())
            index = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
            names = json.loads(index.schema.metadata[b"attachments"])
            paths = {name.rpartition(".")[2]: self._folder / name for name in names}
            if all(p.name == self._attachment(file_hash(p), end) for end, p in paths.items()):
                return index, paths
        except PermissionError:
            raise
        except (OSError, pa.ArrowException):
            pass
        return _index_row(Record(0, 0.0)).slice(0, 0), {}


@dataclass(frozen=True)
class RollingFits:
    """One model's fits on some windows. Consecutive windows share a stored block."""

    label: str
    folder: Path
    windows: tuple[int, ...]
    block_size: int
    cost: float = 1.0  # of one fit, relative to the study's others
    seed: int | None = None  # if several are listed under one label
    is_listed: bool = True  # in the manifest; work that is no model's fit is not
    inputs: Mapping[int, str] = field(default_factory=dict)  # by window, the hash of its data

    def only(self, windows: Iterable[int]) -> Self:
        kept = tuple(sorted(windows))
        inputs = {window: self.inputs[window] for window in kept if window in self.inputs}
        return replace(self, windows=kept, inputs=inputs)

    def by_block(self) -> dict[int, list[int]]:
        blocks: dict[int, list[int]] = {}
        for window in self.windows:
            blocks.setdefault((window - 1) // self.block_size + 1, []).append(window)
        return blocks

    def blocks(self) -> Iterator[tuple[StoredBlock, list[int]]]:
        for number, windows in self.by_block().items():
            yield StoredBlock(self.folder, number), windows

    def current(self) -> Iterator[tuple[StoredBlock, list[int]]]:
        """As `blocks`, without the windows that were fitted to other data.

        A hash may have several parts. One that was stored with fewer is compared on those.
        """
        for block, windows in self.blocks():
            stored = block.inputs()
            yield (
                block,
                [w for w in windows if self.inputs.get(w, "").startswith(stored.get(w, ""))],
            )

    def statuses(self) -> dict[int, FitStatus | None]:
        """By window; None where the fit is missing."""
        return dict.fromkeys(self.windows) | self._by_window(StoredBlock.statuses)

    def arrays(self) -> dict[int, Arrays]:
        """By window, for those that finished."""
        return self._by_window(StoredBlock.arrays)

    def _by_window(self, read: Callable[[StoredBlock], dict[int, _T]]) -> dict[int, _T]:
        found: dict[int, _T] = {}
        for block, windows in self.current():
            stored = read(block)
            found |= {window: stored[window] for window in windows if window in stored}
        return found

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Each block's tables, with their names."""
        for block, windows in self.current():
            tables = block.tables()
            has_others = not set(tables["fits"]["window"].to_pylist()) <= set(windows)
            for name, table in tables.items():
                yield name, of_windows(table, windows) if has_others else table


def _index_row(record: Record) -> pa.Table:
    status = (record.window, record.failure, record.seconds, record.predictions is not None)
    columns = {name: pa.array([value]) for name, value in zip(_STATUS, status, strict=True)}
    for name, table in record.tables.items():
        rows = pa.StructArray.from_arrays([pa.array(c) for c in table.values()], list(table))
        if len(rows):
            columns[name] = pa.ListArray.from_arrays([0, len(rows)], rows)
    return pa.table(columns)


def of_windows(table: pa.Table, windows: Sequence[int]) -> pa.Table:
    return table.filter(pc.field("window").isin(pa.array(windows, pa.int64())))


def labelled(table: pa.Table, **labels: object) -> pa.Table:
    """The table with a constant column in front for each label, the last one first."""
    for name, label in labels.items():
        table = table.add_column(0, name, pa.repeat(label, len(table)))
    return table


def _merged(stored: pa.Table | None, fresh: Iterable[pa.Table], windows: list[int]) -> pa.Table:
    kept = [] if stored is None else [stored.filter(~pc.field("window").isin(windows))]
    return pa.concat_tables([*kept, *fresh], promote_options="permissive").sort_by("window")


def _parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return sink.getvalue().to_pybytes()
