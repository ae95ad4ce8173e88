"""The lambda of each window, when `training.lambda` names a rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation import weighting
from skinns_cli.estimation.network import Network
from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import Fit, History, contracts_of, prices_of

if TYPE_CHECKING:
    from skinns_cli.models.neural import Neural

_VALIDATION_QUOTES = 10_000


def knowledge_weights(model: "Neural", histories: Sequence[History]) -> float | Tensor:
    """The number that was set, or what its rule chooses [windows]."""
    setting = model.settings.training.knowledge_weight
    if not isinstance(setting, str):
        return setting
    if model.guidance is None:
        return 0.0
    rule = _by_forward_validation if setting == "forward" else _by_variance_ratio
    return rule(model, histories).to(model.device, torch.float32)


def with_weights(fits: list[Fit], weights: float | Tensor) -> list[Fit]:
    """Records a lambda that a rule chose."""
    if not isinstance(weights, Tensor):
        return fits
    return [
        replace(fit, statistics={**fit.statistics, "lambda": float(f"{weight:.6g}")})
        for fit, weight in zip(fits, weights.tolist(), strict=True)
    ]


def _with_training(model: "Neural", **changes: Any) -> "Neural":
    training = model.settings.training.model_copy(update=changes)
    settings = model.settings.model_copy(update={"training": training, "inference": False})
    return replace(model, settings=settings)


def _by_forward_validation(model: "Neural", histories: Sequence[History]) -> Tensor:
    splits = [_split_in_time(history.quotes) for history in histories]
    earlier = [replace(h, quotes=split[0]) for h, split in zip(histories, splits, strict=True)]

    def validation_error(weight: float) -> Tensor:
        trial = _with_training(model, knowledge_weight=weight)
        errors = []
        for fit, (_, later) in zip(trial.fit(earlier), splits, strict=True):
            prices = trial.predict(fit, contracts_of(later), None).price
            assert prices is not None
            errors.append((prices - prices_of(later)).square().mean())
        return torch.stack(errors)

    return weighting.best_weight(validation_error)


def _split_in_time(quotes: Quotes) -> tuple[Quotes, Quotes]:
    """Whole days on each side. A window of one day is its own validation."""
    starts = np.flatnonzero(quotes.date[1:] != quotes.date[:-1]) + 1
    held_days = max(1, round((len(starts) + 1) * weighting.VALIDATION_SHARE))
    edge = starts[-held_days] if len(starts) else 0
    later = np.unique(np.linspace(edge, len(quotes) - 1, _VALIDATION_QUOTES).astype(int))
    return quotes[: edge or None], quotes[later]


def _by_variance_ratio(model: "Neural", histories: Sequence[History]) -> Tensor:
    # At the quotes, since beyond them the pilot is no stand-in for the true function.
    pilot = _with_training(model, knowledge_weight=weighting.PILOT_WEIGHT, collocation="data")
    states = [fit.tensors for fit in pilot.fit(histories)]
    network, phi = Network(states, model.activation, model.device), {}
    if knowledge := model.theory():
        natural = torch.stack([state["phi"] for state in states]).to(network.values)
        phi = ParameterSpace(knowledge.parameters).split(natural)
    return weighting.variance_ratio(network, phi, pilot.problem(histories)[2])
