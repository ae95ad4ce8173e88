"""The stages of a solved fit: a pilot, rounds of pooling and solving, and the constraints."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.estimation.objective import Squares, data_term, mean_square
from skinns_cli.estimation.parameters import Parameter
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.solver import Solution, Solver
from skinns_cli.models.base import Convergence, Fit
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.guidance import Problem
from skinns_cli.models.loss import WINDOW_ERROR
from skinns_cli.models.solved.arbitrage import ArbitrageConstraints
from skinns_cli.models.solved.block import VolatilityBlock
from skinns_cli.models.solved.profile import Profile, has_profile
from skinns_cli.models.solved.sample import Pooled, Sample
from skinns_cli.models.solved.start import GAIN, starting_state
from skinns_cli.models.solved.surface import OUTPUT_SCALE

_PILOT_RIDGE = 0.02  # a share of the mean squared slope of the pilot's errors
_MOST_ROUNDS = 6
_LEAST_FALL = 4  # the factor by which a round must lower the squared error to earn another
_MOST_TIGHTENINGS = 16
_FIRST_STIFFNESS, _STIFFENING = 10.0, 1.5  # of a constraint, in units of the objective
# A vector in phi has more entries than prices can determine, so a ridge holds it too.
_PHI_RIDGE = 0.1
_PRIOR_WEIGHT = 0.15  # errors last for weeks, so a window holds few independent ones
_LEAST_WEIGHT = 1e-3  # the smallest lambda that tightens the tolerance
# A phi this long creeps on for a hundred steps after the prices have settled.
_UNDETERMINED_LENGTH, _UNDETERMINED_SLACK = 100, 10
_PATIENCE, _RIDGE_GROWTH = 2, 2.0  # passes before the ridge grows, and its factor in each
_NEGLIGIBLE = 1e-12  # an objective of a hundredth of a basis point, squared


class Fitting:
    """The state of a block's fit. Masks and counts [windows] are on the CPU."""

    _solution: Solution
    _ridge: Tensor

    def __init__(self, problem: Problem) -> None:
        self._problem, settings = problem, problem.settings
        self._sample = sample = Sample(problem)
        pilot, windows = sample.pilot_table(), len(problem.histories)
        sizes = [pilot.shape[1] - 2, *[settings.width] * settings.layers, 1]
        self._network = Network(
            [starting_state(sizes, settings.seed)] * windows, "silu", problem.device
        )
        self._iterations = torch.zeros(windows, dtype=torch.long)
        self._converged = torch.zeros(windows, dtype=torch.bool)

        parameters = problem.knowledge.parameters if problem.knowledge else ()
        self._phi_ridge = pilot.new_tensor([ridge for p in parameters for ridge in _ridges(p)])
        self._precisions = pilot.new_tensor([p.prior**-2 for p in parameters for _ in p.starts])
        self._profile = Profile(problem, sample) if has_profile(problem) else None
        if self._profile:
            self._solver, moves_phi = Solver(self._network), False
        else:
            fixed = problem.calibrated_phi()
            start, moves_phi = (problem.first_phi, True) if fixed is None else (fixed, False)
            self._solver = Solver(self._network, parameters, start, moves_phi)
        self._tolerance = _tolerance(problem, moves_phi)

        # One step on implied volatilities, which is a linear problem, starts near the minimum.
        exposure = mean_square(pilot[:, -1:])
        ridge = GAIN**2 * _PILOT_RIDGE * exposure + _NEGLIGIBLE
        self._solver.minimise([_term(pilot, lambda f: f)], ridge, 1, settings.tolerance)
        self._window_variance = WINDOW_ERROR**2 * (exposure / OUTPUT_SCALE**2)
        self._scales = sample.scales(sample.pool, self._network)
        block = VolatilityBlock(problem, sample, self._network)
        self._guidance = [] if self._profile else problem.guiding_terms(block)

    def minimise(self) -> None:
        """Pool the quotes around the fit and solve, until the ridge has settled with the noise."""
        is_wanted = torch.ones_like(self._converged)
        pooled = self._sample.pooled(self._network, self._scales)
        for _ in range(_MOST_ROUNDS):
            self._set_terms(pooled, is_wanted)
            self._solve([], is_wanted)
            fall = (pooled.mean_square + _NEGLIGIBLE) / (self.data_loss() + _NEGLIGIBLE)
            is_wanted &= fall.cpu() > _LEAST_FALL
            if not is_wanted.any():
                break
            fresh = self._sample.pooled(self._network, self._scales)
            pooled = fresh.where(is_wanted.to(fall.device), pooled)

    def remove_arbitrage(self) -> None:
        """Solve again under ever stiffer constraints, in the windows that break any."""
        constraints = ArbitrageConstraints(self._sample.encoding, self._problem)
        stiffness = _FIRST_STIFFNESS * self._solution.objective
        for tightening in range(_MOST_TIGHTENINGS + 1):
            margins = constraints.margins(self._network)
            fails = (margins < 0).flatten(1).any(1).cpu()
            if not fails.any() or tightening == _MOST_TIGHTENINGS:
                break
            self._solve([constraints.tightened(margins, stiffness * fails)], fails)
            stiffness = stiffness * _STIFFENING
            # Far from the quotes only the ridge holds the surface, which could swing for ever.
            if tightening >= _PATIENCE:
                self._ridge = self._ridge * (_RIDGE_GROWTH**fails).to(self._ridge)
        self._converged = self._converged & ~fails

    @property
    def objective(self) -> Tensor:
        """Without the ridge, [windows] on the CPU."""
        return self._solution.objective - _NEGLIGIBLE

    def data_loss(self) -> Tensor:
        """The mean squared error of the quotes, [windows]."""
        sample, pooled = self._sample, self._pooled
        errors = (sample.price(self._network(sample.inputs)) - pooled.targets) * self._scales
        return (sample.pool.shares * errors.square()).sum((1, 2)) + pooled.within_cells

    def fits(self) -> list[Fit]:
        knowledge, encodings = self._problem.knowledge, self._sample.encodings
        phi, iterations, converged = self._solution.phi, self._iterations, self._converged
        if profile := self._profile:
            phi, iterations = profile.phi.cpu(), iterations + profile.iterations
            converged = converged & profile.converged
        fits = fits_with_phi(knowledge, phi.clone()) if knowledge else [Fit()] * len(encodings)
        columns = (self.objective, iterations, converged)
        ends = [Convergence(*row) for row in zip(*(c.tolist() for c in columns), strict=True)]
        return [
            replace(
                fit,
                tensors=fit.tensors | self._network.state(slot) | encoding.state(),
                failure="" if end.objective < torch.inf else "the objective is not finite",
                convergence=end,
            )
            for slot, (fit, encoding, end) in enumerate(zip(fits, encodings, ends, strict=True))
        ]

    def _set_terms(self, pooled: Pooled, is_wanted: Tensor) -> None:
        """The objective for the quotes as now pooled, and the pulls that suit their noise."""
        sample, settings, self._pooled = self._sample, self._problem.settings, pooled
        self._ridge = settings.ridge * (GAIN * OUTPUT_SCALE) ** 2 * pooled.bending_noise
        # However noisy the quotes, the priors count no more than when the theory is fitted alone.
        variance = (_PRIOR_WEIGHT * pooled.noise).minimum(self._window_variance)
        self._pull = self._phi_ridge * pooled.noise[:, None] + self._precisions * variance[:, None]
        targets, weights = pooled.targets, sample.pool.shares * self._scales.square()
        self._constant = pooled.within_cells + _NEGLIGIBLE  # so that an exact fit converges too
        if self._profile:
            targets, weights, rest = self._profile.blend(
                targets, self._scales, self._pull, is_wanted
            )
            self._constant = self._constant + rest
        cells = torch.cat([sample.inputs, targets, (weights * weights.shape[2]).sqrt()], 1)
        self._terms = [_term(cells, sample.price), *self._guidance]

    def _solve(self, constraints: list[Squares], is_wanted: Tensor) -> None:
        self._solution = self._solver.minimise(
            [*self._terms, *constraints],
            self._ridge,
            self._problem.settings.max_iterations,
            self._tolerance,
            phi_ridge=0.0 if self._profile else self._pull,
            constant=self._constant,
            is_wanted=is_wanted,
        )
        self._iterations += self._solution.iterations
        self._converged = self._solution.converged.where(is_wanted, self._converged)


def _term(table: Tensor, value: Callable[[Tensor], Tensor]) -> Squares:
    """The data term of a `table` [windows, columns, rows] of inputs, targets and their scales."""
    rows = RowSampler(list(table.mT), "full", [], table.device)
    return data_term(rows, 2, lambda f, targets: (value(f) - targets[:, :1]) * targets[:, 1:])


def _ridges(parameter: Parameter) -> list[float]:
    """The pull of each entry towards its start, as a multiple of the quotes' noise."""
    length = len(parameter.starts)
    return [_PHI_RIDGE / length if length > 1 else 0] * length


def _tolerance(problem: Problem, learns_phi: bool) -> Tensor:
    """The share of the objective, for all windows or for each, that a step must gain."""
    tolerance = torch.tensor(problem.settings.tolerance, dtype=torch.float64)
    if not learns_phi or problem.knowledge is None:
        return tolerance
    if problem.knowledge.parameter_count > _UNDETERMINED_LENGTH:
        return tolerance * _UNDETERMINED_SLACK
    # Under a small lambda phi hardly moves the objective, and it would stop near its start.
    weight = torch.as_tensor(problem.knowledge_weight).cpu()
    return tolerance * weight.where(weight > 0, 1).clamp(_LEAST_WEIGHT, 1)
