"""Equations 89-93 for phi alone, at the minimum of the profiled criterion."""

from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.estimation.inference.criterion import Criterion
from skinns_cli.estimation.inference.estimate import Inference, Verdict
from skinns_cli.estimation.inference.settings import InferenceSettings
from skinns_cli.estimation.parameters import ParameterSpace

MOST_PARAMETERS = 40

_FEWEST_SPARE_CLUSTERS = 5
_MOST_DESCENTS = 6
_LAST_STEP = 0.25  # standard errors; a shorter Newton step is taken on trust
_DIFFERENCE = 1e-6  # of a parameter's size
_FLAT = 1e-9  # an eigenvalue of the scaled J'J below this is a direction that changes no g
_INVOLVED = 1e-4  # a parameter's squared share of such directions
_LEAST_CURVATURE = 1e-4  # of the criterion, as a share of what J'J alone would give
_NEAR = 0.25  # an interval this short, as a share of the estimate, is at the bound that it crosses


class _Local(NamedTuple):
    influence: Tensor  # [clusters, size]: each cluster's part of the Newton step
    is_held: Tensor
    is_flat: Tensor


@torch.no_grad()
def infer(
    criterion: Criterion, start: Tensor, settings: InferenceSettings, seed: int, is_minimum: bool
) -> Inference:
    """Descend from `start` [size], unless it `is_minimum` already, and measure the result."""
    labels = criterion.space.labels
    if len(labels) > MOST_PARAMETERS:
        return Inference.refused(labels, Verdict.TOO_MANY_PARAMETERS)
    if criterion.clusters < len(labels) + _FEWEST_SPARE_CLUSTERS:
        return Inference.refused(labels, Verdict.TOO_FEW_CLUSTERS)
    try:
        return _at_minimum(criterion, start, settings, seed, is_minimum)
    except (FloatingPointError, torch.linalg.LinAlgError):
        return Inference.refused(labels, Verdict.NOT_CONVERGED)


def _at_minimum(
    criterion: Criterion, natural: Tensor, settings: InferenceSettings, seed: int, is_minimum: bool
) -> Inference:
    errors = criterion.errors(natural)
    for attempt in range(_MOST_DESCENTS):
        if attempt or not is_minimum:
            natural = criterion.minimum(natural, errors)
            errors = criterion.errors(natural)
        local = _linearise(criterion, natural, errors)
        step = local.influence.sum(0)
        covariance = local.influence.T.cov().reshape(len(step), -1) * criterion.clusters
        found = _judged(criterion, natural + step, covariance, local, settings.level)
        enough = _LAST_STEP * found.std_error + _DIFFERENCE * _sizes(criterion.space, natural)
        if not (step.abs() > enough).any():
            break
    else:
        raise FloatingPointError("the descent did not settle")
    if settings.method == "bootstrap":
        minima = criterion.resampled_minima(natural, errors, settings.draws, seed)
        # Resampling n clusters understates a variance by (n - 1)/n.
        covariance = minima.T.cov().reshape(len(step), -1) / (1 - 1 / criterion.clusters)
        found = _judged(criterion, found.estimate, covariance, local, settings.level)
    return found


def _sizes(space: ParameterSpace, natural: Tensor) -> Tensor:
    return torch.maximum(natural.abs(), space.start.abs()).clamp(min=0.01)


def _linearise(criterion: Criterion, natural: Tensor, errors: Tensor) -> _Local:
    """The Hessian keeps the term in g's second derivatives, which matters when g is wrong."""
    space, size = criterion.space, len(natural)
    bump = _DIFFERENCE * _sizes(space, natural)
    bump = bump.where(natural + bump < space.upper, -bump)
    error_sums = criterion.cell_sums(errors)
    with torch.enable_grad():
        candidates = torch.cat([natural + bump.diag(), natural[None]]).requires_grad_()
        values = criterion.values(candidates)
        pulls = torch.zeros_like(candidates)
        if values.requires_grad:
            (pulls,) = torch.autograd.grad((values * error_sums).sum(), candidates)
    slopes = (values[:-1] - values[-1]) / bump[:, None]
    outer = (slopes * criterion.cell_sums(torch.ones_like(errors))) @ slopes.T
    bending = (pulls[:-1] - pulls[-1]) / bump[:, None]
    hessian = outer - (bending + bending.T) / 2
    if not hessian.isfinite().all():
        raise FloatingPointError("g or its derivatives are not finite")
    row_scores = (slopes * criterion.weight).T[criterion.cell] * errors[:, None]
    scores = errors.new_zeros(criterion.clusters, size).index_add_(0, criterion.cluster, row_scores)
    alone = natural + (scores.sum(0) / outer.diagonal()).nan_to_num(0, 0, 0)
    is_held = space.at_bound(natural) | (alone <= space.lower) | (alone >= space.upper)
    inverse, is_flat = _inverse(hessian, outer, ~is_held)
    return _Local(scores @ inverse, is_held, is_flat)


def _inverse(hessian: Tensor, outer: Tensor, is_free: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse over the free directions that change g, and who takes part in the others."""
    unit = outer.diagonal().rsqrt().nan_to_num(0, 0, 0) * is_free
    strengths, directions = torch.linalg.eigh(unit * outer * unit[:, None])
    changes_g = strengths > _FLAT
    is_flat = directions[:, ~changes_g].square().sum(1) > _INVOLVED
    basis = unit[:, None] * directions[:, changes_g] / strengths[changes_g].sqrt()
    curvatures, turn = torch.linalg.eigh(basis.T @ hessian @ basis)
    basis = basis @ turn
    return (basis / curvatures.clamp(min=_LEAST_CURVATURE)) @ basis.T, is_flat


def _judged(
    criterion: Criterion, estimate: Tensor, covariance: Tensor, local: _Local, level: float
) -> Inference:
    space, clusters = criterion.space, criterion.clusters
    all_ok = [Verdict.OK] * len(estimate)
    lower, upper = Inference(space.labels, all_ok, estimate, covariance, clusters, level).interval
    crosses = (lower <= space.lower) | (upper >= space.upper)
    is_near = crosses & (upper - estimate < _NEAR * estimate.abs()) & ~local.is_flat
    verdicts = [
        Verdict.AT_BOUND if at_bound else Verdict.UNIDENTIFIED if is_loose else Verdict.OK
        for at_bound, is_loose in zip(local.is_held | is_near, local.is_flat | crosses, strict=True)
    ]
    effects = (local.influence - local.influence.mean(0))[:, [v == Verdict.OK for v in verdicts]]
    correlations = (effects[1:] * effects[:-1]).sum(0) / effects.square().sum(0)
    autocorrelation = max(correlations.tolist(), default=float("nan"))
    estimate = estimate.clamp(space.lower, space.upper)
    return Inference(space.labels, verdicts, estimate, covariance, clusters, level, autocorrelation)
