"""The implied volatility of SABR whose nu and rho are step functions of time."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.pricing.contracts import Contracts

_LEAST_MATURITY = 1e-6


class Averages(NamedTuple):
    """Weighted means over an option's life. For constants they are nu², nu², nu rho, (nu rho)²."""

    nu1_squared: Tensor
    nu2_squared: Tensor
    eta1: Tensor
    eta2_squared: Tensor


def sabr_volatility(
    contracts: Contracts, alpha: Tensor, beta: Tensor, averages: Averages
) -> Tensor:
    """Osajima's expansion to second order in ln(K/F), on a spot of one. It can be negative."""
    nu1_squared, nu2_squared, eta1, eta2_squared = averages
    k, maturity = contracts.log_moneyness(), contracts.maturity
    elasticity = 1 - beta
    # One over the paper's w.
    level = alpha * (-elasticity * maturity * (contracts.rate - contracts.dividend_yield)).exp()
    smile = (4 * nu1_squared + 3 * eta2_squared - 9 * eta1 * eta1) / 24
    drift = 1 + maturity * (2 * nu2_squared - 3 * eta2_squared) / 24
    growth = level * (maturity * elasticity**2 / 24) + maturity * beta * eta1 / 4
    slope = eta1 / 2 + k * smile / level
    backbone = k * (k * (elasticity**2 / 12) - elasticity / 2)
    return level * (drift + level * growth + backbone) + k * slope


def sabr_averager(maturity: Tensor, steps: int) -> Callable[[Tensor, Tensor], Averages]:
    """For maturities [windows, maturities, 1], a function of nu and rho [windows, 1, steps].

    The steps divide a year equally, and the last goes on beyond it. Every integral follows exactly
    from seven running moments, so a maturity costs the same however many steps it spans.
    """
    end = maturity.clamp(min=_LEAST_MATURITY).mT
    knots = torch.arange(steps + 1, device=end.device, dtype=end.dtype) / steps
    last = (end.detach() * steps).nan_to_num().long().clamp(0, steps - 1)
    whole_steps = _power_integrals(knots[:-1], knots[1:])
    overshoot = _power_integrals(end, knots[last + 1])

    def averages(nu: Tensor, rho: Tensor) -> Averages:
        covariance = nu * rho
        # Within a step, the integral of nu rho from zero to t is intercept + covariance t.
        intercept = covariance.cumsum(-1) / steps - covariance * knots[1:]
        paths = torch.cat([nu * nu, covariance, intercept], dim=1)
        running = _moments(paths, whole_steps).cumsum(-1)
        moments = running.take_along_dim(last, -1) - _moments(
            paths.take_along_dim(last, -1), overshoot
        )
        v0, v1, v2, c0, c1, q0, q1 = (moments / end).mT.split(1, dim=-1)
        time = end.mT
        return Averages(
            nu1_squared=3 * (v0 + (v2 / time - 2 * v1) / time),
            nu2_squared=6 * (v1 - v2 / time) / time,
            eta1=2 * (c0 - c1 / time),
            eta2_squared=12 * (q0 - q1 / time) / time**2,
        )

    return averages


def _power_integrals(start: Tensor, end: Tensor) -> list[Tensor]:
    return [(end**power - start**power) / power for power in (1, 2, 3, 4)]


def _moments(paths: Tensor, powers: list[Tensor]) -> Tensor:
    """Integrals [windows, 7, steps] of t^0..2 nu², t^0..1 nu rho and t^0..1 (∫ nu rho)²."""
    variance, covariance, intercept = paths.split(1, dim=1)
    a, b, c = intercept * intercept, 2 * intercept * covariance, covariance * covariance
    return torch.cat(
        [variance * power for power in powers[:3]]
        + [covariance * power for power in powers[:2]]
        + [a * powers[n] + b * powers[n + 1] + c * powers[n + 2] for n in (0, 1)],
        dim=1,
    )
