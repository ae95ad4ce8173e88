"""Bounded least squares by Levenberg-Marquardt, from several starts at once."""

from collections.abc import Callable

import torch
from torch import Tensor

from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.parameters import ParameterSpace

Residuals = Callable[[Tensor], Tensor]
"""From candidates [count, size] in natural units, to their residuals [count, rows]."""

OwnResiduals = Callable[[Tensor, Tensor], Tensor]
"""The same, given also each candidate's start number [count], so starts can differ in data."""

_MARGIN = 1e-4  # the share of its range by which a parameter stays inside a bound
_DIFFERENCE = 1e-7  # the step of the Jacobian's forward differences
_LONGEST_STEP = 0.25  # as a share of a bounded parameter's range
_DRAWS_PER_START = 16
_MOST_DAMPING = 1e8


class _Box:
    """Coordinates in which a bounded parameter is its share of the range.

    A logistic map would flatten the error near a bound, and a parameter that once strayed there
    would never return.
    """

    def __init__(self, space: ParameterSpace) -> None:
        self._space = space
        self.is_bounded = space.lower.isfinite() & space.upper.isfinite()
        self.room = torch.full_like(space.start, torch.inf).masked_fill(self.is_bounded, 1)
        self.lower = (-self.room).masked_fill(self.is_bounded, _MARGIN)
        self.upper = self.room - _MARGIN

    def position(self, natural: Tensor) -> Tensor:
        raw = self._space.raw(natural)
        return raw.sigmoid().where(self.is_bounded, raw).clamp(self.lower, self.upper)

    def natural(self, position: Tensor) -> Tensor:
        return self._space.natural(position.logit().where(self.is_bounded, position))


@torch.no_grad()
def starting_points(residuals: Residuals, space: ParameterSpace, count: int, seed: int) -> Tensor:
    """The declared start, then the seeded draws with the least error: [count, size]."""
    box = _Box(space)
    if count == 1 or not box.is_bounded.any():
        return space.start[None]
    generator = torch.Generator().manual_seed(seed)
    uniform = torch.rand(_DRAWS_PER_START * count, len(space.start), generator=generator)
    shares = 0.1 + 0.8 * uniform.to(space.start)
    draws = box.natural(shares.where(box.is_bounded, box.position(space.start)))
    best = _cost(residuals(draws)).argsort(stable=True)[: count - 1]
    return torch.cat([space.start[None], draws[best]])


def least_squares(
    residuals: Residuals, space: ParameterSpace, starts: Tensor, settings: CalibrationSettings
) -> Tensor:
    """The best minimum [size] of the summed squares that is reached from `starts` [count, size]."""
    minima, cost = local_minima(lambda natural, _: residuals(natural), space, starts, settings)
    return minima[cost.argmin()]


@torch.no_grad()
def local_minima(
    residuals: OwnResiduals, space: ParameterSpace, starts: Tensor, settings: CalibrationSettings
) -> tuple[Tensor, Tensor]:
    """Where each of `starts` [count, size] ends, and its summed squares there.

    Every start and every finite difference share one call of `residuals` a step. Use float64.
    """
    box = _Box(space)
    position, start = box.position(starts), torch.arange(len(starts))
    cost, gradient, curvature = _linearise(residuals, box, position, start)
    if not cost.isfinite().any():
        raise FloatingPointError("the model's error is not finite at any starting point")
    damping = torch.full_like(cost, 1e-3)
    is_running = cost.isfinite()
    for _ in range(settings.max_iterations):
        step = _step(box, position, gradient, curvature, damping)
        expected = -(step * (2 * gradient + (curvature @ step[..., None])[..., 0])).sum(-1)
        trial = [cost.clone(), gradient.clone(), curvature.clone()]
        fresh = _linearise(residuals, box, (position + step)[is_running], start[is_running])
        for whole, part in zip(trial, fresh, strict=True):
            whole[is_running] = part
        gain = cost - trial[0]
        is_better = gain > 0
        position[is_better] += step[is_better]
        for current, new in zip((cost, gradient, curvature), trial, strict=True):
            current[is_better] = new[is_better]
        # Nielsen's rule: trust the linear model as far as it has just proved right.
        relief = (1 - (2 * gain / expected - 1) ** 3).clamp(0.2, 2)
        damping *= relief.where(is_better, 5)
        is_settled = torch.maximum(gain.abs(), expected.abs()) <= settings.tolerance * cost
        is_running &= ~is_settled & (damping < _MOST_DAMPING)
        if not is_running.any():
            break
    return box.natural(position), cost


def _cost(errors: Tensor) -> Tensor:
    return errors.square().sum(-1).nan_to_num(torch.inf, torch.inf)


def _linearise(
    residuals: OwnResiduals, box: _Box, position: Tensor, start: Tensor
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
    box: _Box, position: Tensor, gradient: Tensor, curvature: Tensor, damping: Tensor
) -> Tensor:
    """The damped Gauss-Newton step [count, size], zero for parameters at an active bound."""
    is_held = torch.where(
        gradient > 0, position <= box.lower + 1e-12, position >= box.upper - 1e-12
    )
    is_free = ~is_held
    diagonal = curvature.diagonal(dim1=-2, dim2=-1)
    # Shares of a range are comparable and are damped alike. Other units are the model's own.
    typical = diagonal.mean(-1, keepdim=True)
    scale = typical.where(box.is_bounded, diagonal + 1e-12 * typical)
    system = curvature * (is_free[:, None] & is_free[..., None])
    system = system + torch.diag_embed(damping[:, None] * scale + is_held)
    step = torch.linalg.solve_ex(system, -gradient * is_free).result.nan_to_num(0, 0, 0)
    excess = (step.abs() / box.room).amax(-1, keepdim=True) / _LONGEST_STEP
    return (position + step / excess.clamp(min=1)).clamp(box.lower, box.upper) - position
