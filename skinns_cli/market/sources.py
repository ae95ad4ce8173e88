"""Which files each table comes from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Union

from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import MANIFEST
from skinns_cli.common.settings import paths_in
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.summary import SUMMARY

if TYPE_CHECKING:
    import pandas as pd

Source = Union[Path, str, "pd.DataFrame", Mapping[str, Any]]  # a file, or a table in memory
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
TABLE_SUFFIXES = (
    *TEXT_SUFFIXES,
    *(".gz", ".bz2", ".zst", ".zip", ".parquet", ".pq", ".dta", ".sas7bdat", ".xlsx"),
)
_NOT_QUOTES = ("secprd", "zerocd", "idxdvd", "distrd", "opinfd", "vix", "readme", "licen")


@dataclass(frozen=True)
class Sources:
    quotes: list[Path]  # or one DataFrame
    spot: list[Path]  # empty if the quote files must supply it
    rates: list[Path] | float | Literal["implied"]  # both are empty if nothing gives them
    dividends: list[Path] | float | Literal["implied"]
    vix: list[Path]
    features: list[Path]
    simulated: bool
    styles: list[Path] = field(default_factory=list)  # OptionMetrics' opinfd
    cash: list[Path] = field(default_factory=list)  # its distrd, even beside an idxdvd

    def files(self) -> list[Path]:
        tables = (self.quotes, self.spot, self.rates, self.dividends, self.vix, self.features)
        lists = (table for table in (*tables, self.styles, self.cash) if isinstance(table, list))
        return list(dict.fromkeys(path for table in lists for path in table))


def locate(settings: DataSettings, table: Source | None = None) -> Sources:
    """A `table` of quotes takes the place of `data.source` and `data.quotes`."""
    source = _source(settings) if table is None else None
    folder = source if source and source.is_dir() else None

    def find(key: str, stem: str, remedy: str | None = None) -> list[Path]:
        if named := getattr(settings, key, None):
            paths = named if isinstance(named, list) else [named]
            return [file for path in paths for file in named_files(path, key)]
        entries = sorted(folder.iterdir()) if folder else []
        files = [file for path in entries if stem in path.name.lower() for file in _tables_in(path)]
        if remedy and not files:
            where = f"{folder} holds no {stem}* file, and " if folder else ""
            raise UserError(f"{where}data.{key} is not set. Set it to {remedy}.")
        return files

    quotes: list[Any]
    if table is not None:
        quotes = [as_source(table)]
    elif source and not folder and not settings.quotes:
        quotes = [source]
    elif not (quotes := find("quotes", "opprcd") or _other_tables(folder, settings)):
        quotes = find("quotes", "opprcd", "your quote files, or name a folder of them with --data")
    rates, dividends = settings.rates, settings.dividends
    if not isinstance(dividends, float | str):
        dividends = find("dividends", "idxdvd") or find("dividends", "distrd")
    return Sources(
        quotes=quotes,
        spot=[] if settings.columns.spot and not settings.spot else find("spot", "secprd"),
        rates=rates if isinstance(rates, float | str) else find("rates", "zerocd"),
        dividends=dividends,
        vix=find("vix", "vix"),
        features=find("features", "") if settings.features else [],
        simulated=table is None and any((p.parent / "simulated.json").exists() for p in quotes),
        styles=find("styles", "opinfd"),
        cash=[] if settings.dividends is not None else find("cash", "distrd"),
    )


def _other_tables(folder: Path | None, settings: DataSettings) -> list[Path]:
    """The folder's tables that are nothing else: not another input, a readme or a study's own."""
    if folder is None:
        return []
    taken = {path.resolve() for path in paths_in(settings.model_dump(exclude={"source"}))}
    # An output folder may lie inside the data folder, or be that folder.
    outputs = {path.parent for path in folder.rglob(MANIFEST)}
    taken |= {path.resolve() for output in outputs for path in output.iterdir() if path.is_dir()}
    taken |= {path.parent.resolve() for path in folder.rglob(SUMMARY)}
    return [
        file
        for entry in sorted(folder.iterdir())
        if not any(stem in entry.name.lower() for stem in _NOT_QUOTES)
        for file in _tables_in(entry)
        if taken.isdisjoint(
            [file.resolve(), *file.resolve().parents[: len(file.parts) - len(folder.parts) - 1]]
        )
    ]


def _source(settings: DataSettings) -> Path | None:
    if settings.source == "simulated":
        if settings.quotes:
            return None  # real quotes must never meet a simulated spot or curve
        from skinns_cli.market.simulation import cached_market

        return cached_market()
    if settings.source and not settings.source.exists():
        raise UserError(
            f"The data source {settings.source} does not exist. "
            "Name a folder of OptionMetrics files, a quote file, or `simulated`."
        )
    return settings.source


def as_source(source: Source) -> "Path | pd.DataFrame":
    """A file's name as a path, and a dict of columns as a DataFrame."""
    import pandas as pd

    if isinstance(source, str | Path):
        return Path(source).expanduser()
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, Mapping):
        kind = type(source).__name__
        raise UserError(f"The table is a {kind}. Give a DataFrame, a dict of columns or a file.")
    is_one_row = all(pd.api.types.is_scalar(value) for value in source.values())
    try:
        return pd.DataFrame([dict(source)] if is_one_row else dict(source))
    except (ValueError, TypeError) as error:
        raise UserError(f"The dict is no table: {error}. Give columns of one length.") from error


def named_files(path: Path, key: str) -> list[Path]:
    if not path.exists():
        raise UserError(f"data.{key}: {path} does not exist. Correct the path.")
    files = _tables_in(path) if path.is_dir() else [path]
    if not files:
        raise UserError(f"data.{key}: {path} holds no file ending in {', '.join(TABLE_SUFFIXES)}.")
    return files


def named(files: list[Path]) -> str:
    """The first file, and how many more there are, for a message."""
    more = f" (with {len(files) - 1} more)" * (len(files) > 1)
    if files and not isinstance(files[0], Path):
        return "The DataFrame"
    return f"{files[0]}{more}" if files else ""


def _tables_in(path: Path) -> list[Path]:
    """Tables at or under `path`, less hidden files and those that Excel and Spark leave."""
    if path.name.startswith((".", "_", "~$")):
        return []
    if path.is_dir():
        return [file for entry in sorted(path.iterdir()) for file in _tables_in(entry)]
    return [path] if path.suffix.lower() in TABLE_SUFFIXES else []
