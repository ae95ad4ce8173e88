"""Fitting a model to splits of a panel, in this process and with no folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from skinns_cli.common.errors import UserError
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Context, Fit, History, Model
from skinns_cli.models.extent import training_extent
from skinns_cli.study.planning.catalogue import ModelSpec, chosen_specs
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.schedule import block_places
from skinns_cli.study.windows.split import Split


def fit_histories(model: Model, context: Context, histories: Sequence[History]) -> list[Fit]:
    """A fit for each history, which records the extent of its training quotes."""
    by_number = {history.window: history for history in histories}
    # A block always trains at full width with each window in its own place, so that a window's
    # last digits do not depend on which of its neighbours were asked for.
    places = block_places(by_number) if model.batched else list(by_number)
    fitted = model.fit([by_number.get(place, histories[0]) for place in places], context)
    fits = dict(zip(places, fitted, strict=True))
    return [_with_extent(fits[history.window], history) for history in histories]


def fit_split(
    spec: ModelSpec,
    market: MarketView,
    split: Split,
    device: str = "cpu",
    parents: Mapping[str, Fit] | None = None,
) -> tuple[Fit, History]:
    """The fit, and what it was given."""
    model = spec.model()
    history = replace(market.history(split, model.needs), parents=parents or {})
    return fit_histories(model, spec.context(device, market.shared), [history])[0], history


def fit_model(
    settings: StudySettings, name: str, panel: Panel, split: Split
) -> tuple[ModelSpec, Fit, History]:
    """Fit the named model, after those that it starts from. A fit that fails is refused."""
    market, fits = MarketView(panel), dict[str, Fit]()
    for each, spec in chosen_specs(settings, [name], panel.summary.fitted_side).items():
        parents = {parent: fits[parent] for parent in spec.model().needs.parents}
        device = spec.device_alone(settings.device)
        fits[each], history = fit_split(spec, market, split, device, parents)
        if fits[each].failure:
            raise UserError(f"{each} could not be fitted: {fits[each].failure}.")
    return spec, fits[name], history


def _with_extent(fit: Fit, history: History) -> Fit:
    return replace(fit, tensors=fit.tensors | training_extent(history.quotes))
