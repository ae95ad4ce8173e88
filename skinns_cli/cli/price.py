"""The `price` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from skinns_cli.cli import options
from skinns_cli.common.errors import UserError
from skinns_cli.common.files import atomic
from skinns_cli.common.ownership import refusal

_OWN_COLUMNS = {"implied_volatility", "out_of_range", "outside"}


def price(
    model: Annotated[str, Option(metavar="NAME", help="A model that the study has fitted.")],
    window: Annotated[int, Option(min=1, metavar="N", help="The window whose fit to use.")],
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The same as --contracts.")
    ] = None,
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
    """Price a file of contracts with a stored fit: price, implied volatility, delta, gamma."""
    from skinns_cli.pipeline.configuration import output_folder

    source = contracts or file
    if source is None or (contracts and file):
        raise UserError("Name one file of contracts, with --contracts FILE.")
    if to is not None:
        _check_destination(to, source, overwrite)

    from skinns_cli.study.price import price_contracts

    priced = price_contracts(output_folder(config, output), model, window, source)
    if to is None:
        priced.to_csv(sys.stdout, index=False)
    else:
        with atomic(to) as scratch:
            write = priced.to_parquet if to.suffix.lower() == ".parquet" else priced.to_csv
            write(scratch, index=False)
    for note in priced.attrs["notes"]:
        print(note, file=sys.stderr)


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
