"""What comes before fitting: the panel, and the models that the manifest is to list."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import Manifest
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.status import as_ranges
from skinns_cli.market.ingest import PanelChanged, has_earlier_cleaning, ingest
from skinns_cli.market.panel import PanelSummary
from skinns_cli.market.settings import DataSettings
from skinns_cli.study.folder import StudyFolder, StudyModel
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.span import Span
from skinns_cli.study.upgrade import upgraded

if TYPE_CHECKING:
    from skinns_cli.study.plan import PlannedModel


def prepare(
    settings: StudySettings,
    folder: StudyFolder,
    models: Sequence[str] | None,
    windows: str | Span | None,
    overwrite: bool,
    progress: Progress,
) -> tuple[Manifest, "list[PlannedModel]"]:
    """Bring the panel up to date. Return the manifest's content, and the requested models."""
    folder = upgraded(folder, settings)
    summary = _ingest(settings.data, folder, overwrite, progress)
    data = {"panel": summary.hash, "simulated": summary.simulated, "files": summary.sources}
    content: Manifest = {"data": data, "models": []}
    if models == () and not folder.listed:
        return content, []
    from skinns_cli.study.plan import plan, replanned  # imports torch

    def panel_of(point: DataSettings) -> tuple[Path, PanelSummary]:
        if point == settings.data:
            return folder.panel, summary
        path = folder.sweep_panel(point, settings.data)
        return path, ingest(point, path, keep_cleaning=not overwrite)

    planned = [] if models == () else plan(settings, models, windows, panel_of)
    current = replanned(settings, folder.listed, panel_of)
    listed = _merged(folder.listed, current, [item.listing for item in planned], progress)
    return content | {"models": [model.model_dump(mode="json") for model in listed]}, planned


def _ingest(
    data: DataSettings, folder: StudyFolder, overwrite: bool, progress: Progress
) -> PanelSummary:
    if overwrite or not folder.manifest:
        return ingest(data, folder.panel)
    has_fits = bool(folder.listed) and (folder.root / "fits").exists()
    fitted = folder.manifest["data"]["panel"] if has_fits else None
    is_alike = _without_paths(data) == _without_paths(folder.settings.data)
    try:
        summary = ingest(data, folder.panel, fitted=fitted, keep_cleaning=is_alike)
    except PanelChanged:
        raise UserError(
            f"{folder.root} holds fits to other quotes than `data` now gives "
            f"({data.source or data.quotes}). Choose another --output, or add "
            "--overwrite to replace its panel and results."
        ) from None
    if has_earlier_cleaning(folder.panel):
        progress.say("The panel keeps an earlier skinns's cleaning. --overwrite cleans it anew.")
    return summary


def _without_paths(data: DataSettings) -> list[object]:
    """The files may have moved. Their content is compared in their place."""
    return [None if isinstance(value, Path | list) else value for _, value in data]


def _merged(
    earlier: list[StudyModel],
    current: dict[str, StudyModel],
    asked: list[StudyModel],
    progress: Progress,
) -> list[StudyModel]:
    """`asked`, and the `earlier` models whose keys are still `current`.

    So no stale fit is ever read. An earlier version of a model stays until it is asked for again.
    """
    wanted = {model.label: model for model in asked}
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
            "stay in fits/, and return if the same settings and quotes do."
        )
    if superseded:
        progress.say(
            f"This skinns has a newer version of {', '.join(dict.fromkeys(superseded))}, which "
            "replaces the earlier one in the results. The earlier fits stay in fits/."
        )
    merged = kept | wanted | kept
    # The span that was asked for last is the latest fit, which `price` takes by default.
    return sorted(merged.values(), key=lambda model: bool(model.span) and model.label in wanted)
