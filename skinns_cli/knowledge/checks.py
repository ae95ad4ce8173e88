"""A trial of a user's knowledge, so that a mistake in it is reported before any fit."""

import re

import torch

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.parameters import Parameter, ParameterSpace
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.fourier import FourierKnowledge
from skinns_cli.pricing.contracts import Contracts

_WINDOWS = 2
_MATURITIES, _MONEYNESS = (0.1, 0.5, 1.0), (0.8, 0.95, 1.0, 1.2)
_DRIFT_TOLERANCE = 1e-4


def check_name(name: object) -> None:
    """Raises UserError unless the name of a user's class can be part of a folder's name."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w+-]{0,39}", name):
        raise UserError(f"name is {name!r}. Use letters, digits, _, + and -.")


def check_knowledge(knowledge: Knowledge) -> None:
    """Raises UserError, or whatever the knowledge's own code raises."""
    name, declared = knowledge.name, getattr(knowledge, "parameters", None)
    check_name(name)
    if not isinstance(declared, list | tuple) or {type(p) for p in declared} != {Parameter}:
        raise UserError(f"`parameters` of {name} must be a tuple of Parameter.")
    if len({parameter.name for parameter in declared}) < len(declared):
        raise UserError(f"two parameters of {name} have the same name. Change one.")
    if type(knowledge).price is Knowledge.price and type(knowledge).pricer is Knowledge.pricer:
        raise UserError(f"{name} has no method `price`. Define price(self, contracts, phi).")
    _check_prices(knowledge)
    if isinstance(knowledge, FourierKnowledge):
        _check_drift(knowledge)


@torch.enable_grad()
def _check_prices(knowledge: Knowledge) -> None:
    space = ParameterSpace(knowledge.parameters)
    start = space.start.repeat(_WINDOWS, 1).requires_grad_()
    maturity = torch.tensor(knowledge.maturities or _MATURITIES)[:, None].repeat(_WINDOWS, 1, 1)
    moneyness = torch.tensor(knowledge.moneyness or _MONEYNESS) * torch.ones_like(maturity)
    rate, dividend_yield = torch.full_like(moneyness, 0.03), torch.full_like(maturity, 0.01)
    pricer = knowledge.pricer(Contracts(moneyness, maturity, rate, dividend_yield))
    prices = pricer(space.split(start))
    if not isinstance(prices, torch.Tensor) or prices.shape != moneyness.shape:
        raise UserError(
            f"{knowledge.name} gave a {type(prices).__name__} of shape "
            f"{tuple(getattr(prices, 'shape', ()))}. Return a tensor of {tuple(moneyness.shape)}, "
            "which is [windows, maturities, strikes]."
        )
    if not prices.requires_grad:
        raise UserError(f"{knowledge.name} has no gradient in phi. Write it with torch alone.")
    (gradient,) = torch.autograd.grad(prices.sum(), start)
    if not (prices.isfinite().all() and gradient.isfinite().all()):
        raise UserError(
            f"{knowledge.name} has a price or a gradient that is not finite at its parameters' "
            "starts. Check the formula, or change the starts."
        )


def _check_drift(knowledge: FourierKnowledge) -> None:
    space = ParameterSpace(knowledge.parameters, dtype=torch.float64)
    year = torch.ones(1, 1, 1, dtype=torch.float64)
    drift = knowledge.log_characteristic(-1j * year, year, space.split(space.start[None]))
    # A formula that is 0/0 at exactly this point gives NaN, which passes.
    if drift.abs().max() > _DRIFT_TOLERANCE:
        raise UserError(
            f"log_characteristic of {knowledge.name} is {drift.real.max():.3g} at u = -i, so the "
            "forward is no martingale. Compensate the drift so that it is zero there."
        )
