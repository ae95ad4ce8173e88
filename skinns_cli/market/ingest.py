"""Bringing an output's panel up to date with the user's files."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_hash, write_text
from skinns_cli.common.settings import fingerprint
from skinns_cli.market.panel import SUMMARY, Panel, PanelSummary
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.sources import locate

VERSION = 1  # raise it when the same files would give another panel
STATE = "_state.json"


class PanelChanged(UserError):
    """The data gives other quotes than the stored panel, which may not be replaced."""


def ingest(settings: DataSettings, folder: Path, *, may_replace: bool = True) -> PanelSummary:
    """Make `folder` the panel of `settings`, or leave it whole. The caller holds the lock."""
    fresh, retired = (folder.with_name(f".{folder.name}.{stage}") for stage in ("new", "old"))
    if retired.exists() and not folder.exists():  # killed between the two renames below
        retired.rename(folder)
    sources = locate(settings)
    files = sources.files()
    stamps = [(path, (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in files]
    inputs = fingerprint(VERSION, settings, stamps, sources.simulated)
    previous = _stored_summary(folder)
    if previous and _is_current(folder, inputs):
        return previous

    from skinns_cli.market.build import build_panel

    try:
        for leftover in (fresh, retired):
            shutil.rmtree(leftover, ignore_errors=True)
        fresh.mkdir(parents=True)
        with ThreadPoolExecutor(1) as pool:
            hashes = pool.map(file_hash, files)
            summary = build_panel(settings, sources, fresh)
            summary.sources = dict(zip(map(str, files), hashes, strict=True))
        if previous and previous.hash != summary.hash and not may_replace:
            raise PanelChanged(
                f"The data or its settings have changed: {folder} holds {_outline(previous)}, "
                f"and they now give {_outline(summary)}."
            )
        write_text(fresh / SUMMARY, summary.model_dump_json(indent=1))
        write_text(fresh / STATE, _state(fresh, inputs))
        if folder.exists():
            folder.rename(retired)
        fresh.rename(folder)
        shutil.rmtree(retired, ignore_errors=True)
    finally:
        shutil.rmtree(fresh, ignore_errors=True)
    return summary


def _stored_summary(folder: Path) -> PanelSummary | None:
    try:
        return Panel(folder).summary
    except UserError:
        return None


def _state(folder: Path, inputs: str) -> str:
    stored = {path.name: path.stat() for path in sorted(folder.iterdir()) if path.name != STATE}
    files = {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stored.items()}
    return json.dumps({"inputs": inputs, "files": files})


def _is_current(folder: Path, inputs: str) -> bool:
    state = folder / STATE
    return state.exists() and state.read_bytes() == _state(folder, inputs).encode()


def _outline(summary: PanelSummary) -> str:
    return (
        f"{summary.quotes:,} {summary.side}s from {summary.first_date} to {summary.last_date} "
        f"(panel {summary.hash})"
    )
