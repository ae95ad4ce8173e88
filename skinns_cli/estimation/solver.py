"""Levenberg-Marquardt on the networks' weights and on phi together, for a block of windows.

There are fewer residuals than weights, so each step is solved in the dual, by one Cholesky
factorisation of the size of the residuals. Phi adds one term to that matrix, however long it is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.estimation.box import Box
from skinns_cli.estimation.damping import FIRST_DAMPING, MOST_DAMPING, next_damping
from skinns_cli.estimation.jacobian import flat_weights, load_weights
from skinns_cli.estimation.linearisation import ALL_WINDOWS, Linearisation, Lineariser, Windows
from skinns_cli.estimation.network import Network
from skinns_cli.estimation.objective import Squares
from skinns_cli.estimation.parameters import Parameter, ParameterSpace

# The weights' damping multiplies a share of the trace of J J', which is about a middling
# eigenvalue. A few stiff residuals can inflate the trace, so a multiple of the ridge caps it.
_TRACE_SHARE, _RIDGE_MULTIPLE = 0.01, 1e3
_NOT_WORTH_TRYING = 0.3  # an expected gain, as a share of the tolerance
_LEAST_DAMPING = 1e-10  # below it, phi's part of the system would swamp the rest in rounding


@dataclass(frozen=True)
class Solution:
    """One entry for each window, on the CPU."""

    phi: Tensor  # [windows, size] in natural units
    objective: Tensor  # the sum of the terms, without the ridge; NaN if it cannot be evaluated
    iterations: Tensor
    converged: Tensor


class _Goal(NamedTuple):
    """What `minimise` was given besides the terms, with a row for each window."""

    first_weights: Tensor
    ridge: Tensor  # [windows, 1]
    phi_ridge: Tensor  # [windows, size]
    tolerance: Tensor
    constant: Tensor


class _Point(NamedTuple):
    """Where the windows that are still running stand."""

    weights: Tensor
    position: Tensor  # of phi in its box
    linear: Linearisation
    cost: Tensor  # the objective with the ridge
    goal: _Goal


Linearise = Callable[[Tensor, Tensor, Windows], Linearisation]


class Solver:
    """Fits `network` in place. A later `minimise` goes on from where the last one stopped.

    Windows share no number, so one's NaN cannot reach another. A step reads the device once, and
    a window that has stopped leaves the batch.
    """

    def __init__(
        self,
        network: Network,
        parameters: Sequence[Parameter] = (),
        phi_start: Tensor | None = None,
        learns_phi: bool = True,
    ) -> None:
        """Phi begins at `phi_start` [windows, size]. A ridge pulls it to its declared start."""
        self._network, self._learns_phi = network, learns_phi and bool(parameters)
        self._weights = self._first_weights = flat_weights(network)
        space = ParameterSpace(parameters, network.values.device, torch.float64)
        self._box = Box(space)
        start = space.start.expand(network.windows, -1) if phi_start is None else phi_start
        self._phi = start.to(self._weights)
        self._position = self._box.position(self._phi)
        self._prior_position = self._box.position(space.start)

    def minimise(
        self,
        terms: Sequence[Squares],
        ridge: float | Tensor,
        max_iterations: int,
        tolerance: float | Tensor,
        *,
        phi_ridge: float | Tensor = 0.0,
        constant: float | Tensor = 0.0,
        is_wanted: Tensor | None = None,
    ) -> Solution:
        """Minimise the terms plus `ridge` times the squared distance of the weights from the start.

        Each term is drawn once, in float64. A window has converged when a step changes the
        objective by less than `tolerance` of it, and was expected to. `constant` is the part of
        the objective that the terms leave out. `phi_ridge` [windows, size] pulls phi's position
        in its box towards the start. Windows for which `is_wanted` is false stay as they are.
        """
        windows, size = self._position.shape

        def each(value: float | Tensor, *shape: int) -> Tensor:
            return (
                torch.as_tensor(value, dtype=torch.float64)
                .to(self._weights)
                .expand(windows, *shape)
            )

        pulls = (each(ridge)[:, None], each(phi_ridge, size))
        goal = _Goal(self._first_weights, *pulls, each(tolerance), each(constant))
        wanted = torch.ones(windows, dtype=torch.bool) if is_wanted is None else is_wanted
        with torch.no_grad():
            linearise = Lineariser(self._network, terms, self._box, self._learns_phi)
            squares, iterations, converged = self._descend(linearise, goal, max_iterations, wanted)
        load_weights(self._network, self._weights)
        if self._learns_phi:
            self._phi = self._box.natural(self._position)
        objective = squares + goal.constant
        return Solution(self._phi.cpu().clone(), objective.cpu(), iterations, converged)

    def _descend(
        self, linearise: Linearise, goal: _Goal, max_iterations: int, is_wanted: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each window's summed squares at the end, its count of steps, and whether it converged."""
        best = self._weights, self._position = self._weights.clone(), self._position.clone()

        def point(weights: Tensor, position: Tensor) -> _Point:
            linear = linearise(weights, position, running)
            return _Point(
                weights, position, linear, self._cost(linear.residuals, weights, position, own), own
            )

        running: Windows = ALL_WINDOWS
        own, numbers = goal, torch.arange(len(is_wanted))
        here = point(*(part.clone() for part in best))
        squares = here.linear.residuals.square().sum(1)
        damping = torch.full_like(squares, FIRST_DAMPING)
        goes_on, is_current = here.cost.isfinite().cpu() & is_wanted, True
        iterations, converged = torch.zeros_like(numbers), torch.zeros_like(goes_on)
        for _ in range(max_iterations):
            if not goes_on.all():
                if not len(numbers := numbers[goes_on]):
                    break
                running, is_current = numbers.to(squares.device), False
                own = _Goal(*(field[running] for field in goal))
            if not is_current:
                here = point(*(part[running].clone() for part in best))
            iterations[numbers] += 1
            weights, position, expected_cost = self._step(here, damping[running, None])
            expected, enough = here.cost - expected_cost, own.tolerance * (here.cost + own.constant)
            is_idle = expected.abs() <= _NOT_WORTH_TRYING * enough
            if is_idle.is_cpu and is_idle.all():  # on a GPU, asking would cost more than trying
                converged[numbers] = True
                break
            trial = point(weights, position)
            gain = here.cost - trial.cost
            is_taken = (gain > 0) & ~is_idle
            for whole, part in zip(best, (weights, position), strict=True):
                whole[running] = part.where(is_taken[:, None], whole[running])
            squares[running] = (
                trial.linear.residuals.square().sum(1).where(is_taken, squares[running])
            )
            damping[running] = next_damping(damping[running], gain, expected).clamp(
                min=_LEAST_DAMPING
            )
            is_settled = is_idle | (gain.abs().maximum(expected.abs()) <= enough)
            is_taken, is_settled, can_move = torch.stack(
                [is_taken, is_settled, damping[running] < MOST_DAMPING]
            ).cpu()
            converged[numbers], goes_on = is_settled, can_move & ~is_settled
            here = trial if is_taken.all() else here
            is_current = here is trial or not is_taken.any()
        return squares, iterations, converged

    def _cost(self, residuals: Tensor, weights: Tensor, position: Tensor, goal: _Goal) -> Tensor:
        parts = [residuals, (weights - goal.first_weights).mul_(goal.ridge.sqrt())]
        if self._learns_phi:
            parts.append((position - self._prior_position).mul_(goal.phi_ridge.sqrt()))
        return torch.cat(parts, 1).square_().sum(1)

    def _step(self, here: _Point, damping: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The weights and phi after a damped Gauss-Newton step, and the cost expected there.

        Let C be the inverse of ridge plus damping, and p the step that the ridge alone would take.
        The step is p - C J' u, where (I + J C J') u = r + J p, and u is the expected residual.
        """
        linear, box, position, goal = here.linear, self._box, here.position, here.goal
        trace = linear.gram.diagonal(dim1=1, dim2=2).sum(1, keepdim=True)
        curvature = (_TRACE_SHARE * trace).minimum(_RIDGE_MULTIPLE * goal.ridge)
        freedom = 1 / (goal.ridge + damping * curvature)
        pull = (goal.first_weights - here.weights) * (goal.ridge * freedom)
        target = linear.residuals + linear.times(pull)
        system = linear.gram * freedom[..., None]
        system.diagonal(dim1=1, dim2=2).add_(1)
        if (slopes := linear.phi_slopes) is None:
            expected = _solved(system, target)
            weights = here.weights + pull - linear.transposed_times(expected) * freedom
            return weights, position, self._cost(expected, weights, position, goal)

        last = slice(-slopes.shape[2], None)
        phi_freedom, phi_pull = self._phi_freedom(here, slopes, damping)
        scaled = slopes * phi_freedom[..., None]
        target[:, last] += (phi_pull[:, None] @ slopes)[:, 0]
        system[:, last, last] += scaled.mT @ slopes
        expected = _solved(system, target)
        step = pull - linear.transposed_times(expected) * freedom
        phi_step = (phi_pull - (scaled @ expected[:, last, None])[..., 0]).nan_to_num_(0, 0, 0)
        share = 1 / box.excess(phi_step)
        weights, unbounded = here.weights + share * step, position + share * phi_step
        position = unbounded.clamp(box.lower, box.upper)
        expected = torch.lerp(linear.residuals, expected, share)
        expected[:, last] += ((position - unbounded)[:, None] @ slopes)[:, 0]
        return weights, position, self._cost(expected, weights, position, goal)

    def _phi_freedom(self, here: _Point, slopes: Tensor, damping: Tensor) -> tuple[Tensor, Tensor]:
        """C and p of `_step` for phi. Both are zero for a parameter that a bound holds back."""
        of_ridge = here.goal.phi_ridge * (here.position - self._prior_position)
        residuals = here.linear.residuals[:, -slopes.shape[2] :, None]
        is_held = self._box.is_held(here.position, (slopes @ residuals)[..., 0] + of_ridge)
        curvatures = slopes.square().sum(2)
        # Entries under a ridge are damped more alike, or the least felt would take wild steps.
        typical = curvatures.mean(1, keepdim=True)
        alike = (typical * curvatures).sqrt()
        scale = alike.where(here.goal.phi_ridge > 0, self._box.damping_scale(curvatures))
        stiffness = here.goal.phi_ridge + damping * scale
        freedom = stiffness.reciprocal().nan_to_num_(0, 0, 0).masked_fill_(is_held, 0)
        return freedom, -of_ridge * freedom


def _solved(system: Tensor, target: Tensor) -> Tensor:
    """A failed factorisation gives a useless step, which is then refused like any other."""
    factor = torch.linalg.cholesky_ex(system).L
    half = torch.linalg.solve_triangular(factor, target[..., None], upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]
