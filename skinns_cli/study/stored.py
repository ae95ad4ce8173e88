"""One fit out of a study's output folder, ready to use again."""

from dataclasses import dataclass, replace
from pathlib import Path

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.common.files import file_hash
from skinns_cli.common.manifest import FORMAT_VERSION
from skinns_cli.estimation.inference.estimate import Inference
from skinns_cli.execution.status import as_ranges
from skinns_cli.execution.store import RollingFits
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Fit
from skinns_cli.study.folder import StudyFolder, StudyModel
from skinns_cli.study.market_view import MarketView
from skinns_cli.study.plan import PlannedModel, plan
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.user_model import UserModel
from skinns_cli.study.worker import restored


@dataclass(frozen=True)
class StoredFit:
    settings: StudySettings
    planned: PlannedModel
    fits: RollingFits  # of its window alone
    fit: Fit


def stored_fit(output: Path | str, model: str, window: int) -> StoredFit:
    folder = StudyFolder.open(output)
    listed = {found.model: found for found in folder.models if found.sweep is None}
    if model not in listed:
        hint = suggestion(model, listed) if listed else "Run `skinns roll` first."
        raise UserError(f"{output} holds no fits of '{model}'. {hint}")
    every, again = listed[model].fits(folder.root), f"`skinns roll --output {output}`"
    if (status := every.only([window]).statuses()[window]) is None:
        done = [number for number, found in every.statuses().items() if found]
        has = f"it has {as_ranges(done)}" if done else "it has none"
        raise UserError(
            f"{output} has no whole fit of {model} on window {window}; {has}. Choose one of "
            f"those, or fit what is missing or damaged with {again}."
        )
    if status.failure:
        raise UserError(f"{model} failed on window {window}: {status.failure}. Choose another.")
    settings = folder.settings.model_copy(update={"sweep": {}})
    panel = (folder.panel, Panel(folder.panel).summary)
    planned = plan(settings, [model], str(window), lambda _: panel, folder.models)[-1]
    if changed := _changed(folder, listed[model], planned):
        raise UserError(f"{changed} has changed since {model} was fitted. Run {again}.")
    fits = every.only([window])
    fit = restored(fits.arrays()[window])
    if isinstance(own := planned.spec.model(), UserModel):  # its object is not stored
        history = MarketView(planned.panel).history(planned.windows[window], own.needs)
        fit = replace(own.fit([history], planned.spec.context())[0], tensors=fit.tensors)
        if fit.failure:
            raise UserError(f"{model} could not be fitted to window {window} again: {fit.failure}")
    return StoredFit(settings, planned, fits, fit)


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
    return (
        "" if is_readable and not (is_current and planned.listing.key != stored.key) else "skinns"
    )


def stored_inference(output: Path | str, model: str, window: int) -> Inference:
    """The estimate and covariance of a fit that was made with `inference=true`."""
    stored = stored_fit(output, model, window)
    if not (table := dict(stored.fits.tables()).get("parameters")):
        raise UserError(f"{model} has no structural parameters. Choose a model that has.")
    if "inference" not in table.column_names and stored.planned.spec.settings.inference:
        raise UserError(f"Standard errors are unavailable for {model}. Choose another model.")
    if "inference" not in table.column_names:
        raise UserError(
            f"{model} was fitted without standard errors. "
            f"Run `skinns roll --output {output} --set inference=true`."
        )
    return Inference.restored(table["parameter"].to_pylist(), stored.fit.tensors)
