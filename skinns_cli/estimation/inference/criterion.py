"""The objective with the network profiled out: weighted squares of y - g(x; phi)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from skinns_cli.estimation.calibration import best_minimum, local_minima
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.parameters import ParameterSpace

# Far tighter than a calibration: the error must be small beside a standard error.
_DESCENT = CalibrationSettings(tolerance=1e-7, max_iterations=40)
_VALUES_AT_ONCE = 1 << 18
_BINS = (12, 6)  # along each input, for comparing densities
_QUANTILE_ROWS = 2000


@dataclass(frozen=True)
class Criterion:
    """A sample of rows, in clusters whose errors may be related. All tensors are float64.

    To save work, rows are pooled in cells. Errors are exact for each row, but the derivatives of g
    are taken once for each cell.
    """

    space: ParameterSpace
    errors: Callable[[Tensor], Tensor]  # phi [size] to y - g of each row
    values: Callable[[Tensor], Tensor]  # candidates [count, size] to g [count, cells]
    cell: Tensor  # [rows]
    cluster: Tensor  # [rows], numbered from 0 without gaps
    weight: Tensor  # [cells]
    in_time_order: bool | None = True  # whether clusters are successive periods; None if unknown

    @cached_property
    def clusters(self) -> int:
        return int(self.cluster.max()) + 1

    def cell_sums(self, rows: Tensor) -> Tensor:
        """Weighted sums [cells] of one number a row."""
        return self.weight * self.cell.bincount(rows, len(self.weight))

    def minimum(self, phi: Tensor, errors: Tensor) -> Tensor:
        """The minimum [size] reached from `phi`, given the rows' errors there."""
        mass = self.cell_sums(torch.ones_like(errors))
        target, root = self._targets(phi, self.cell_sums(errors), mass), mass.sqrt()

        def residuals(trial: Tensor) -> Tensor:
            return (self.values(trial) - target) * root

        return best_minimum(residuals, self.space, phi[None], _DESCENT).phi

    def resampled_minima(self, phi: Tensor, errors: Tensor, draws: int, seed: int) -> Tensor:
        """The minima [draws, size] of samples of clusters, drawn with replacement."""
        generator, clusters = torch.Generator().manual_seed(seed), self.clusters
        at_once = max(1, _VALUES_AT_ONCE // (len(self.weight) * (len(phi) + 1)))
        mass_of, error_of = self._by_cluster(torch.ones_like(errors)), self._by_cluster(errors)

        def minima(count: int) -> Tensor:
            picks = torch.randint(clusters, (count, clusters), generator=generator)
            times = errors.new_zeros(picks.shape).scatter_add_(
                1, picks, errors.new_ones(picks.shape)
            )
            mass = (mass_of @ times.T).T
            target, root = self._targets(phi, (error_of @ times.T).T, mass), mass.sqrt()

            def residuals(trial: Tensor, draw: Tensor) -> Tensor:
                return (self.values(trial) - target[draw]) * root[draw]

            return local_minima(residuals, self.space, phi.expand(count, -1), _DESCENT)[0]

        return torch.cat([minima(min(at_once, draws - done)) for done in range(0, draws, at_once)])

    def _targets(self, phi: Tensor, error_sums: Tensor, mass: Tensor) -> Tensor:
        return self.values(phi[None]).detach() + error_sums / mass.where(mass > 0, 1)

    def _by_cluster(self, rows: Tensor) -> Tensor:
        """Weighted sums as a sparse matrix [cells, clusters]."""
        places, shape = torch.stack([self.cell, self.cluster]), (len(self.weight), self.clusters)
        weighted = rows * self.weight[self.cell]
        return torch.sparse_coo_tensor(places, weighted, shape, check_invariants=False).coalesce()


def profile_weights(observed: Tensor, points: Tensor, knowledge_weight: float) -> Tensor:
    """Each row's weight lambda q / (p + lambda q), once the network is profiled out.

    Here p is the density of the `observed` inputs [2, rows], and q that of the collocation
    `points` [2, points]. Both are counted in bins whose edges are quantiles of the observed.
    """
    some = observed[:, :: math.ceil(observed.shape[1] / _QUANTILE_ROWS)]
    edges = [
        row.quantile(torch.arange(1, n).to(row) / n) for row, n in zip(some, _BINS, strict=True)
    ]
    bins = [
        torch.bucketize(first, edges[0]) * _BINS[1] + torch.bucketize(second, edges[1])
        for first, second in (observed, points)
    ]
    p, q = (b.bincount(minlength=math.prod(_BINS)).double() / len(b) for b in bins)
    return (knowledge_weight * q / (p + knowledge_weight * q))[bins[0]]
