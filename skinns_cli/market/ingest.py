"""Bringing an output's panel up to date with the user's files."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_hash, file_stamps, write_text
from skinns_cli.common.freshness import Stamp
from skinns_cli.common.ownership import rewriting
from skinns_cli.common.settings import fingerprint
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.sources import Source, Sources, locate
from skinns_cli.market.summary import SUMMARY, PanelSummary

VERSION = 3  # of the cleaning; raise it when the same files would give another panel
STATE = "_state.json"


def ingest(
    settings: DataSettings,
    folder: Path,
    *,
    accept: Callable[[Panel, Panel], None] | None = None,
    keep_cleaning: bool = False,
) -> PanelSummary:
    """Make `folder` the panel of `settings`, or leave it whole. The caller holds the lock.

    `accept` sees the old panel and the new, and may raise to keep the old. With `keep_cleaning`, a
    panel that an earlier skinns made of the same files stays; the caller vouches that the settings
    are the same too.
    """
    sources, state, old = locate(settings), Stamp(folder / STATE), _stored(folder)
    stamps = {str(path): stamp for path, *stamp in file_stamps(sources.files())}
    now = {"method": _method(settings, sources), "sources": stamps}
    held = state.recorded.get("files", {})
    is_whole = state.holds({"files": _stamps(folder, held)})
    is_earlier = has_earlier_cleaning(folder)
    if old and is_whole and state.holds(now) and (keep_cleaning or not is_earlier):
        return old.summary
    if old and is_earlier and keep_cleaning and _is_copy(old, held, sources):
        Stamp.write(folder / STATE, state.recorded | now | {"files": _stamps(folder, held)})
        return old.summary

    from skinns_cli.market.building.build import build_panel  # imports pandas
    from skinns_cli.market.building.resuming import CHECKPOINT, Checkpoint

    with rewriting(folder, SUMMARY) as fresh, ThreadPoolExecutor(1) as pool:
        hashes, checkpoint = {}, None
        is_alike = not is_earlier and state.holds({"method": now["method"]})
        if old and is_whole and is_alike and CHECKPOINT in held:
            before = old.summary.sources
            hashes = {n: before[n] for n in stamps if state.recorded["sources"].get(n) == stamps[n]}
            hashes |= {name: file_hash(Path(name)) for name in stamps.keys() - hashes.keys()}
            changed = [p for p in sources.quotes if hashes[str(p)] != before.get(str(p))]
            checkpoint = Checkpoint(old, sources.quotes, changed)
        hashing = pool.map(lambda name: hashes.get(name) or file_hash(Path(name)), stamps)
        summary = build_panel(settings, sources, fresh, checkpoint).summary
        summary.sources = dict(zip(stamps, hashing, strict=True))
        write_text(fresh / SUMMARY, summary.model_dump_json(indent=1))
        if accept and old:
            accept(old, Panel(fresh))
        files = _stamps(fresh, sorted(path.name for path in fresh.iterdir()))
        Stamp.write(fresh / STATE, now | {"files": files, "version": VERSION})
    return summary


def panel_of(table: Source, settings: DataSettings) -> Panel:
    """The panel of one table of quotes, cleaned as `ingest` cleans it and kept in memory."""
    from skinns_cli.market.building.build import build_panel

    return build_panel(settings, locate(settings, table), None)


def has_earlier_cleaning(folder: Path) -> bool:
    return not Stamp(folder / STATE).holds({"version": VERSION})


def _method(settings: DataSettings, sources: Sources) -> str:
    """A hash of all but the dated files. If it changes, so may any day."""
    kinds = [bool(files) for files in (sources.spot, sources.rates, sources.dividends)]
    chosen = settings.model_dump(mode="json", exclude={"quotes"})
    return fingerprint(chosen, kinds, sources.simulated, file_stamps(sources.styles))


def _is_copy(panel: Panel, held: dict[str, Any], sources: Sources) -> bool:
    """Whether only times and paths differ, as they do after the panel or its sources are moved."""
    assert panel.folder
    sizes = [{n: s[0] for n, s in files.items()} for files in (held, _stamps(panel.folder, held))]
    hashes = set(map(file_hash, sources.files()))
    return bool(held) and sizes[0] == sizes[1] and hashes == set(panel.summary.sources.values())


def _stored(folder: Path) -> Panel | None:
    try:
        return Panel(folder)
    except UserError:
        return None


def _stamps(folder: Path, names: Iterable[str]) -> dict[str, list[int]]:
    """The size and time of each of the panel's files."""
    stats = {name: (folder / name).stat() for name in names if (folder / name).exists()}
    return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}
