"""The sandwich covariance of equations 89-93, at the minimum of the profiled criterion."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.estimation.inference.criterion import Criterion
from skinns_cli.estimation.inference.estimate import Inference, Verdict
from skinns_cli.estimation.inference.persistence import autocorrelation
from skinns_cli.estimation.inference.settings import InferenceSettings
from skinns_cli.estimation.parameters import ParameterSpace

MOST_PARAMETERS = 40

_FEWEST_SPARE_CLUSTERS = 5  # beyond one for each parameter
_MOST_DESCENTS = 6
_SETTLED_STEP = 0.25  # in standard errors; a shorter Newton step needs no further descent
_DIFFERENCE = 1e-6  # the step of finite differences, as a share of a parameter's size
_RANK_TOLERANCE = 1e-9  # for the eigenvalues of J'J scaled to a unit diagonal
_NULL_SPACE_SHARE = 1e-4  # a parameter with more of its square in J's null space is unidentified
_LEAST_CURVATURE = 1e-4  # of the criterion, as a share of what J'J alone would give
_SHORT_INTERVAL = 0.25  # a half-width below this share of the estimate
_SIGNIFICANT = 2.5  # an autocorrelation of this many of its standard errors is not chance


class _NewtonStep(NamedTuple):
    influence: Tensor  # [clusters, size]: each cluster's part of the Newton step
    is_at_bound: Tensor  # [size]
    is_unidentified: Tensor  # [size]


@torch.no_grad()
def infer(
    criterion: Criterion, start: Tensor, settings: InferenceSettings, seed: int, is_minimum: bool
) -> Inference:
    """The criterion's minimum and its errors. `start` [size] may be that minimum already."""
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
    criterion: Criterion, phi: Tensor, settings: InferenceSettings, seed: int, is_minimum: bool
) -> Inference:
    space, clusters = criterion.space, criterion.clusters
    errors = criterion.errors(phi)
    for attempt in range(_MOST_DESCENTS):
        if attempt or not is_minimum:
            phi = criterion.minimum(phi, errors)
            errors = criterion.errors(phi)
        local = _linearise(criterion, phi, errors)
        step = local.influence.sum(0)
        covariance = local.influence.T.cov().reshape(len(step), -1) * clusters
        all_ok = [Verdict.OK] * len(step)
        found = Inference(space.labels, all_ok, phi + step, covariance, clusters, settings.level)
        tolerance = _SETTLED_STEP * _with_verdicts(found, space, local).std_error
        if not (step.abs() > tolerance + _DIFFERENCE * _sizes(space, phi)).any():
            break
    else:
        raise FloatingPointError("the descent did not settle")
    if settings.method == "bootstrap":
        minima = criterion.resampled_minima(phi, errors, settings.draws, seed)
        # Resampling n clusters understates a variance by (n - 1)/n.
        covariance = minima.T.cov().reshape(len(step), -1) / (1 - 1 / clusters)
        found = replace(found, cluster_covariance=covariance)
    # Persistence makes an interval longer, but does not change what the quotes identify.
    found = _with_verdicts(found, space, local)
    is_significant = autocorrelation(local.influence).max() > _SIGNIFICANT / clusters**0.5
    if criterion.in_time_order or (criterion.in_time_order is None and is_significant):
        bounds = torch.stack([space.lower, space.upper])
        return replace(found, influence=local.influence, bounds=bounds)
    return found


def _sizes(space: ParameterSpace, phi: Tensor) -> Tensor:
    return torch.maximum(phi.abs(), space.start.abs()).clamp(min=0.01)


def _linearise(criterion: Criterion, phi: Tensor, errors: Tensor) -> _NewtonStep:
    """The Hessian keeps the term in g's second derivatives, which matters when g is wrong."""
    space, size = criterion.space, len(phi)
    bump = _DIFFERENCE * _sizes(space, phi)
    bump = bump.where(phi + bump < space.upper, -bump)
    error_sums = criterion.cell_sums(errors)
    with torch.enable_grad():
        candidates = torch.cat([phi + bump.diag(), phi[None]]).requires_grad_()
        values = criterion.values(candidates)
        gradients = torch.zeros_like(candidates)
        if values.requires_grad:
            (gradients,) = torch.autograd.grad((values * error_sums).sum(), candidates)
    jacobian = (values[:-1] - values[-1]) / bump[:, None]
    gauss_newton = (jacobian * criterion.cell_sums(torch.ones_like(errors))) @ jacobian.T
    second_order = (gradients[:-1] - gradients[-1]) / bump[:, None]
    hessian = gauss_newton - (second_order + second_order.T) / 2
    if not hessian.isfinite().all():
        raise FloatingPointError("g or its derivatives are not finite")
    row_scores = (jacobian * criterion.weight).T[criterion.cell] * errors[:, None]
    scores = errors.new_zeros(criterion.clusters, size).index_add_(0, criterion.cluster, row_scores)
    # A bound holds a parameter if a Newton step in that parameter alone would cross it.
    stepped = phi + (scores.sum(0) / gauss_newton.diagonal()).nan_to_num(0, 0, 0)
    is_at_bound = space.at_bound(phi) | (stepped <= space.lower) | (stepped >= space.upper)
    inverse, is_unidentified = _pseudo_inverse(hessian, gauss_newton, ~is_at_bound)
    return _NewtonStep(scores @ inverse, is_at_bound, is_unidentified)


def _pseudo_inverse(
    hessian: Tensor, gauss_newton: Tensor, is_free: Tensor
) -> tuple[Tensor, Tensor]:
    """The Hessian's inverse over the free directions that change g, and the unidentified [size]."""
    unit = gauss_newton.diagonal().rsqrt().nan_to_num(0, 0, 0) * is_free
    eigenvalues, directions = torch.linalg.eigh(unit * gauss_newton * unit[:, None])
    changes_g = eigenvalues > _RANK_TOLERANCE
    is_unidentified = directions[:, ~changes_g].square().sum(1) > _NULL_SPACE_SHARE
    basis = unit[:, None] * directions[:, changes_g] / eigenvalues[changes_g].sqrt()
    curvatures, rotation = torch.linalg.eigh(basis.T @ hessian @ basis)
    basis = basis @ rotation
    return (basis / curvatures.clamp(min=_LEAST_CURVATURE)) @ basis.T, is_unidentified


def _with_verdicts(found: Inference, space: ParameterSpace, local: _NewtonStep) -> Inference:
    """An interval that crosses a bound means `at bound` if it is short, and else `unidentified`."""
    lower, upper = found.interval
    crosses = (lower <= space.lower) | (upper >= space.upper)
    is_short = upper - found.estimate < _SHORT_INTERVAL * found.estimate.abs()
    is_at_bound = local.is_at_bound | (crosses & is_short & ~local.is_unidentified)
    verdicts = [
        Verdict.AT_BOUND if at_bound else Verdict.UNIDENTIFIED if unidentified else Verdict.OK
        for at_bound, unidentified in zip(is_at_bound, local.is_unidentified | crosses, strict=True)
    ]
    correlations = autocorrelation(local.influence)[[v == Verdict.OK for v in verdicts]]
    return replace(
        found,
        verdicts=verdicts,
        estimate=found.estimate.clamp(space.lower, space.upper),
        autocorrelation=max(correlations.tolist(), default=float("nan")),
    )
