"""Levenberg-Marquardt on any number of rows, at a cost that is linear in them.

The solver's step costs the cube of the number of residuals. So the curvature is measured on a few
hundred rows, while the objective and its gradient are exact. The minimum is then that of all rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from skinns_cli.estimation.jacobian import outputs_and_jacobian
from skinns_cli.estimation.linearisation import Linearisation, Lineariser, Windows
from skinns_cli.estimation.objective import Squares
from skinns_cli.estimation.solver import Solver


@dataclass(frozen=True)
class SampledLinearisation:
    """The sample's Jacobian with residuals of zero, and one more row for the whole objective.

    That row's residual is the objective's root, and its derivatives are the root's. So r'r and J'r
    are exact. There is one window.
    """

    sample: Linearisation
    root: Tensor  # [1, 1]
    weight_slopes: Tensor  # [1, weights]
    position_slopes: Tensor  # [1, size]

    @cached_property
    def residuals(self) -> Tensor:
        return pad(self.root, (self.sample.residuals.shape[1], 0))

    @cached_property
    def phi_slopes(self) -> Tensor | None:
        slopes = self.sample.phi_slopes
        return None if slopes is None else torch.cat([slopes, self.position_slopes[..., None]], 2)

    @cached_property
    def gram(self) -> Tensor:
        gram = pad(self.sample.gram, (0, 1, 0, 1))
        gram[:, -1] = gram[:, :, -1] = self.times(self.weight_slopes)
        return gram

    def times(self, weights: Tensor) -> Tensor:
        return torch.cat([self.sample.times(weights), weights @ self.weight_slopes.T], 1)

    def transposed_times(self, residuals: Tensor) -> Tensor:
        of_sample = self.sample.transposed_times(residuals[:, :-1])
        return of_sample + residuals[:, -1:] * self.weight_slopes


class SampledSolver(Solver):
    """Once `whole` is set, the terms that `minimise` is given serve for the curvature alone.

    Phi must have no bounds, so that its position is its value.
    """

    whole: Sequence[Squares] = ()  # each on some rows; together they are the objective

    def _descend(self, linearise: Any, *limits: Any) -> Any:
        chosen: Any = partial(self._linearised, linearise) if self.whole else linearise
        return super()._descend(chosen, *limits)

    def _linearised(
        self, of_sample: Lineariser, weights: Tensor, position: Tensor, _: Windows
    ) -> SampledLinearisation:
        objective, weight_gradient = weights.new_zeros(1, 1), torch.zeros_like(weights)
        with torch.enable_grad():
            leaf = position.clone().requires_grad_()
            leaf.grad = torch.zeros_like(leaf)
            for term in self.whole:
                inputs, residuals = term.draw()
                seeds = torch.ones_like(inputs[:, :1])
                f, jacobian = outputs_and_jacobian(self._network, weights, inputs, seeds)
                phi = self._box.space.split(leaf) if term.uses_phi else {}
                loss = term.weight * term.loss(residuals(f.requires_grad_()[:, None], phi))
                loss.backward()
                assert f.grad is not None
                objective = objective + loss.detach()
                weight_gradient = weight_gradient + jacobian.transposed_times(f.grad)
        root = objective.sqrt()
        slopes = [(part / (2 * root)).nan_to_num(0, 0, 0) for part in (weight_gradient, leaf.grad)]
        return SampledLinearisation(of_sample(weights, position), root, *slopes)
