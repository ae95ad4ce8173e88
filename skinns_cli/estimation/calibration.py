"""Bounded least squares by Levenberg-Marquardt, from several starts at once."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.estimation.box import Box
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.damping import FIRST_DAMPING, MOST_DAMPING, next_damping
from skinns_cli.estimation.parameters import ParameterSpace

Residuals = Callable[[Tensor], Tensor]
"""From candidates [count, size] in natural units, to their residuals [count, rows]."""

OwnResiduals = Callable[[Tensor, Tensor], Tensor]
"""The same, given also each candidate's start number [count] on the CPU, so that starts can
differ in their data."""

_DIFFERENCE = 1e-7  # the step of the Jacobian's forward differences
_DRAWS_PER_START = 16


class Minima(NamedTuple):
    """Where each start of a descent ends."""

    phi: Tensor  # [count, size] in natural units
    cost: Tensor  # the summed squares there
    iterations: Tensor
    converged: Tensor


@torch.no_grad()
def starting_points(residuals: Residuals, space: ParameterSpace, count: int, seed: int) -> Tensor:
    """The declared start, then the seeded draws with the least error: [count, size]."""
    box = Box(space)
    if count == 1 or not box.is_bounded.any():
        return space.start[None]
    generator = torch.Generator().manual_seed(seed)
    uniform = torch.rand(_DRAWS_PER_START * count, len(space.start), generator=generator)
    shares = 0.1 + 0.8 * uniform.to(space.start)
    draws = box.natural(shares.where(box.is_bounded, box.position(space.start)))
    best = _cost(residuals(draws)).argsort(stable=True)[: count - 1]
    return torch.cat([space.start[None], draws[best]])


def best_minimum(
    residuals: Residuals, space: ParameterSpace, starts: Tensor, settings: CalibrationSettings
) -> Minima:
    """The lowest of the minima of the summed squares that `starts` [count, size] lead to."""
    minima = local_minima(lambda natural, _: residuals(natural), space, starts, settings)
    if not minima.cost.isfinite().any():
        raise FloatingPointError("the model's error is not finite at any starting point")
    return Minima(*(field[minima.cost.argmin()] for field in minima))


@torch.no_grad()
def local_minima(
    residuals: OwnResiduals, space: ParameterSpace, starts: Tensor, settings: CalibrationSettings
) -> Minima:
    """Where each of `starts` [count, size] ends, and its summed squares there.

    Every start and every finite difference share one call of `residuals` a step, and a step
    reads the device once. Use float64.
    """
    box = Box(space)
    position, start = box.position(starts), torch.arange(len(starts))
    cost, gradient, curvature = _linearise(residuals, box, position, start)
    damping = torch.full_like(cost, FIRST_DAMPING)
    is_running = cost.isfinite()
    iterations, converged = torch.zeros_like(is_running).long(), torch.zeros_like(is_running)
    for _ in range(settings.max_iterations):
        if not len(running := start[is_running.cpu()]):
            break
        step = _step(box, position, gradient, curvature, damping)
        expected = -(step * (2 * gradient + (curvature @ step[..., None])[..., 0])).sum(-1)
        moved, rows = position + step, running.to(step.device)
        fresh = _linearise(residuals, box, moved[rows], running)
        trial = [
            whole.index_copy(0, rows, part)
            for whole, part in zip((cost, gradient, curvature), fresh, strict=True)
        ]
        gain = cost - trial[0]
        is_better = gain > 0
        position, cost = moved.where(is_better[:, None], position), trial[0].where(is_better, cost)
        gradient = trial[1].where(is_better[:, None], gradient)
        curvature = trial[2].where(is_better[:, None, None], curvature)
        damping = next_damping(damping, gain, expected)
        is_settled = torch.maximum(gain.abs(), expected.abs()) <= settings.tolerance * cost
        iterations += is_running
        # No step, however short, lowers the cost of an exact fit.
        converged |= is_running & (is_settled | (damping >= MOST_DAMPING) & gain.isfinite())
        is_running &= ~is_settled & (damping < MOST_DAMPING)
    return Minima(box.natural(position), cost, iterations, converged)


def _cost(errors: Tensor) -> Tensor:
    return errors.square().sum(-1).nan_to_num(torch.inf, torch.inf)


def _linearise(
    residuals: OwnResiduals, box: Box, position: Tensor, start: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For each position, r'r, J'r and J'J."""
    count, size = position.shape
    bumps = torch.eye(size + 1, size).to(position) * _DIFFERENCE  # the last row bumps nothing
    candidates = box.natural(position[:, None] + bumps).flatten(end_dim=1)
    errors = residuals(candidates, start.repeat_interleave(size + 1)).reshape(count, size + 1, -1)
    centre = errors[:, -1:]
    jacobian = ((errors[:, :-1] - centre) / _DIFFERENCE).nan_to_num(0, 0, 0)
    return _cost(centre[:, 0]), (jacobian * centre).sum(-1), jacobian @ jacobian.mT


def _step(
    box: Box, position: Tensor, gradient: Tensor, curvature: Tensor, damping: Tensor
) -> Tensor:
    """The damped Gauss-Newton step [count, size], zero for parameters at an active bound."""
    is_held = box.is_held(position, gradient)
    is_free = ~is_held
    scale = box.damping_scale(curvature.diagonal(dim1=-2, dim2=-1))
    system = curvature * (is_free[:, None] & is_free[..., None])
    system = system + torch.diag_embed(damping[:, None] * scale + is_held)
    step = torch.linalg.solve_ex(system, -gradient * is_free).result.nan_to_num(0, 0, 0)
    return (position + step / box.excess(step)).clamp(box.lower, box.upper) - position
