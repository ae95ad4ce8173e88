"""An option fit as the details and arrays of a saved file, and back."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skinns_cli.common.config import validated
from skinns_cli.common.errors import UserError
from skinns_cli.common.saved import SavedFit
from skinns_cli.estimation.network import as_state
from skinns_cli.extensions.user_files import UserFile
from skinns_cli.market.excerpt import excerpt
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Context, Convergence, Fit
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.planning.catalogue import ModelSpec
from skinns_cli.valuation.fitted import FittedModel
from skinns_cli.valuation.judgement import Losses

_MONTHS_LOOKED_BACK = 2  # more than any model's `lookback_days`


class Origin(NamedTuple):
    """What was fitted, and the days whose market a saved fit keeps."""

    spec: ModelSpec
    first: np.datetime64  # of training
    last: np.datetime64  # of testing, or else of training


def to_saved(origin: Origin, fitted: FittedModel) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    spec, fit, needs = origin.spec, fitted.fit, fitted.model.needs
    first, last = np.array(origin[1:], "M8[M]")
    if needs.lookback_days or needs.information == "today":
        files = excerpt(fitted.panel, first - _MONTHS_LOOKED_BACK, last, None)
    else:
        files = excerpt(fitted.panel, first, last, fitted.last_day.date)
    arrays = {f"panel/{name}": np.frombuffer(file, np.uint8) for name, file in files.items()}
    groups = {f"weights/{name}": state for name, state in fitted.context.weights.items()}
    for group, state in (groups | {"fit": fit.tensors}).items():
        arrays |= {f"{group}/{name}": tensor.numpy() for name, tensor in state.items()}
    details = {
        "base": spec.base,
        "version": fitted.model.version,
        "settings": spec.settings.model_dump(mode="json"),
        "side": spec.side,
        "source": spec.source and [str(spec.source.path), spec.source.hash],
        "parameters": {
            name: np.asarray(column).tolist() for name, column in fit.parameters.items()
        },
        "months": [str(first), str(last)],
        "date_order": fitted.date_order,
        "lost": fitted.lost,
    }
    return details, arrays


def from_saved(saved: SavedFit) -> tuple[Origin, FittedModel]:
    details = saved.details
    source = details["source"] and UserFile(Path(details["source"][0]), details["source"][1])
    settings = validated(ModelSettings, details["settings"], "The saved fit")
    spec = ModelSpec(details["base"], settings, details["side"], source)
    model = spec.model()
    if not model.can_read(details["version"]):
        raise UserError(f"This skinns has another version of {spec.base}. Fit it again.")
    panel = Panel.from_files({name: file.tobytes() for name, file in saved.group("panel").items()})
    weights = {name: as_state(saved.group(f"weights/{name}")) for name in model.needs.surrogates}
    ending = details["facts"].get("Converged")
    fit = Fit(
        as_state(saved.group("fit")),
        details["parameters"],
        convergence=ending and Convergence(np.nan, 1, ending == "yes"),
    )
    context, lost = Context(spec.side, weights=weights), Losses(*details.get("lost", ({}, 0)))
    fitted = FittedModel(model, fit, context, panel, details["date_order"], lost)
    return Origin(spec, *np.array(details["months"], "M8[M]")), fitted
