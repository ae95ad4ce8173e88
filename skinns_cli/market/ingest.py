"""Bringing an output's panel up to date with the user's files."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import BaseModel

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_hash, file_stamps, write_text
from skinns_cli.common.ownership import rewriting
from skinns_cli.common.settings import fingerprint
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.sources import Source, Sources, locate
from skinns_cli.market.summary import SUMMARY, PanelSummary

VERSION = 3  # of the cleaning; raise it when the same files would give another panel
STATE = "_state.json"


class _PanelState(BaseModel):
    """What a panel was made from, and the size and time of each of its files."""

    inputs: str = ""
    files: dict[str, tuple[int, int]] = {}
    version: int = 1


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
    sources = locate(settings)
    inputs = fingerprint(settings, file_stamps(sources.files()), sources.simulated)
    state, previous = _stored_state(folder), stored_summary(folder)
    if previous and (state.version == VERSION or keep_cleaning):
        now = _state_of(folder, state.files, inputs, state.version)
        if now == state:
            return previous
        if state.version != VERSION and _is_copy(now, state, previous, sources):
            write_text(folder / STATE, now.model_dump_json())
            return previous

    from skinns_cli.market.build import build_panel

    with rewriting(folder, SUMMARY) as fresh:
        with ThreadPoolExecutor(1) as pool:
            hashes = pool.map(file_hash, sources.files())
            summary = build_panel(settings, sources, fresh).summary
            summary.sources = dict(zip(map(str, sources.files()), hashes, strict=True))
        write_text(fresh / SUMMARY, summary.model_dump_json(indent=1))
        if accept and previous:
            accept(Panel(folder), Panel(fresh))
        names = [path.name for path in fresh.iterdir()]
        write_text(fresh / STATE, _state_of(fresh, names, inputs, VERSION).model_dump_json())
    return summary


def panel_of(table: Source, settings: DataSettings) -> Panel:
    """The panel of one table of quotes, cleaned as `ingest` cleans it and kept in memory."""
    from skinns_cli.market.build import build_panel

    return build_panel(settings, locate(settings, table), None)


def has_earlier_cleaning(folder: Path) -> bool:
    return _stored_state(folder).version < VERSION


def _is_copy(now: _PanelState, was: _PanelState, summary: PanelSummary, sources: Sources) -> bool:
    """Whether only times and paths differ, as they do after the panel or its sources are moved."""
    sizes = [{name: size for name, (size, _) in state.files.items()} for state in (now, was)]
    hashes = set(map(file_hash, sources.files()))
    return bool(was.files) and sizes[0] == sizes[1] and hashes == set(summary.sources.values())


def stored_summary(folder: Path) -> PanelSummary | None:
    try:
        return Panel(folder).summary
    except UserError:
        return None


def _stored_state(folder: Path) -> _PanelState:
    try:
        return _PanelState.model_validate_json((folder / STATE).read_bytes())
    except (FileNotFoundError, ValueError):
        return _PanelState()


def _state_of(folder: Path, names: Iterable[str], inputs: str, version: int) -> _PanelState:
    stats = {name: (folder / name).stat() for name in names if (folder / name).exists()}
    files = {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
    return _PanelState(inputs=inputs, files=files, version=version)
