"""Fitting one model to a table of quotes, and loading a saved fit."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from skinns_cli.api.option_fit import OptionFit
from skinns_cli.api.saving import Origin
from skinns_cli.common.config import overridden, validated, with_absolute_paths
from skinns_cli.common.errors import UserError
from skinns_cli.common.saved import SavedFit
from skinns_cli.estimation.threads import one_thread
from skinns_cli.execution.device import workers_for
from skinns_cli.market.filter_settings import TrainingFilters
from skinns_cli.market.ingest import panel_of
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.sources import Source
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pipeline.progress import ConsoleProgress
from skinns_cli.regression.results import Skinn
from skinns_cli.study.fitting import fit_model
from skinns_cli.study.planning.catalogue import Catalogue
from skinns_cli.study.planning.pretrain import pretrain
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.windows.split import Split
from skinns_cli.valuation.fitted import FittedModel

_KINDS: dict[str, Callable[[SavedFit], Any]] = {k.KIND: k.restored for k in (OptionFit, Skinn)}
_USED = {*ModelSettings.model_fields, "knowledge", "device", "data"}
_REPLACED = ("source", "quotes")  # the keys of `data` that the table stands in for


@one_thread()
def fit_options(
    quotes: Source | str, model: str = "Surface", *, settings: Mapping[str, Any] | None = None
) -> OptionFit:
    """Fit `model` to a table of quotes, such as a vendor's raw chain, checked as `ingest` does.

    `settings` are a config's, by dotted key. `fit.notes` says how the table was read, and quotes
    that cannot be right are left out with a warning.
    """
    config = _validated(settings) if settings else StudySettings(data=DataSettings())
    workers_for(config.device, None)
    declared = Catalogue(config.knowledge).spec(model, config, "call")
    panel = panel_of(quotes, config.data.for_one_day())
    (first, last), left_out = panel.dates[[0, -1]], panel.summary.left_out()
    cautions = left_out * bool(panel.lost(first, last) or panel.summary.bad_days)
    notes = [*panel.summary.units, *left_out]
    if declared.model().fits_last_day and first != last:
        first = last
        cautions.append(f"{model} fits one day, so it took the last of {len(panel.dates)}, {last}.")
        notes.append(cautions[-1])
    if declared.model().needs.surrogates:
        pretrain([declared], None, ConsoleProgress())
    config = config.for_one_day() if first == last else config
    spec, fit, history = fit_model(config, model, panel, Split.span(first, last))
    if cautions:
        warnings.warn(" ".join(cautions), stacklevel=3)
    fitted = FittedModel(spec.model(), fit, spec.context(), panel, config.data.date_order)
    return OptionFit(model, Origin(spec, first, last), fitted, history, notes)


def load_fit(path: Path | str) -> OptionFit | Skinn:
    """The fit that `save` wrote to `path`, of whichever kind."""
    saved = SavedFit.read(path)
    if saved.kind not in _KINDS:
        raise UserError(f"{path} holds a fit of kind '{saved.kind}'. Upgrade skinns.")
    return _KINDS[saved.kind](saved)


def _validated(settings: Mapping[str, Any]) -> StudySettings:
    tree = overridden({"data": {}}, settings)
    config = with_absolute_paths(validated(StudySettings, tree, "settings"))
    ignored = sorted(tree.keys() - _USED)
    ignored += [f"data.{key}" for key in _REPLACED if getattr(config.data, key)]
    ignored += ["training.filters"] * (config.training.filters != TrainingFilters())
    if ignored:
        raise UserError(
            f"fit_options would ignore the setting '{ignored[0]}', as it fits one model to the "
            "table that it is given. Remove it, or use run_study."
        )
    return config
