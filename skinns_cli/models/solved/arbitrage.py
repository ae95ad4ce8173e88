"""The constraints that keep a solved SKINN free of static arbitrage, far beyond the quotes too.

With h the log volatility, p = tanh(u) h_u its elasticity in k, and w the total variance:

    butterfly  (1 - p)² + (volatility / level / cosh u)² (h_uu - p + h_u² (1 - w/4)) >= 0
    calendar   1 + 2 h_t - p >= 0

The first is Durrleman's condition, whose sign is the density's. The second is d ln w / d ln T at
a fixed k. Both are one on a flat surface. They are checked on a grid, and only the points that
fail, with their nearest rivals, enter the objective.
"""

import math

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.estimation.objective import Squares
from skinns_cli.estimation.parameters import Phi
from skinns_cli.models.solved.surface import (
    MIDDLE_MATURITY,
    OUTPUT_SCALE,
    VolatilityEncoding,
    network_inputs,
    outputs_at,
)

_DISTANCES = torch.linspace(-5.5, 4.5, 41, dtype=torch.float64)
_MATURITIES = torch.logspace(math.log10(1 / 365), math.log10(3), 11, dtype=torch.float64)
_STEP = 0.04
_STENCIL = ((0, -1, 1, 0), (0, 0, 0, 1))  # in u and in t
# The conditions are held this far above zero, so that they hold between the grid's points too.
_TARGET, _LEAST = 0.04, 0.02
_POINTS_A_PASS = 16


class ArbitrageConstraints:
    def __init__(self, encoding: VolatilityEncoding) -> None:
        self._encoding = encoding
        grid = torch.cartesian_prod(_DISTANCES, (_MATURITIES / MIDDLE_MATURITY).log()).T
        self._grid = grid.to(encoding.level).expand(len(encoding.level), -1, -1)
        self._inputs = _stencil_inputs(self._grid)
        self._enforced = self._grid.new_zeros(len(self._grid), 0).long()

    def margins(self, network: Network) -> Tensor:
        """By how much each window [windows, points] is clear of failing; negative if it fails."""
        return self._conditions(outputs_at(network, self._inputs), self._grid).amin(-2) - _LEAST

    def tightened(self, margins: Tensor, weight: Tensor) -> Squares:
        """The term that holds the points enforced so far, and the worst of the others."""
        worst = margins.scatter(1, self._enforced, math.inf).topk(_POINTS_A_PASS, largest=False)
        self._enforced = torch.cat([self._enforced, worst.indices], 1)
        places = self._grid.take_along_dim(self._enforced[:, None], 2)
        inputs = _stencil_inputs(places)

        def shortfalls(outputs: Tensor, _: Phi) -> Tensor:
            return (_TARGET - self._conditions(outputs, places)).relu()

        total = weight * 2 * places.shape[2]  # the term is a mean, and `weight` is for one point
        return Squares(lambda: (inputs, shortfalls), total, stencil=len(_STENCIL[0]))

    def _conditions(self, outputs: Tensor, places: Tensor) -> Tensor:
        """The two left-hand sides [..., windows, 2, places]."""
        distance, term = places.split(1, 1)
        middle, below, above, later = (OUTPUT_SCALE * outputs).chunk(len(_STENCIL[0]), -1)
        slope, bend = (above - below) / (2 * _STEP), (above + below - 2 * middle) / _STEP**2
        elasticity, ratio = distance.tanh() * slope, (2 * middle).exp()
        variance = ratio * self._encoding.level.square() * MIDDLE_MATURITY * term.exp()
        curvature = bend - elasticity + slope.square() * (1 - variance / 4)
        butterfly = (1 - elasticity).square() + ratio / distance.cosh().square() * curvature
        return torch.cat([butterfly, 1 + 2 * (later - middle) / _STEP - elasticity], -2)


def _stencil_inputs(places: Tensor) -> Tensor:
    """The network's inputs [windows, 2, stencil * places] around places [windows, 2, places]."""
    moved = places[:, :, None] + _STEP * places.new_tensor(_STENCIL)[..., None]
    return network_inputs(*moved.flatten(2).split(1, 1))
