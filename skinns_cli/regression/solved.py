"""The solved recipe: Levenberg-Marquardt, under a ridge that is chosen on held-out rows."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.network import Network, quick_start_state
from skinns_cli.estimation.objective import Squares, in_turn
from skinns_cli.estimation.parameters import ParameterSpace, Phi
from skinns_cli.estimation.solver import Solution
from skinns_cli.regression.curvature import SampledSolver
from skinns_cli.regression.problem import Optimum, Recipe, RegressionProblem

# The ridge is one of these, over the number of rows.
_RIDGES = [100 / 5**step for step in range(9)]
_TRIAL_ROWS, _TRIAL_ITERATIONS, _TRIAL_TOLERANCE = 6000, 25, 1e-3
_FOLDS = 5  # one of which is held out
_GROWTH = 8  # of the number of rows from one stage to the next
_CURVATURE_ROWS, _CURVATURE_ROWS_PER_PARAMETER, _MOST_CURVATURE_ROWS = 200, 4, 1000
_FEWER_CURVATURE_ROWS = 120  # for a few thousand rows, where a step costs more than a pass
_CAUTION = 2.0  # multiplies a sample's curvature, since steps overshoot wherever that is too low
_ROWS_AT_ONCE = 4096
_FIRST_LAYER_SHARE = 0.25  # of He's scale; a smoother start fits less of the noise
_PHI_RIDGE = 1e-4  # times lambda; it steadies a calibrated parameter that has little effect
_NEGLIGIBLE = 1e-4  # an objective this small, in variances of y, needs no more digits
_FLOOR_SHARE = 0.98  # tolerances ignore this much of the part of the objective that no f removes


def solve(problem: RegressionProblem) -> Optimum:
    """Choose the ridge on a few thousand rows. Then fit ever more rows, each time from the last."""
    settings = problem.settings
    start = quick_start_state(problem.sizes, settings.seed)
    start["weight_0"] *= _FIRST_LAYER_SHARE
    network = Network(
        [{name: value.double() for name, value in start.items()}], settings.activation
    )
    generator = torch.Generator().manual_seed(settings.seed)
    order = torch.randperm(len(problem.data), generator=generator)
    data = points = problem.data[order]
    if problem.sample.points is not None:
        points = problem.points[torch.randperm(len(problem.points), generator=generator)]
    is_held_out = _held_out(problem.sample.cluster[order[:_TRIAL_ROWS]], generator)
    trial_rows = data[:_TRIAL_ROWS], points[:_TRIAL_ROWS]
    solver, ridge = _best_ridge(problem, network, *trial_rows, is_held_out)
    stages = [max(len(data), len(points))]
    while stages[0] > _GROWTH * _TRIAL_ROWS:
        stages.insert(0, stages[0] // _GROWTH)
    for rows in stages:
        limits = settings.max_iterations, settings.tolerance
        solution = _minimise(problem, solver, data[:rows], points[:rows], ridge, *limits)
    if not solution.objective.isfinite():
        raise UserError(
            "g is not finite in some rows at phi's least-squares value. Bound the parameters."
        )
    moves = _moves(problem, solution)
    return Optimum(network, moves, int(solution.iterations), bool(solution.converged))


SOLVED = Recipe(solve, torch.float64, most_calibrated=500)


def _held_out(cluster: Tensor, generator: torch.Generator) -> Tensor:
    """A fifth of the rows. Whole clusters if there are enough, since a cluster shares its noise."""
    labels, cluster = cluster.unique(return_inverse=True)
    if len(labels) < 2 * _FOLDS:
        return torch.arange(len(cluster)) % _FOLDS == 1
    return torch.randperm(len(labels), generator=generator)[cluster] % _FOLDS == 1


def _best_ridge(
    problem: RegressionProblem,
    network: Network,
    data: Tensor,
    points: Tensor,
    is_held_out: Tensor,
) -> tuple[SampledSolver, float]:
    """The ridge with the least objective on the held-out rows, and the solver as it stood there."""
    training, validation = (
        (data[rows], data[rows] if problem.sample.points is None else points)
        for rows in (~is_held_out, is_held_out)
    )
    limits, trials, errors = (_TRIAL_ITERATIONS, _TRIAL_TOLERANCE), [], []
    solver, given = SampledSolver(network, problem.parameters), problem.settings.ridge
    for ridge in _RIDGES if given == "validated" else [given]:
        # A heavy ridge leaves a poor network, which would drag phi from its least-squares value.
        solution = _minimise(problem, solver, *training, ridge, *limits, not problem.is_calibrated)
        error = torch.zeros(1)
        for term in _terms(problem, *validation, True):
            inputs, residuals = term.draw()
            loss = term.loss(residuals(network(inputs), _moves(problem, solution)))
            error = error + term.weight * loss
        trials.append((copy.copy(solver), ridge))
        errors.append(float(error.nan_to_num(torch.inf)))
        # After a rise of three standard errors, lighter ridges would only fit more noise.
        if errors[-1] > min(errors) * (1 + 3 * (2 / len(validation[0])) ** 0.5):
            break
    return trials[errors.index(min(errors))]


def _minimise(
    problem: RegressionProblem,
    solver: SampledSolver,
    data: Tensor,
    points: Tensor,
    ridge: float,
    iterations: int,
    tolerance: float,
    learns_phi: bool = True,
) -> Solution:
    """Go on from where `solver` stands. Beyond a few hundred rows, the curvature is sampled."""
    size = len(problem.theory.space.labels) if learns_phi and problem.parameters else 0
    rows = max(len(data), len(points))
    least = _FEWER_CURVATURE_ROWS if _CURVATURE_ROWS < rows <= _TRIAL_ROWS else _CURVATURE_ROWS
    count = min(max(least, _CURVATURE_ROWS_PER_PARAMETER * size), _MOST_CURVATURE_ROWS)
    # The terms draw different rows, so that together they see twice as many.
    terms = _terms(problem, _sampled(data, count, 0.25), _sampled(points, count, 0.75), learns_phi)
    solver.whole = _in_parts(problem, data, points, learns_phi) if rows > count else []
    return solver.minimise(
        terms,
        ridge / len(data),
        iterations,
        tolerance,
        phi_ridge=_PHI_RIDGE * problem.weight * problem.is_calibrated,
        constant=_NEGLIGIBLE - _FLOOR_SHARE * problem.floor(data),
    )


def _in_parts(
    problem: RegressionProblem, data: Tensor, points: Tensor, learns_phi: bool
) -> list[list[Squares]]:
    """The objective, a few rows at a time. Where the points are the data, a part has both terms."""
    tables = (
        [(data, slice(None))]
        if problem.sample.points is None
        else [(data, slice(1)), (points, slice(1, None))]
    )
    parts = (
        [
            replace(t, weight=t.weight * len(rows) / len(table))
            for t in _terms(problem, rows, rows, learns_phi)[which]
            if t.weight
        ]
        for table, which in tables
        for rows in table.split(_ROWS_AT_ONCE)
    )
    return [terms for terms in parts if terms]


def _terms(
    problem: RegressionProblem, data: Tensor, points: Tensor, learns_phi: bool
) -> list[Squares]:
    """Both terms on these rows, whose inputs are scaled once."""
    terms = problem.terms(lambda: data, lambda: points, learns_phi)
    return [replace(term, draw=in_turn([term.draw()])) for term in terms]


def _sampled(table: Tensor, count: int, phase: float) -> Tensor:
    """`count` rows, weighted to stand for all. Heavy and outlying rows are drawn more often."""
    if len(table) <= count:
        return table
    spread, centre = torch.std_mean(table[:, :-2], dim=0)
    distance = ((table[:, :-2] - centre) / spread).nan_to_num_(0, 0, 0).square_().mean(1)
    importance = table[:, -1].square() * (1 + distance)
    importance /= importance.mean()
    marks = (torch.arange(count).double() + phase) * (len(table) / count)
    rows = torch.searchsorted(importance.cumsum(0), marks)
    drawn = table[rows]
    drawn[:, -1] *= (_CAUTION / importance[rows]).sqrt()
    return drawn


def _moves(problem: RegressionProblem, solution: Solution) -> Phi:
    return ParameterSpace(problem.parameters).split(solution.phi)
