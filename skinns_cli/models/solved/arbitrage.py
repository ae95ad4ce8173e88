"""The constraints that keep a solved SKINN free of static arbitrage, far beyond the quotes too.

With h the log volatility, p = tanh(u) h_u its elasticity in k, and w the total variance:

    butterfly  (1 - p)² + (volatility / level / cosh u)² (h_uu - p + h_u² (1 - w/4)) >= 0
    calendar   1 + 2 h_t - p >= 0

The first is Durrleman's condition, whose sign is the density's. The second is d ln w / d ln T at
a fixed k. Both are one on a flat surface. They are checked on a grid, and only those that fail
enter the objective.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from skinns_cli.estimation.network import Network
from skinns_cli.estimation.objective import Squares
from skinns_cli.estimation.parameters import Phi
from skinns_cli.models.guidance import Problem
from skinns_cli.models.solved.surface import (
    MIDDLE_MATURITY,
    OUTPUT_SCALE,
    VolatilityEncoding,
    outputs_at,
)

_DISTANCE_STEP, _TERM_STEP = 0.0625, 0.6
_DISTANCES = torch.arange(-5.0, 4.5, _DISTANCE_STEP, dtype=torch.float64)
_TERMS = torch.arange(-4.5, 3.3, _TERM_STEP, dtype=torch.float64)  # from a day to nearly four years
_STENCIL = (0, -1, 1, len(_DISTANCES))  # a point, its neighbours in u, and the next in t
# The conditions are held this far above zero, so that they hold between the grid's points too.
_TARGET, _LEAST = 0.04, 0.02
_SAFE_SHARE = 0.9  # of the positive term, as differences understate a sharp bend
_CONDITIONS_A_PASS = 8
_STRETCH = 8  # steps in distance


class ArbitrageConstraints:
    def __init__(self, encoding: VolatilityEncoding, problem: Problem) -> None:
        """With daily features, the grid is repeated at their centre and at their extremes."""
        states = torch.stack([window.extremes() for window in problem.features]).to(encoding.level)
        axes = (torch.arange(states.shape[2]).double(), _TERMS, _DISTANCES)
        state, term, distance = torch.cartesian_prod(*axes).T.to(encoding.level)
        encoding = replace(encoding, clock=None).at(states[:, :, state.long()])
        coordinates = [axis.expand(len(states), 1, -1) for axis in (distance, term)]
        start = encoding.start(encoding.contracts(*coordinates, *states.new_zeros(2)))
        # Each point's coordinates and level, and the log of its start over that level.
        columns = (*coordinates, encoding.level, (start / encoding.level).log())
        grid = torch.cat(torch.broadcast_tensors(*columns), 1)
        self._inputs = encoding.inputs(*coordinates)
        is_inner = (distance > distance[0]) & (distance < distance[-1]) & (term < term[-1])
        inner = is_inner.nonzero()[:, 0]
        self._stencils = inner + inner.new_tensor(_STENCIL)[:, None]
        self._grid = torch.cat([grid[:, :3, inner], grid[:, 3, self._stencils]], 1)
        self._is_active = self._grid.new_zeros(len(self._grid), 2, self._grid.shape[2]).bool()
        self._places = 0

    def margins(self, network: Network) -> Tensor:
        """How far each condition [windows, 2, points] is from failing; negative if it fails."""
        outputs = outputs_at(network, self._inputs)[..., self._stencils.flatten()]
        return self._conditions(outputs, self._grid) - _LEAST

    def tightened(self, margins: Tensor, weight: Tensor) -> Squares:
        """The term that holds the active conditions at their target, with `weight` for each.

        The worst failures become active, and a condition that has risen above its target is let
        go. A hinge would spare those passes, but Gauss-Newton steps zigzag across its kink.
        """
        self._is_active &= margins < _TARGET - _LEAST
        others = margins.masked_fill(self._is_active, math.inf).flatten(1)
        # Neighbours fail together, so each stretch of strikes offers only its worst point.
        least = -max_pool1d(-others[:, None], _STRETCH + 1, 1, _STRETCH // 2)[:, 0]
        worst = others.where(others == least, math.inf).topk(_CONDITIONS_A_PASS, largest=False)
        is_new = torch.zeros_like(others).bool().scatter_(1, worst.indices, worst.values < 0)
        self._is_active |= is_new.view_as(margins)
        # The count is the same in every window, so that none depends on its neighbours.
        self._places += _CONDITIONS_A_PASS
        order = self._is_active.any(1, keepdim=True).int().argsort(descending=True, stable=True)
        chosen = order[..., : self._places]
        places, is_active = (x.take_along_dim(chosen, 2) for x in (self._grid, self._is_active))
        rows = self._stencils[:, chosen[:, 0]].transpose(0, 1).flatten(1)
        inputs = self._inputs.take_along_dim(rows[:, None], 2)

        def shortfalls(outputs: Tensor, _: Phi) -> Tensor:
            return (_TARGET - self._conditions(outputs, places)) * is_active

        total = weight * is_active[0].numel()  # the term is a mean
        return Squares(lambda: (inputs, shortfalls), total, stencil=len(_STENCIL))

    def _conditions(self, outputs: Tensor, places: Tensor) -> Tensor:
        """The two left-hand sides [..., windows, 2, places]."""
        distance, term, level = places[:, :3].split(1, 1)
        log_ratios = OUTPUT_SCALE * outputs + places[:, 3:].flatten(1)[:, None]
        middle, below, above, later = log_ratios.chunk(len(_STENCIL), -1)
        slope = (above - below) / (2 * _DISTANCE_STEP)
        bend = (above + below - 2 * middle) / _DISTANCE_STEP**2
        elasticity, ratio = distance.tanh() * slope, (2 * middle).exp()
        variance = ratio * level.square() * MIDDLE_MATURITY * term.exp()
        curvature = bend - elasticity + slope.square() * (1 - variance / 4)
        butterfly = (
            _SAFE_SHARE * (1 - elasticity).square() + ratio / distance.cosh().square() * curvature
        )
        return torch.cat([butterfly, 1 + 2 * (later - middle) / _TERM_STEP - elasticity], -2)
