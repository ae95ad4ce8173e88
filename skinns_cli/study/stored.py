"""One fit out of a study's output folder, ready to use again."""

from dataclasses import dataclass
from pathlib import Path

from skinns_cli.common.config import validated
from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.estimation.inference.estimate import Inference
from skinns_cli.execution.store import Unit
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Fit
from skinns_cli.study.folder import StudyFolder
from skinns_cli.study.plan import Planned, plan
from skinns_cli.study.schedule import as_ranges, block_of
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.worker import restored


@dataclass(frozen=True)
class StoredFit:
    settings: StudySettings
    planned: Planned
    unit: Unit
    fit: Fit


def stored_fit(output: Path, model: str, window: int) -> StoredFit:
    folder = StudyFolder(output)
    remembered = folder.manifest()["settings"]
    entries = {entry.model: entry for entry in folder.entries() if entry.sweep is None}
    if model not in entries:
        hint = suggestion(model, entries) if entries else "Run `skinns roll` first."
        raise UserError(f"{output} holds no fits of '{model}'. {hint}")
    entry = entries[model]
    unit = folder.unit(entry.folder, block_of(window))
    again = f"Run `skinns roll --output {output} --models {model} --windows {window}`."
    if (status := unit.statuses().get(window)) is None:
        done = [number for number, found in folder.statuses(entry).items() if found]
        has = f"it has {as_ranges(done)}" if done else "it has none"
        raise UserError(f"{output} has no window {window} of {model}; {has}. Choose one of those.")
    if status.failure:
        raise UserError(f"{model} failed on window {window}: {status.failure}. Choose another.")
    own = {key: value for key, value in remembered.items() if key in StudySettings.model_fields}
    settings = validated(StudySettings, own | {"sweep": {}}, str(output / "manifest.json"))
    panel = (folder.panel, Panel(folder.panel).summary)
    planned = plan(settings, [model], str(window), lambda _: panel, list(entries.values()))[-1]
    if planned.entry.key != entry.key:
        changed = planned.spec.source.path if planned.spec.source else "skinns"
        raise UserError(f"{changed} has changed since {model} was fitted. {again}")
    return StoredFit(settings, planned, unit, restored(unit.arrays()[window]))


def stored_inference(output: Path | str, model: str, window: int) -> Inference:
    """The estimate and covariance of a fit that was made with `inference=true`."""
    stored = stored_fit(Path(output), model, window)
    if not (table := stored.unit.tables().get("parameters")):
        raise UserError(f"{model} has no structural parameters. Choose a model that has.")
    if "inference" not in table.column_names and stored.planned.spec.settings.inference:
        raise UserError(f"Standard errors are unavailable for {model}. Choose another model.")
    if "inference" not in table.column_names:
        raise UserError(
            f"{model} was fitted without standard errors. "
            f"Run `skinns roll --output {output} --set inference=true`."
        )
    labels = table.to_pandas().query("window == @window")["parameter"].tolist()
    return Inference.restored(labels, stored.fit.tensors)
