"""The Black-Scholes-Merton call on a spot of one, its sensitivities and its inverse."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

from skinns_cli.pricing.contracts import Contracts

_ROOT_HALF = math.sqrt(0.5)
_LEAST_MATURITY = 1e-24  # keeps the square root's gradient finite at expiry
_LEAST_DEVIATION = 1e-10
_LEAST_VOLATILITY = 0.01
_CHUNK = 1 << 15  # quotes inverted at once, so that temporaries stay in cache


def black_scholes_call(contracts: Contracts, volatility: Tensor | float) -> Tensor:
    """Price over spot. At expiry it is the payoff, and its gradients are finite."""
    return black_scholes_pricer(contracts)(volatility)


def floored_call(contracts: Contracts, volatility: Tensor) -> Tensor:
    """That price, held at its lower bound. Rounding could leave a put a hair below zero."""
    return black_scholes_call(contracts, volatility).maximum(contracts.forward_value().relu())


def black_scholes_pricer(contracts: Contracts) -> Callable[[Tensor | float], Tensor]:
    """Price over spot as a function of volatility, with all else computed once."""
    half_spot = contracts.discounted_spot() / 2
    half_strike = contracts.moneyness * contracts.discount() / 2
    distance = contracts.log_moneyness() * _ROOT_HALF
    root_maturity = _root(contracts.maturity)
    widening = (contracts.maturity > 0).to(distance.dtype) * (_ROOT_HALF / 2)

    def price(volatility: Tensor | float) -> Tensor:
        deviation = (volatility * root_maturity).clamp(min=_LEAST_DEVIATION)
        centre, spread = distance / deviation, deviation * widening
        return half_spot * (centre - spread).erfc() - half_strike * (centre + spread).erfc()

    return price


def black_scholes_delta(contracts: Contracts, volatility: Tensor | float) -> Tensor:
    """The call's sensitivity to spot."""
    return contracts.discounted_spot() * _normal_cdf(_d1(contracts, volatility))


def black_scholes_vega(contracts: Contracts, volatility: Tensor | float) -> Tensor:
    """The sensitivity of price over spot to volatility."""
    density = _normal_density(_d1(contracts, volatility))
    return contracts.discounted_spot() * density * _root(contracts.maturity)


def floor_volatility(volatility: Tensor) -> Tensor:
    """Keeps a fitted surface above 1%, smoothly. One of 10% or more is all but unchanged."""
    return _LEAST_VOLATILITY + softplus(volatility - _LEAST_VOLATILITY, beta=100)


@torch.no_grad()
def implied_volatility(contracts: Contracts, call_price: Tensor) -> Tensor:
    """The volatility of a price over spot; NaN at or outside the no-arbitrage bounds."""
    columns = torch.broadcast_tensors(call_price, *contracts)
    volatility = call_price.new_empty(columns[0].shape)
    steps = 3 if call_price.dtype == torch.float64 else 2
    chunk = _CHUNK if call_price.is_cpu else 256 * _CHUNK
    chunks = (column.reshape(-1).split(chunk) for column in (volatility, *columns))
    for result, price, *fields in zip(*chunks, strict=True):
        result.copy_(_invert(Contracts(*(f.double() for f in fields)), price.double(), steps))
    return volatility


def _invert(contracts: Contracts, price: Tensor, steps: int) -> Tensor:
    """Halley's method on the log of the time value, which is concave in the deviation."""
    log_moneyness = contracts.log_moneyness()
    # By parity and symmetry, every quote is an out-of-the-money call on a forward of one.
    time_value = price - contracts.forward_value().clamp(min=0)
    target = time_value / (contracts.discounted_spot() * log_moneyness.clamp(max=0).exp())
    distance = log_moneyness.abs()
    strike = distance.exp()
    # The start is a lower bound, exact at the money.
    d1 = torch.special.ndtri(target * (target + strike) / (2 * target + (strike - 1)))
    deviation = d1 + (d1 * d1 + 2 * distance).sqrt()
    for _ in range(steps):
        d1 = deviation / 2 - distance / deviation
        d2 = d1 - deviation
        value = _normal_cdf(d1) - strike * _normal_cdf(d2)
        slope = _normal_density(d1) / value
        newton = (target / value).log() / slope
        deviation += newton / (1 + newton * (d1 * d2 / deviation - slope) / 2).clamp(min=0.5)
    is_valid = (target > 0) & (target < 1) & (contracts.maturity > 0)
    return (deviation / contracts.maturity.sqrt()).where(is_valid, math.nan)


def _root(maturity: Tensor) -> Tensor:
    return maturity.clamp(min=_LEAST_MATURITY).sqrt()


def _d1(contracts: Contracts, volatility: Tensor | float) -> Tensor:
    deviation = (volatility * _root(contracts.maturity)).clamp(min=_LEAST_DEVIATION)
    return deviation / 2 - contracts.log_moneyness() / deviation


def _normal_cdf(x: Tensor) -> Tensor:
    return (x * -_ROOT_HALF).erfc() / 2


def _normal_density(x: Tensor) -> Tensor:
    return (x * x / -2).exp() / math.sqrt(2 * math.pi)
