"""Dividing files of many underlyings, so that each can be ingested by itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_stamps, write_text
from skinns_cli.common.settings import fingerprint
from skinns_cli.market.reading.choice import listed, unmatched
from skinns_cli.market.reading.layouts import Origin, open_quotes
from skinns_cli.market.reading.partition import file_name, held_in, partition
from skinns_cli.market.reading.tables import open_tables
from skinns_cli.market.reading.vocabulary import optional
from skinns_cli.market.settings import DataSettings, DateOrder
from skinns_cli.market.sources import locate
from skinns_cli.market.underlying import UNNAMED, canonical

_VERSION = 1
_EVERY_EXTRA = ("volume", "open_interest", "spot", "rate", "dividend_yield", "maturity")


class _Division(BaseModel):
    """What one file holds, and where each underlying's rows now are."""

    stamp: str = ""
    source: Path
    names: dict[str, list[str]] = {}  # by underlying, all of its names
    copies: dict[str, list[str]] = {}  # by underlying; empty if the file holds only one
    date_order: DateOrder | None = None
    refusal: str = ""


@dataclass
class Underlyings:
    """The data settings of each underlying, and why anything was left out."""

    settings: dict[str, DataSettings] = field(default_factory=dict)
    refusals: list[tuple[str, str]] = field(default_factory=list)  # the underlying, if known
    copied_from: dict[str, Path] = field(default_factory=dict)  # by a copy's file name


def divide(settings: DataSettings, folder: Path) -> Underlyings:
    """Those that `data.secid` names, or all. Only a new or changed file is read, and just once.

    A file of several is copied to one file for each, under `folder`. The caller holds a lock.
    """
    sources = locate(settings)
    folder.mkdir(parents=True, exist_ok=True)
    quotes = [_division(path, "quotes", settings, folder) for path in sources.quotes]
    refusals = [("", division.refusal) for division in quotes if division.refusal]
    readable = [division.source for division in quotes if not division.refusal]
    aliases = _aliases(quotes)
    if not aliases and len(settings.underlyings) > 1:
        raise unmatched(listed(settings.underlyings), "the quotes have no")
    if len(aliases) <= 1 and len(settings.underlyings) <= 1:
        name = next(iter(aliases), None) or "".join(settings.underlyings[:1]) or UNNAMED
        whole = settings.model_copy(update={"quotes": readable}) if refusals else settings
        return Underlyings({name: whole} if readable else {}, refusals)

    unnamed = "names no underlying, and other files name several. Add a column 'ticker'."
    refusals += [
        ("", f"{one.source} {unnamed}") for one in quotes if not one.names and not one.refusal
    ]
    if asked := {canonical(name): name for name in settings.underlyings}:
        for key in asked.keys() - set().union(*aliases.values()):
            refusals.append((asked[key], f"The quotes are of {listed(aliases)}, not this one."))
        aliases = {name: own for name, own in aliases.items() if not own.isdisjoint(asked)}
    yields = sources.dividends if isinstance(sources.dividends, list) else []
    tables = {"quotes": quotes} | {
        key: [_division(path, "small", settings, folder) for path in files]
        for key, files in (("spot", sources.spot), ("cash", sources.cash), ("dividends", yields))
    }
    places = {key: _places(own, folder, key != "quotes") for key, own in tables.items()}
    orders = {division.date_order for division in quotes} - {None}
    order = orders.pop() if len(orders) == 1 else settings.date_order
    shared = settings.model_copy(update={"secid": None, "date_order": order})
    divisions = [division for own in tables.values() for division in own]
    _forget_others(folder, {division.source for division in divisions})
    return Underlyings(
        {name: _own_settings(shared, name, aliases[name], places) for name in sorted(aliases)},
        refusals,
        {copy.name: one.source for one in divisions for copy in _copies(one, folder)},
    )


def _aliases(quotes: list[_Division]) -> dict[str, set[str]]:
    """Every name of each underlying, under its first spelling."""
    aliases: dict[str, set[str]] = {}
    spelling: dict[str, str] = {}
    for division in quotes:
        for name, own in division.names.items():
            aliases.setdefault(spelling.setdefault(canonical(name), name), set()).update(own)
    return aliases


def _own_settings(
    shared: DataSettings, name: str, aliases: set[str], places: dict[str, dict[str, list[Path]]]
) -> DataSettings:
    keys = [canonical(name), *sorted(aliases)]  # its id first, since tickers are reused
    files: dict[str, Any] = {}
    for table, by_name in places.items():
        if known := [key for key in keys if key in by_name]:
            files[table] = by_name[known[0]]
    # An index has yields and a stock has cash. One in neither table has only its quotes.
    if (cash := files.pop("cash", None)) or places["dividends"]:
        files.setdefault("dividends", cash or "implied")
    return shared.model_copy(update=files)


def _places(divisions: list[_Division], folder: Path, by_any_name: bool) -> dict[str, list[Path]]:
    """The files that hold each underlying, by its canonical name."""
    places: dict[str, dict[Path, None]] = {}
    for division in divisions:
        for name, aliases in division.names.items():
            files = [folder / copy for copy in division.copies.get(name, ())]
            for key in aliases if by_any_name else [canonical(name)]:
                own = files if division.copies else [division.source]
                places.setdefault(key, {}).update(dict.fromkeys(own))
    return {key: list(files) for key, files in places.items()}


def _division(path: Path, table: str, settings: DataSettings, folder: Path) -> _Division:
    stem = fingerprint(path, table)
    reading = settings.model_dump(include={"columns", "date_order", "secid", "clock"})
    stamp = fingerprint(_VERSION, file_stamps([path]), reading)
    earlier = _stored(record := folder / f"{stem}.json")
    if earlier and earlier.stamp == stamp and all(map(Path.exists, _copies(earlier, folder))):
        return earlier
    division = _Division(stamp=stamp, source=path)
    try:
        _read(division, list(_origins(path, table, settings)), folder, stem)
    except UserError as error:
        division = _Division(stamp=stamp, source=path, refusal=str(error))
    write_text(record, division.model_dump_json())
    for copy in set(_copies(earlier, folder)) - set(_copies(division, folder)) if earlier else ():
        copy.unlink(missing_ok=True)
    return division


def _origins(path: Path, table: str, settings: DataSettings) -> Iterator[tuple[Origin, list[int]]]:
    """Each of the file's tables, with the positions of the columns that a copy needs."""
    if table == "quotes":
        for origin in open_quotes(path, settings, _EVERY_EXTRA, may_lack_spot=True):
            yield origin, sorted({origin.table.position(name) for name in origin.used})
        return
    for own in open_tables(path, optional("date", "secid", "underlying", "symbol")):
        own.remove("date")
        header = list(own.sheet.header)
        once = [at for at, cell in enumerate(header) if cell and header.count(cell) == 1]
        yield Origin(own, DataSettings()), once


def _read(
    division: _Division, origins: list[tuple[Origin, list[int]]], folder: Path, stem: str
) -> None:
    held = [held_in(origin, most=1) for origin, _ in origins]
    if len({canonical(name) for names in held for name in names}) > 1:
        for number, (origin, positions) in enumerate(origins):
            asked = set(map(canonical, origin.settings.underlyings))
            copy = f"{stem}-{number}.parquet"
            held[number] = partition(origin, positions, folder, copy, asked)
            division.date_order = division.date_order or origin.table.shown_date_order()
            for name, aliases in held[number].items():
                own = division.copies.setdefault(name, [])
                own += [f"{file_name(name)}/{copy}"] * (not asked or not aliases.isdisjoint(asked))
    for names in held:
        for name, aliases in names.items():
            division.names[name] = sorted({*aliases, *division.names.get(name, ())})


def _forget_others(folder: Path, sources: set[Path]) -> None:
    """Remove the copies of files that are no longer among the data."""
    for record in folder.glob("*.json"):
        if (division := _stored(record)) and division.source not in sources:
            for path in (*_copies(division, folder), record):
                path.unlink(missing_ok=True)


def _copies(division: _Division, folder: Path) -> list[Path]:
    return [folder / copy for copies in division.copies.values() for copy in copies]


def _stored(record: Path) -> _Division | None:
    try:
        return _Division.model_validate_json(record.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
