"""The lambda of each window, when `training.lambda` names a rule."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation import weighting
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.thinning import day_rows
from skinns_cli.models.base import Context, Fit, History, Model, as_calls

_VALIDATION_QUOTES = 10_000


def with_weights(fits: list[Fit], weights: float | Tensor) -> list[Fit]:
    """The fits with a `lambda` statistic, if a rule chose one for each window."""
    if not isinstance(weights, Tensor):
        return fits
    return [
        replace(fit, statistics={**fit.statistics, "lambda": float(f"{weight:.6g}")})
        for fit, weight in zip(fits, weights.tolist(), strict=True)
    ]


def forward_validation(
    trial_with: Callable[[float], Model], histories: Sequence[History], context: Context
) -> Tensor:
    """The lambda [windows] whose fit to a window's earlier days prices its later days best."""
    splits = [_split_in_time(history.quotes) for history in histories]
    earlier = [replace(h, quotes=split[0]) for h, split in zip(histories, splits, strict=True)]

    def validation_error(weight: float) -> Tensor:
        trial = trial_with(weight)
        errors = []
        fits = trial.fit(earlier, context)
        for fit, history, (_, later) in zip(fits, histories, splits, strict=True):
            calls = trial.training_calls(fit, later, history, context)
            errors.append((calls - as_calls(later, context.side)[1]).square().mean())
        return torch.stack(errors)

    return weighting.best_weight(validation_error)


def _split_in_time(quotes: Quotes) -> tuple[Quotes, Quotes]:
    """The earlier and the later days' quotes. A window of one day is used as both."""
    days = day_rows(quotes)
    edge = days[-max(1, round(len(days) * weighting.VALIDATION_SHARE))].start
    later = np.unique(np.linspace(edge, len(quotes) - 1, _VALIDATION_QUOTES).astype(int))
    return quotes[: edge or None], quotes[later]
