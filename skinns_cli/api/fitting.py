"""Fitting one model to a table of quotes, and loading a saved fit."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from skinns_cli.api.option_fit import OptionFit
from skinns_cli.common.config import overridden, validated, with_absolute_paths
from skinns_cli.common.errors import UserError
from skinns_cli.common.saved import SavedFit
from skinns_cli.estimation.threads import one_thread
from skinns_cli.execution.device import workers_for
from skinns_cli.market.excerpt import excerpt
from skinns_cli.market.ingest import panel_of
from skinns_cli.market.settings import TrainingFilters
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pipeline.progress import ConsoleProgress
from skinns_cli.regression.results import Skinn
from skinns_cli.study.batches import option_batches
from skinns_cli.study.catalogue import requested_specs
from skinns_cli.study.folder import MAIN_PANEL, StudyFolder
from skinns_cli.study.plan import Planner
from skinns_cli.study.pretrain import pretrain
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.split import Split
from skinns_cli.study.stored import stored_fit
from skinns_cli.study.worker import fit_here

_KINDS: dict[str, Callable[[SavedFit], Any]] = {k.KIND: k.restored for k in (OptionFit, Skinn)}
_USED = {*ModelSettings.model_fields, "knowledge", "device", "data.side", "data.date_order"}


@one_thread()
def fit_options(
    quotes: pd.DataFrame | Path | str, model: str, *, settings: Mapping[str, Any] | None = None
) -> OptionFit:
    """Fit `model` to all of `quotes`. `settings` are a config's, by dotted key.

    The columns are date, strike, maturity or expiry, mid, spot, rate, dividend_yield and
    optionally side. Quotes that cannot be right are left out, with a warning.
    """
    config = _validated(settings or {})
    workers_for(config.device, None)
    pretrain(requested_specs(config, [model]), None, ConsoleProgress())
    scratch = TemporaryDirectory(prefix="skinns-")
    root, panel = Path(scratch.name), panel_of(quotes, config.data.for_one_day())
    notes, left_out = panel.summary.units, panel.summary.left_out()
    (root / MAIN_PANEL).mkdir()
    for name, content in excerpt(panel, *panel.dates[[0, -1]].astype("M8[M]"), None).items():
        (root / MAIN_PANEL / name).write_bytes(content)
    for note in left_out:
        warnings.warn(note, stacklevel=3)
    folder = StudyFolder(root, {})
    days = Split.span(*folder.panel().dates[[0, -1]])
    planned = Planner(folder, lambda _: MAIN_PANEL).span(config, [model], days)
    fit_here(option_batches(config, folder, planned))
    if (status := folder.fits(planned[-1].listing).statuses()[1]) and status.failure:
        raise UserError(f"{model} could not be fitted: {status.failure}.")
    listed = StudyFolder(root, {"models": [item.listing.model_dump() for item in planned]})
    fit = OptionFit.of(stored_fit(listed, model))
    fit.notes, fit._scratch = [*notes, *left_out], scratch
    return fit


def load_fit(path: Path | str) -> OptionFit | Skinn:
    """The fit that `save` wrote to `path`, of whichever kind."""
    saved = SavedFit.read(path)
    if saved.kind not in _KINDS:
        raise UserError(f"{path} holds a fit of kind '{saved.kind}'. Upgrade skinns.")
    return _KINDS[saved.kind](saved)


def _validated(settings: Mapping[str, Any]) -> StudySettings:
    tree = overridden({"data": {}}, settings)
    config = with_absolute_paths(validated(StudySettings, tree, "settings"))
    keys = [*tree.keys() - {"data"}, *(f"data.{key}" for key in config.data.model_fields_set)]
    keys += ["training.filters"] * (config.training.filters != TrainingFilters())
    if ignored := sorted(set(keys) - _USED):
        raise UserError(
            f"fit_options would ignore the setting '{ignored[0]}', as it fits all the quotes that "
            "it is given. Remove it, or use run_study."
        )
    return config
