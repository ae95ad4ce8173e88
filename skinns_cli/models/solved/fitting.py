"""The stages of a solved fit: a pilot, rounds of pooling and solving, and the constraints."""

from dataclasses import replace

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network, balanced_state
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
from skinns_cli.models.solved.sample import Sample
from skinns_cli.models.solved.surface import OUTPUT_SCALE, VolatilityEncoding
from skinns_cli.pricing.contracts import Contracts

_PILOT_RIDGE = 0.02  # a share of the mean squared slope of the pilot's errors
_MOST_ROUNDS = 6
_DOUBLINGS = 2  # or halvings of the ridge, beyond which a fit is solved again
_CONFLICT_SHARE = 0.04
# Quotes with less noise than the first share of volatility get a first round at the second.
_EXACT_QUOTES, _FIRST_ERROR, _TYPICAL_VEGA = 0.005, 0.03, 0.2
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


def _ridge(parameter: Parameter) -> float:
    """The pull of an entry of phi towards its start, as a multiple of the quotes' noise."""
    length = len(parameter.starts)
    return _PHI_RIDGE / length if length > 1 else 0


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


class Fitting:
    """The state of a block's fit. Tensors [windows] are on the CPU."""

    solution: Solution

    def __init__(self, problem: Problem) -> None:
        self._problem, settings, device = problem, problem.settings, problem.device
        # In a batch every window has all the cells, so that no neighbour can change its digits.
        padded = device != "cpu" or len(problem.histories) > 1
        self._samples = [Sample(problem, slot, padded) for slot in range(len(problem.histories))]
        joined = VolatilityEncoding.joined([s.encoding for s in self._samples], device)
        self._encoding = replace(
            joined, scaling=problem.scaling, theory=problem.knowledge, first_phi=problem.first_phi
        )
        levels = self._encoding.level.cpu()
        pilot = RowSampler([sample.pilot_table() for sample in self._samples], "full", [], device)
        inputs = pilot.draw().shape[1] - 2
        state = balanced_state([inputs, *[settings.width] * settings.layers, 1], settings.seed)
        self._network = Network([state] * len(levels), "silu", device)
        parameters = problem.knowledge.parameters if problem.knowledge else ()
        fixed = problem.calibrated_phi()
        start = problem.first_phi if fixed is None else fixed
        self._solver = Solver(self._network, parameters, start, learns_phi=fixed is None)
        self._phi_ridge = levels.new_tensor([_ridge(p) for p in parameters for _ in p.starts])
        self._precisions = levels.new_tensor([p.prior**-2 for p in parameters for _ in p.starts])
        self._tolerance = _tolerance(problem, learns_phi=bool(parameters) and fixed is None)
        self._iterations = torch.zeros(len(levels), dtype=torch.long)
        self._converged = torch.zeros(len(levels), dtype=torch.bool)

        # One step on implied volatilities, which is a linear problem, starts near the minimum.
        exposure = mean_square(pilot.draw()[:, -1:])
        ridge = _PILOT_RIDGE * exposure + _NEGLIGIBLE
        term = data_term(pilot, 2, lambda f, targets: (f - targets[:, :1]) * targets[:, 1:])
        self._solver.minimise([term], ridge, 1, settings.tolerance)
        self._window_variance = exposure.cpu() * (WINDOW_ERROR / OUTPUT_SCALE) ** 2
        self._guidance = problem.guiding_terms(
            VolatilityBlock(problem, self._encoding, self._network)
        )
        fields = zip(*(sample.centres for sample in self._samples), strict=True)
        centres = Contracts(*map(torch.cat, fields)).to(device, torch.float64)
        states = torch.cat([sample.states for sample in self._samples]).to(device)
        self._cell_price = self._encoding.at(states).pricer(centres)

    def minimise(self) -> None:
        """Pool the quotes around the fit and solve, until the ridge has settled with the noise."""
        is_wanted = torch.ones_like(self._converged)
        pooled = [s.pooled(self._own_network(slot)) for slot, s in enumerate(self._samples)]
        least_noise = self._first_noise(torch.tensor([window.noise for window in pooled]).double())
        for _ in range(_MOST_ROUNDS):
            tables, *variances = zip(*pooled, strict=True)
            self._within_cells, before, noise, bending = torch.tensor(
                variances, dtype=torch.float64
            )
            self._noise, self._bending_noise = (
                noise.maximum(least_noise),
                bending.maximum(least_noise),
            )
            rows = RowSampler(tables, "full", [], self._problem.device)
            self._data = data_term(rows, 2, self._cell_error)
            self._solve([], is_wanted)
            # Where the theory and the quotes disagree, a loose surface would weave between them.
            conflict = _CONFLICT_SHARE * (self.solution.objective - self._within_cells)
            after = self.data_loss()
            fallen = bending * ((after + _NEGLIGIBLE) / (before + _NEGLIGIBLE)).clamp(max=1)
            is_wanted &= (fallen.maximum(conflict) / self._bending_noise).log2().abs() > _DOUBLINGS
            if not is_wanted.any():
                break
            least_noise = conflict.where(is_wanted, least_noise)
            for slot in is_wanted.nonzero()[:, 0].tolist():
                pooled[slot] = self._samples[slot].pooled(self._own_network(slot))

    def _first_noise(self, noise: Tensor) -> Tensor:
        """The least noise of the first round, before the conflict with any theory is known."""
        typical = (_TYPICAL_VEGA * self._encoding.level.flatten().cpu()).square()
        is_loose = (noise < _EXACT_QUOTES**2 * typical) & bool(self._guidance)
        return is_loose * _FIRST_ERROR**2 * typical

    def remove_arbitrage(self) -> None:
        """Solve again under ever stiffer constraints, in the windows that break any."""
        constraints = ArbitrageConstraints(self._encoding, self._problem)
        stiffness = _FIRST_STIFFNESS * self.solution.objective
        for tightening in range(_MOST_TIGHTENINGS + 1):
            margins = constraints.margins(self._network)
            fails = (margins < 0).flatten(1).any(1).cpu()
            if not fails.any() or tightening == _MOST_TIGHTENINGS:
                break
            self._solve([constraints.tightened(margins, stiffness * fails)], fails)
            stiffness = stiffness * _STIFFENING
            # Far from the quotes only the ridge holds the surface, which could swing for ever.
            if tightening >= _PATIENCE:
                self._bending_noise = self._bending_noise * _RIDGE_GROWTH**fails
        self._converged &= ~fails

    @property
    def objective(self) -> Tensor:
        return self.solution.objective - _NEGLIGIBLE

    def data_loss(self) -> Tensor:
        """The mean squared error of the quotes, [windows]."""
        inputs, residuals = self._data.draw()
        return mean_square(residuals(self._network(inputs), {})).cpu() + self._within_cells

    def fits(self) -> list[Fit]:
        knowledge, windows = self._problem.knowledge, len(self._samples)
        fits = (
            fits_with_phi(knowledge, self.solution.phi.clone()) if knowledge else [Fit()] * windows
        )
        columns = (self.objective, self._iterations, self._converged)
        ends = [Convergence(*row) for row in zip(*(c.tolist() for c in columns), strict=True)]
        return [
            replace(
                fit,
                tensors=fit.tensors | self._network.state(slot) | sample.encoding.state(),
                failure="" if end.objective < torch.inf else "the objective is not finite",
                convergence=end,
            )
            for slot, (fit, sample, end) in enumerate(zip(fits, self._samples, ends, strict=True))
        ]

    def _solve(self, constraints: list[Squares], is_wanted: Tensor) -> None:
        settings = self._problem.settings
        # However noisy the quotes, the priors count no more than when the theory is fitted alone.
        variance = (_PRIOR_WEIGHT * self._noise).minimum(self._window_variance)
        self.solution = self._solver.minimise(
            [self._data, *self._guidance, *constraints],
            settings.ridge * OUTPUT_SCALE**2 * self._bending_noise,
            settings.max_iterations,
            self._tolerance,
            phi_ridge=self._phi_ridge * self._noise[:, None] + self._precisions * variance[:, None],
            constant=self._within_cells + _NEGLIGIBLE,  # so that an exact fit converges too
            is_wanted=is_wanted,
        )
        self._iterations += self.solution.iterations
        self._converged = self.solution.converged.where(is_wanted, self._converged)

    def _cell_error(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (self._cell_price(outputs) - targets[:, :1]) * targets[:, 1:]

    def _own_network(self, slot: int) -> Network:
        return Network([self._network.state(slot)], "silu")
