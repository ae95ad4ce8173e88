"""The coordinates in which Levenberg-Marquardt moves phi, and how it keeps to their bounds."""

import torch
from torch import Tensor

from skinns_cli.estimation.parameters import ParameterSpace

_MARGIN = 1e-4  # the share of its range by which a parameter stays inside a bound
_LONGEST_STEP = 0.25  # as a share of a bounded parameter's range


class Box:
    """Coordinates in which a bounded parameter is its share of the range.

    A logistic map would flatten the error near a bound, and a parameter that once strayed there
    would never return. Positions, gradients and steps are all [..., size].
    """

    def __init__(self, space: ParameterSpace) -> None:
        self.space = space
        self.is_bounded = space.lower.isfinite() & space.upper.isfinite()
        self._room = torch.full_like(space.start, torch.inf).masked_fill(self.is_bounded, 1)
        self.lower = (-self._room).masked_fill(self.is_bounded, _MARGIN)
        self.upper = self._room - _MARGIN
        self._has_bounds = bool(self.is_bounded.any())

    def position(self, natural: Tensor) -> Tensor:
        raw = self.space.raw(natural)
        return raw.sigmoid().where(self.is_bounded, raw).clamp(self.lower, self.upper)

    def natural(self, position: Tensor) -> Tensor:
        if self._has_bounds:
            position = position.logit().where(self.is_bounded, position)
        return self.space.natural(position)

    def is_held(self, position: Tensor, gradient: Tensor) -> Tensor:
        """Which parameters are at a bound that a descent would cross."""
        return torch.where(
            gradient > 0, position <= self.lower + 1e-12, position >= self.upper - 1e-12
        )

    def damping_scale(self, curvatures: Tensor) -> Tensor:
        """What the damping multiplies for each parameter, given the diagonal of J'J."""
        # Shares of a range are comparable and are damped alike. Other units are the model's own.
        typical = curvatures.mean(-1, keepdim=True)
        return typical.where(self.is_bounded, curvatures + 1e-12 * typical)

    def excess(self, step: Tensor) -> Tensor:
        """The factor [..., 1], at least one, by which `step` is longer than a step may be."""
        return ((step.abs() / self._room).amax(-1, keepdim=True) / _LONGEST_STEP).clamp(min=1)
