"""Random contracts and parameters from a surrogate's box, and their Monte Carlo prices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.surrogate import (
    FARTHEST,
    MATURITY_RANGE,
    expected_variance,
    surrogate_inputs,
)
from skinns_cli.surrogates.paths import brownian_steps, conditional_calls, variance_paths

STEPS, PATHS = 96, 512
_MATURITIES, _STRIKES = 16, 8  # labelled by each set of paths
_SETS_AT_ONCE = 64
_LOG_STRIKE_RANGE = (-3.6, 1.2)  # K/S from 0.03 to 3, and the carry


class LabelledCalls(NamedTuple):
    """Calls on a forward of one. All broadcast to [sets, maturities, strikes]."""

    log_strike: Tensor
    maturity: Tensor
    phi: Phi
    price: Tensor

    def table(self) -> Tensor:
        """[rows, features + 3]: the features, the expected deviation, K/F and the price."""
        features, volatility = surrogate_inputs(self.log_strike, self.maturity, self.phi)
        rest = (volatility * self.maturity.sqrt(), self.log_strike.exp(), self.price)
        rest_columns = torch.stack(torch.broadcast_tensors(*rest), dim=1).flatten(2)
        return torch.cat([features, rest_columns], dim=1).mT.flatten(end_dim=1)


def draw_parameters(
    box: Sequence[Parameter], shape: tuple[int, ...], random: np.random.Generator
) -> Phi:
    """Uniform in the box. Half of a positive parameter's draws are uniform in its logarithm."""
    phi = {}
    for parameter in box:
        lower, upper = parameter.lower, parameter.upper
        share, coin = random.random((2, *shape))
        values = lower + share * (upper - lower)
        if lower > 0:
            values = np.where(coin < 0.5, values, lower * (upper / lower) ** share)
        phi[parameter.name] = torch.from_numpy(values).float()
    return phi


def draw_log_strikes(
    maturity: Tensor, phi: Phi, strikes: int, random: np.random.Generator
) -> Tensor:
    """ln(K/F): half within about a deviation of the forward, with tails to the box's edge."""
    deviation = (expected_variance(maturity, phi)[0] * maturity).sqrt()
    distance = torch.from_numpy(random.standard_t(2, (*deviation.shape[:-1], strikes))).float()
    return ((distance - 0.2).clamp(-FARTHEST, FARTHEST) * deviation).clamp(*_LOG_STRIKE_RANGE)


def time_grid() -> Tensor:
    """Steps lengthen with time, so that a week has about as fine a grid as a year."""
    return MATURITY_RANGE[1] * torch.linspace(0, 1, STEPS + 1).square()


def draw_labels(
    box: Sequence[Parameter], sets: int, random: np.random.Generator, paths: int = PATHS
) -> LabelledCalls:
    """Each set of paths is labelled at several maturities, each with a correlation of its own."""
    times = time_grid()
    eligible = np.flatnonzero(times.numpy() >= MATURITY_RANGE[0])
    stops = [int(random.choice(part)) for part in np.array_split(eligible, _MATURITIES)]
    maturity = times[stops].view(1, -1, 1)
    phi = draw_parameters([p for p in box if p.name != "rho"], (sets, 1, 1), random)
    dynamics = {name: value[:, 0] for name, value in phi.items()}
    phi |= draw_parameters([p for p in box if p.name == "rho"], (sets, _MATURITIES, 1), random)
    log_strike = draw_log_strikes(maturity, phi, _STRIKES, random)
    prices: list[Tensor] = []
    normals = brownian_steps(STEPS, paths, random)
    for step, integrals in enumerate(variance_paths(dynamics, times, normals), start=1):
        if step in stops:
            index = len(prices)
            prices.append(conditional_calls(integrals, phi["rho"][:, index], log_strike[:, index]))
    return LabelledCalls(log_strike, maturity, phi, torch.stack(prices, dim=1))


def label_table(box: Sequence[Parameter], rows: int, random: np.random.Generator) -> Tensor:
    """`rows` labels, laid out as by `LabelledCalls.table`."""
    per_set = _MATURITIES * _STRIKES
    # Sets drawn together share their random numbers, so a small sample is drawn in small parts.
    sets = min(max(rows // (64 * per_set), 8), _SETS_AT_ONCE)
    parts = [draw_labels(box, sets, random).table() for _ in range(0, rows, sets * per_set)]
    return torch.cat(parts)[:rows]
