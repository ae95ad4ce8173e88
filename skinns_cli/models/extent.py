"""What a fit's training quotes covered, and which contracts lie outside it."""

import numpy as np
import torch
from torch import Tensor

from skinns_cli.market.quotes import Floats, Quotes, once_for_quotes
from skinns_cli.models.base import Fit, Model
from skinns_cli.pricing.contracts import Contracts

_TAIL = 0.01  # of the quotes on each side, whose strikes are too sparse to have taught the fit
# A window's rates hardly move, so only a network that standardised them is hurt by a small change.
_RATE_MARGIN = 0.01


@once_for_quotes
def training_extent(quotes: Quotes) -> dict[str, Tensor]:
    """The tensors that a stored fit keeps about its training quotes.

    `training_range` is [4, 2]: the lower and upper limits of moneyness, maturity, rate and scaled
    moneyness. `training_days` is the first and last date, in days since 1970.
    """
    moneyness = quotes.strike / quotes.spot
    limits = [
        _without_tails(moneyness),
        *([column.min(), column.max()] for column in (quotes.maturity, quotes.rate)),
        _without_tails(_scaled(moneyness, quotes.maturity)),
    ]
    days = quotes.date.astype(np.int64)
    return {
        "training_range": torch.tensor(limits),
        "training_days": torch.tensor([days.min(), days.max()]),
    }


def training_days(fit: Fit) -> np.ndarray:
    """The first and the last."""
    return fit.tensors["training_days"].numpy().astype("M8[D]")


def outside(model: Model, fit: Fit, contracts: Contracts) -> dict[str, np.ndarray]:
    """For each of moneyness, maturity and rate, the contracts that lie beyond the fit's quotes."""
    moneyness, maturity, rate = (field.numpy() for field in contracts[:3])
    is_standardised = (
        "training.scaling" in model.needs.settings and model.settings.training.scaling == "window"
    )
    margins = np.array([0, 0, 0 if is_standardised else _RATE_MARGIN, 0]) + 1e-8
    inputs = (moneyness, maturity, rate, _scaled(moneyness, maturity))
    beyond = [
        (values < low - margin) | (values > high + margin)
        for values, (low, high), margin in zip(
            inputs, fit.tensors["training_range"].tolist(), margins, strict=True
        )
    ]
    return {"moneyness": beyond[0] | beyond[3], "maturity": beyond[1], "rate": beyond[2]}


def _scaled(moneyness: Floats, maturity: Floats) -> Floats:
    """Short options are quoted over fewer strikes than long ones, roughly as the root of time."""
    return np.log(moneyness) / np.sqrt(maturity)


def _without_tails(values: Floats) -> list[float]:
    ordered, tail = np.sort(values), int(_TAIL * len(values))
    return [ordered[tail], ordered[-1 - tail]]
