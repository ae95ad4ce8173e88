"""The four files, written one underlying at a time in order of underlying and date."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from skinns_cli.evaluation.spreadsheet import as_spreadsheet_text
from skinns_cli.execution.store import RollingFits
from skinns_cli.study.folder import StudyFolder, StudyModel
from skinns_cli.surface_study.folder import FITTED, LeftOut, refused, unfitted

_ROW_GROUP = 2**17
_COUNT, _NUMBER, _TEXT = pa.int64(), pa.float64(), pa.string()
_COLUMNS = {
    "surfaces": {
        **{"days": _COUNT, "delta": _COUNT, "cp_flag": _TEXT},
        **dict.fromkeys(("impl_volatility", "impl_strike", "impl_premium"), _NUMBER),
        **{"volatility_low": _NUMBER, "volatility_high": _NUMBER, "extrapolated": pa.bool_()},
    },
    "moments": {"days": _COUNT}
    | dict.fromkeys(("vix", "variance", "skewness", "kurtosis"), _NUMBER),
    "forwards": {"expiry": pa.date32()} | dict.fromkeys(("maturity", "forward", "rate"), _NUMBER),
    "quality": {
        **{"quotes": _COUNT, "inside": _NUMBER, "rmse_volatility": _NUMBER},
        **{"arbitrage": _COUNT, "status": _TEXT},
    },
}
_DATES = {"surfaces": pa.timestamp("ms")}  # which pandas reads as dates, and not as objects
_SCHEMAS = {
    name: pa.schema({"underlying": _TEXT, "date": _DATES.get(name, pa.date32())} | columns)
    for name, columns in _COLUMNS.items()
}


def write_surfaces(folder: StudyFolder, fits: list[RollingFits], into: Path) -> None:
    """`fits` are those of each listed model."""
    fitted = {m.swept_value: (m, own) for m, own in zip(folder.listed, fits, strict=True)}
    left_out: dict[str, list[LeftOut]] = defaultdict(list)
    for one in refused(folder.manifest):
        left_out[one.underlying].append(one)
    with ExitStack() as files:
        writers = {name: _writer(into, name, files) for name in _SCHEMAS}
        pending: list[pa.Table] = []
        for underlying in sorted({*fitted, *left_out}):
            own = (folder.anew(), *fitted[underlying]) if underlying in fitted else None
            quality = [_reasons([*left_out[underlying], *(unfitted(*own) if own else ())])]
            for name, table in _tables(*own) if own else ():
                if name == "quality":
                    quality.append(table)
                elif name != "surfaces":
                    writers[name].write(table)
                elif sum(map(len, pending := [*pending, table])) >= _ROW_GROUP:
                    writers[name].write(pa.concat_tables(pending).combine_chunks())
                    pending = []
            writers["quality"].write(pa.concat_tables(quality).sort_by("date"))
        if pending:
            writers["surfaces"].write(pa.concat_tables(pending).combine_chunks())


def _writer(folder: Path, name: str, files: ExitStack) -> pq.ParquetWriter | pyarrow.csv.CSVWriter:
    schema = _SCHEMAS[name]
    if name == "surfaces":
        few_values = ["underlying", "date", "days", "delta", "cp_flag"]
        path = folder / "surfaces.parquet"
        return files.enter_context(pq.ParquetWriter(path, schema, use_dictionary=few_values))
    file = files.enter_context((folder / f"{name}.csv").open("wb"))
    file.write(f"{','.join(schema.names)}\n".encode())
    bare = pyarrow.csv.WriteOptions(include_header=False)
    return files.enter_context(pyarrow.csv.CSVWriter(file, schema, write_options=bare))


def _tables(
    folder: StudyFolder, model: StudyModel, fits: RollingFits
) -> Iterator[tuple[str, pa.Table]]:
    dates = folder.panel(model.reads.panel).dates
    for name, stored in fits.tables():
        if name in _SCHEMAS:
            underlying = (
                model.swept_value if name == "surfaces" else as_spreadsheet_text(model.swept_value)
            )
            given = {
                "underlying": pa.repeat(underlying, len(stored)),
                "date": dates[stored["window"].to_numpy() - 1],
                "status": pa.repeat(FITTED, len(stored)),
            }
            columns = [
                given[column] if column in given else _blank_if_nan(stored[column])
                for column in _SCHEMAS[name].names
            ]
            yield name, pa.table(columns, _SCHEMAS[name].names).cast(_SCHEMAS[name])


def _blank_if_nan(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    is_number = pa.types.is_floating(column.type)
    return pa.array(column.to_numpy(), from_pandas=True) if is_number else column


def _reasons(left_out: list[LeftOut]) -> pa.Table:
    rows = [
        {
            "underlying": as_spreadsheet_text(one.underlying),
            "date": np.datetime64(one.date or "NaT", "D").item(),
            "status": as_spreadsheet_text(one.reason),
        }
        for one in left_out
    ]
    return pa.Table.from_pylist(rows, _SCHEMAS["quality"])
