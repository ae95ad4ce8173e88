"""One fit out of a study's output folder, ready to use again."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.common.files import file_hash
from skinns_cli.common.manifest import FORMAT_VERSION
from skinns_cli.estimation.inference.estimate import Inference
from skinns_cli.estimation.network import as_state
from skinns_cli.execution.status import as_ranges
from skinns_cli.execution.store import RollingFits
from skinns_cli.extensions.user_model import UserModel
from skinns_cli.market.panel import Panel, PanelSummary
from skinns_cli.market.settings import DataSettings
from skinns_cli.models import extent
from skinns_cli.models.base import Fit, History
from skinns_cli.study.folder import StudyFolder, StudyModel
from skinns_cli.study.market_view import MarketView
from skinns_cli.study.plan import PlannedModel, plan
from skinns_cli.study.schedule import Window
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.span import Span, span_window

LATEST = "latest"


@dataclass(frozen=True)
class StoredFit:
    settings: StudySettings
    planned: PlannedModel
    window: Window
    fits: RollingFits  # of that window alone
    fit: Fit

    def history(self) -> History:
        """What the model was fitted to."""
        needs = self.planned.spec.model().needs
        return MarketView(self.planned.training_panel).history(self.window, needs)


def stored_fit(output: Path | str, model: str, window: int | str = LATEST) -> StoredFit:
    """`window` is a rolling window's number, the last day of a span, or "latest"."""
    folder = StudyFolder.open(output)
    listed, number = _chosen(folder, model, str(window).strip().lower())
    command = "fit" if listed.span else "roll"
    every, again = listed.fits(folder.root), f"`skinns {command} --output {quote(str(output))}`"
    if (status := every.only([number]).statuses()[number]) is None:
        done = [number for number, found in every.statuses().items() if found]
        has = f"it has {as_ranges(done)}" if done else "it has none"
        raise UserError(
            f"{output} has no whole fit of {listed.label} on window {number}; {has}. Choose one of "
            f"those, or fit what is missing or damaged with {again}."
        )
    if status.failure:
        raise UserError(f"{listed.label} failed on window {number}: {status.failure}.")
    settings = folder.settings.model_copy(update={"sweep": {}})

    def panel_of(data: DataSettings) -> tuple[Path, PanelSummary]:
        path = folder.panel if data == settings.data else folder.sweep_panel(data, settings.data)
        return path, Panel(path).summary

    planned = plan(settings, [model], listed.span or str(number), panel_of, folder.listed)[-1]
    if changed := _changed(folder, listed, planned):
        raise UserError(f"{changed} has changed since {model} was fitted. Run {again}.")
    fits = every.only([number])
    fit = Fit(as_state(fits.arrays()[number]))
    stored = StoredFit(settings, planned, planned.windows[number], fits, fit)
    if not extent.has_extent(fit):
        fit = replace(fit, tensors=fit.tensors | extent.training_extent(stored.history().quotes))
    if isinstance(own := planned.spec.model(), UserModel):  # its object is not stored
        fit = replace(own.fit([stored.history()], planned.spec.context())[0], tensors=fit.tensors)
        if fit.failure:
            raise UserError(f"{model} could not be fitted to window {number} again: {fit.failure}")
    return replace(stored, fit=fit)


def _chosen(folder: StudyFolder, model: str, window: str) -> tuple[StudyModel, int]:
    """The latest fit is the span that was asked for last, or else the last window asked for."""
    main = [listed for listed in folder.listed if listed.sweep is None]
    if not (own := [listed for listed in main if listed.model == model]):
        names = [listed.model for listed in main]
        hint = suggestion(model, names) if names else "Run `skinns fit` or `skinns roll` first."
        raise UserError(f"{folder.root} holds no fits of '{model}'. {hint}")
    spans, rolling = ([listed for listed in own if bool(listed.span) == b] for b in (True, False))
    if window.isdecimal():
        if not rolling:
            raise UserError(f"{folder.root} has no rolling windows of {model}. Leave out --window.")
        return rolling[0], int(window)
    last = window
    with suppress(UserError):  # a month's last trading day stands for the month's end
        last = str(span_window(Span.parse(None, window), Panel(folder.panel), 1).training_days[1])
    ending = [s for s in spans if window == LATEST or (s.span and last == s.span.last)]
    if not (found := ending or (rolling if window == LATEST else [])):
        ends = [f"'{s.span.last}'" for s in spans if s.span] + ["a number"] * bool(rolling)
        raise UserError(
            f"{folder.root} has no fit of {model} that ends on {window}. For --window give "
            f"{', '.join(dict.fromkeys(ends))} or '{LATEST}'."
        )
    return found[-1], max(found[-1].window_numbers)


def _changed(folder: StudyFolder, stored: StudyModel, planned: PlannedModel) -> str:
    """What keeps today's code from predicting with the stored fit, or nothing."""
    source, model = planned.spec.source, planned.spec.model()
    # Format 1 made its keys in another way, and hashed a user's file without its helpers.
    is_current = folder.manifest["format_version"] == FORMAT_VERSION
    if source and stored.knowledge_hash != (source.hash if is_current else file_hash(source.path)):
        return f"{source.path}, or a module that it imports,"
    if planned.panel_hash != folder.manifest["data"]["panel"]:
        return str(folder.panel)
    is_readable = model.first_readable_version <= stored.version <= model.version
    has_other_key = is_current and planned.listing.key != stored.key
    return "skinns" if has_other_key or not is_readable else ""


def stored_inference(output: Path | str, model: str, window: int | str = LATEST) -> Inference:
    """The estimate and covariance of a fit that was made with `inference=true`."""
    stored = stored_fit(output, model, window)
    if not (table := dict(stored.fits.tables()).get("parameters")):
        raise UserError(f"{model} has no structural parameters. Choose a model that has.")
    if "inference" not in table.column_names and stored.planned.spec.settings.inference:
        raise UserError(f"Standard errors are unavailable for {model}. Choose another model.")
    if "inference" not in table.column_names:
        raise UserError(
            f"{model} was fitted without standard errors. "
            f"Run `skinns roll --output {quote(str(output))} --set inference=true`."
        )
    return Inference.restored(table["parameter"].to_pylist(), stored.fit.tensors)
