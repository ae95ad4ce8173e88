"""What comes before fitting: the panel and the manifest."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import lock
from skinns_cli.common.manifest import write_manifest
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.progress import Progress
from skinns_cli.market.ingest import PanelChanged, ingest
from skinns_cli.market.panel import PanelSummary
from skinns_cli.study.folder import EXPERIMENT, Entry, StudyFolder
from skinns_cli.study.schedule import as_ranges
from skinns_cli.study.settings import StudySettings

if TYPE_CHECKING:
    from skinns_cli.study.plan import Planned


def prepare_panel(
    settings: StudySettings, folder: StudyFolder, overwrite: bool, progress: Progress
) -> PanelSummary:
    """Bring the panel up to date, and have the folder remember these settings."""
    with lock(folder.root / ".prepare.lock"):
        summary = _ingest(settings, folder, overwrite)
        entries = folder.entries()
        if entries:
            entries = _carried_over(entries, [], settings, folder, summary, progress)
        _remember(settings, folder, summary, entries)
    return summary


def prepare_fits(
    settings: StudySettings,
    folder: StudyFolder,
    models: Sequence[str] | None,
    windows: str | None,
    overwrite: bool,
    progress: Progress,
) -> "list[Planned]":
    """As `prepare_panel`, and add these models and windows to what the folder should hold."""
    from skinns_cli.study.plan import chosen_specs, plan, sweep_points  # imports torch

    for _, point in sweep_points(settings):
        chosen_specs(point, models)  # a misspelt model should not wait for the data
    with lock(folder.root / ".prepare.lock"):
        summary = _ingest(settings, folder, overwrite)
        planned = plan(settings, models, windows, partial(_panel_of, settings, folder, summary))
        asked = [item.entry for item in planned]
        entries = _carried_over(folder.entries(), asked, settings, folder, summary, progress)
        _remember(settings, folder, summary, entries)
    return planned


def _ingest(settings: StudySettings, folder: StudyFolder, overwrite: bool) -> PanelSummary:
    has_fits = bool(folder.entries()) and (folder.root / "fits").exists()
    fitted = folder.manifest()["data"]["panel"] if has_fits and not overwrite else None
    try:
        return ingest(settings.data, folder.panel, fitted=fitted)
    except PanelChanged:
        raise UserError(
            f"{folder.root} holds fits to other quotes than `data` now gives "
            f"({settings.data.source or settings.data.quotes}). Choose another --output, or add "
            "--overwrite to replace its panel and results."
        ) from None


def _panel_of(
    settings: StudySettings, folder: StudyFolder, summary: PanelSummary, point: StudySettings
) -> tuple[Path, PanelSummary]:
    if point.data == settings.data:
        return folder.panel, summary
    path = folder.root / "sweep-panels" / fingerprint(point.data)
    return path, ingest(point.data, path)


def _carried_over(
    earlier: list[Entry],
    asked: list[Entry],
    settings: StudySettings,
    folder: StudyFolder,
    summary: PanelSummary,
    progress: Progress,
) -> list[Entry]:
    """Earlier requests keyed under today's settings, so that no stale fit is ever read.

    Fits of a model's earlier version stay until that model is asked for again.
    """
    from skinns_cli.study.plan import plan

    every_window = settings.model_copy(update={"windows": None})
    panel = partial(_panel_of, settings, folder, summary)
    current: dict[str, Entry] = {}
    for name in dict.fromkeys(entry.model for entry in earlier):
        try:
            items = plan(every_window, [name], None, panel, earlier)
        except UserError:
            continue  # a variant or a knowledge file that the config no longer names
        current |= {item.entry.label: item.entry for item in items}
    wanted = {entry.label: entry for entry in asked}
    kept, changed, superseded = {}, [], []
    for old in earlier:
        new = current.get(old.label)
        if new is None or new.key != old.key:
            changed.append(old.model)
        elif wanted.get(old.label, old).key != old.key:
            superseded.append(old.model)
        elif windows := old.window_numbers & new.window_numbers:
            windows |= wanted[old.label].window_numbers if old.label in wanted else set()
            kept[old.label] = new.model_copy(update={"windows": as_ranges(windows)})
    if changed:
        progress.say(
            f"Settings or data changed for {', '.join(dict.fromkeys(changed))}. The earlier fits "
            "stay in fits/, unused until the settings are changed back."
        )
    if superseded:
        progress.say(
            f"This skinns has a newer version of {', '.join(dict.fromkeys(superseded))}, which "
            "replaces the earlier one in the results. The earlier fits stay in fits/."
        )
    return list((kept | wanted | kept).values())


def _remember(
    settings: StudySettings, folder: StudyFolder, summary: PanelSummary, entries: list[Entry]
) -> None:
    write_manifest(
        folder.root,
        EXPERIMENT,
        settings=settings.model_dump(mode="json"),
        data={"panel": summary.hash, "simulated": summary.simulated, "files": summary.sources},
        models=[entry.model_dump(mode="json") for entry in entries],
    )
