"""What comes before fitting: the panels, and the models that the manifest is to list."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from skinns_cli.common.manifest import Manifest
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.status import as_ranges
from skinns_cli.market.panel import Panel
from skinns_cli.study.folder import MAIN_PANEL, StudyFolder, StudyModel
from skinns_cli.study.planning.panels import Panels
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.windows.span import Span

if TYPE_CHECKING:
    from skinns_cli.study.planning.plan import PlannedModel

Prepared = tuple[Manifest, "list[PlannedModel]"]  # the manifest's content, and what to fit


def prepare_study(
    settings: StudySettings,
    before: StudyFolder,
    models: Sequence[str] | None,
    windows: str | None,
    overwrite: bool,
    progress: Progress,
) -> Prepared:
    """With `models` empty, only the data is brought up to date."""
    panels, folder = Panels(before, settings.panel_data, overwrite, progress), before.anew()
    panel = folder.panel(panels(settings.panel_data))
    if models == () and _needs_no_plan(settings, before):
        return content(panel, before.listed), []
    from skinns_cli.study.planning.plan import Planner  # imports torch

    planner = Planner(folder, panels)
    planned = [] if models == () else planner.study(settings, models, windows)
    current = {item.listing.label: item.listing for item in planner.again(settings, before.models)}
    listed = _merged(before.models, current, [item.listing for item in planned], progress)
    return content(panel, [*listed, *(model for model in before.listed if model.span)]), planned


def prepare_span(
    settings: StudySettings,
    before: StudyFolder,
    models: Sequence[str] | None,
    span: Span,
    overwrite: bool,
    progress: Progress,
) -> Prepared:
    """A study in the same folder is left as it is: its settings, its panels and its fits."""
    from skinns_cli.study.planning.plan import Planner

    panels = Panels(before, None if before.models else settings.data, overwrite, progress)
    folder = before.anew()
    planned = Planner(folder, panels).today(settings, models, span)
    asked = {(item.listing.label, item.listing.underlying): item.listing for item in planned}
    kept = [model for model in before.listed if (model.label, model.underlying) not in asked]
    # The span that was asked for last is the latest fit, which `price` takes by default.
    listed = [*kept, *asked.values()]
    own = content(folder.panel(listed[-1].reads.panel), listed)
    if before.models:
        return before.manifest | {"models": own["models"]}, planned
    return own, planned


def content(panel: Panel, listed: Sequence[StudyModel]) -> Manifest:
    summary = panel.summary
    return {
        "data": {"panel": summary.hash, "simulated": summary.simulated, "files": summary.sources},
        "models": [model.model_dump(mode="json") for model in listed],
    }


def _needs_no_plan(settings: StudySettings, before: StudyFolder) -> bool:
    """Whether the listed models are surely as they were, and read no other panel."""
    return not before.models or (
        settings.model_dump(mode="json") == before.manifest["settings"]
        and all(not m.source and m.reads.panels == {MAIN_PANEL} for m in before.models)
    )


def _merged(
    earlier: list[StudyModel],
    current: dict[str, StudyModel],
    asked: list[StudyModel],
    progress: Progress,
) -> list[StudyModel]:
    """`asked`, and the `earlier` models whose settings are still `current`.

    So no stale fit is ever read. An earlier version of a model stays until it is asked for again.
    """
    wanted = {model.label: model for model in asked}
    kept, changed, superseded = {}, [], []
    for old in earlier:
        new = current.get(old.label)
        if new is None or new.settings_key != old.settings_key:
            changed.append(old.model)
        elif wanted.get(old.label, old).key != old.key:
            superseded.append(old.model)
        elif windows := old.window_numbers & new.window_numbers:
            windows |= wanted[old.label].window_numbers if old.label in wanted else set()
            as_fitted = {"key": old.key, "version": old.version, "network": old.network}
            kept[old.label] = new.model_copy(update=as_fitted | {"windows": as_ranges(windows)})
    if changed:
        progress.say(
            f"Settings changed for {', '.join(dict.fromkeys(changed))}. The earlier fits stay in "
            "fits/, and return if the same settings do."
        )
    if superseded:
        progress.say(
            f"This skinns has a newer version of {', '.join(dict.fromkeys(superseded))}, which "
            "replaces the earlier one in the results. The earlier fits stay in fits/."
        )
    return list((kept | wanted | kept).values())
