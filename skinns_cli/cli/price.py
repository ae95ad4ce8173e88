"""The `price` command."""

import io
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from skinns_cli.cli import options
from skinns_cli.cli.imports import uncollected
from skinns_cli.common.errors import UserError
from skinns_cli.common.files import atomic
from skinns_cli.common.ownership import refusal

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 1 << 15
_FEW_VALUES = ["date", "expiry", "side", "outside", "impossible_in"]  # worth a Parquet dictionary
_OWN_COLUMNS = {"implied_volatility", "out_of_range", "outside"}


def price(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The same as --contracts.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A model that was fitted. [default: the only one]")
    ] = None,
    underlying: Annotated[
        str | None, Option(metavar="NAME", help="That of the contracts that name none.")
    ] = None,
    window: Annotated[
        str,
        Option(
            "--window",
            "--date",
            metavar="N|DATE",
            help="A window's number, or the last day that a fit was made on.",
        ),
    ] = "latest",
    contracts: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Columns date, expiry (or maturity) and strike; optionally side, spot, rate and "
            "dividend_yield.",
        ),
    ] = None,
    to: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv or .parquet file. [default: CSV on standard output]"),
    ] = None,
    config: options.Config = None,
    output: options.Output = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the --to file.")] = False,
) -> None:
    """Price a file of contracts with a stored fit: price, implied volatility and Greeks."""
    from skinns_cli.pipeline.configuration import output_folder

    source = contracts or file
    if source is None or (contracts and file):
        raise UserError("Name one file of contracts, with --contracts FILE.")
    if to is not None:
        _check_destination(to, source, overwrite)

    with uncollected():
        from skinns_cli.valuation.stored_prices import price_contracts

    priced = price_contracts(output_folder(config, output), model, window, source, underlying)
    if to is None:
        sys.stdout.writelines(part.decode() for part in csv_parts(priced))
    elif to.suffix.lower() == ".parquet":
        with atomic(to) as scratch:
            priced.to_parquet(scratch, index=False, use_dictionary=_FEW_VALUES)
    else:
        with atomic(to) as scratch, scratch.open("wb") as written:
            written.writelines(csv_parts(priced))
    for note in priced.attrs["notes"]:
        print(note, file=sys.stderr)


def csv_parts(priced: "pd.DataFrame") -> Iterator[bytes]:
    """The table as CSV text, in parts. Arrow formats numbers many times faster than pandas."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    def plain(column: pa.Array) -> pa.Array:
        if pa.types.is_boolean(column.type):
            return pc.if_else(column, "True", "False")
        return column.cast(pa.date32()) if pa.types.is_timestamp(column.type) else column

    def text(rows: pa.RecordBatch) -> bytes:
        sink, table = io.BytesIO(), pa.table([*map(plain, rows.columns)], rows.column_names)
        bare = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(table, sink, bare)
        return sink.getvalue()

    yield f"{','.join(priced)}\n".encode()
    batches = pa.Table.from_pandas(priced, preserve_index=False).to_batches(_ROWS_AT_ONCE)
    with ThreadPoolExecutor(min(pa.cpu_count(), 4)) as pool:
        yield from pool.map(text, batches)


def _check_destination(to: Path, source: Path, overwrite: bool) -> None:
    if to.exists() and source.exists() and to.samefile(source):
        raise UserError(f"--to is {to}, which is the file of contracts. Choose another name.")
    if to.suffix.lower() not in (".csv", ".parquet") or to.is_dir():
        raise UserError(f"--to is {to}. Name a file that ends in .csv or .parquet.")
    if to.exists() and not overwrite:
        raise UserError(f"--to is {to}, which exists. Choose another name, or add --overwrite.")
    if to.exists() and to.stat().st_size and not _holds_prices(to):
        raise refusal(to, "--overwrite replaces only earlier prices. Choose another --to.")


def _holds_prices(path: Path) -> bool:
    """Whether `price` wrote the file. No other file has its last columns."""
    import pyarrow.parquet as pq

    try:
        if path.suffix.lower() == ".parquet":
            return set(pq.read_schema(path).names) >= _OWN_COLUMNS
        with path.open(encoding="utf-8") as file:
            return set(file.readline(2**16).strip().split(",")) >= _OWN_COLUMNS
    except ValueError:
        return False
