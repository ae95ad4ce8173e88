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

from skinns_cli.estimation.damping import FIRST_DAMPING
from skinns_cli.estimation.jacobian import flat_weights, load_weights
from skinns_cli.estimation.linearisation import Linearisation, Lineariser, Windows
from skinns_cli.estimation.objective import Squares
from skinns_cli.estimation.solver import Solver

_KEPT_DAMPING, _MOST_KEPT_DAMPING = 0.3, 100.0  # from the end of one `minimise` to the next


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

    # The objective, in groups of terms on the same rows, which share a pass through the network.
    whole: Sequence[Sequence[Squares]] = ()
    _last_damping = 0.0

    def _descend(self, linearise: Any, *limits: Any) -> Any:
        chosen: Any = partial(self._linearised, linearise) if self.whole else linearise
        # A sample's steps need far more damping, and each refused one costs a pass over the rows.
        first = min(_KEPT_DAMPING * self._last_damping, _MOST_KEPT_DAMPING) if self.whole else 0
        self._damping_factor = max(1, first / FIRST_DAMPING)
        return super()._descend(chosen, *limits)

    def _step(self, here: Any, damping: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        damping = damping * self._damping_factor
        self._last_damping = float(damping)
        return super()._step(here, damping)

    def _linearised(
        self, of_sample: Lineariser, weights: Tensor, position: Tensor, _: Windows
    ) -> SampledLinearisation:
        # Float32 is several times faster, and its errors average out over the rows.
        network = self._network.to(torch.float32)
        load_weights(network, weights)
        objective, gradient = weights.new_zeros(1, 1), torch.zeros_like(self._network.values)
        with torch.enable_grad():
            leaf = position.clone().requires_grad_()
            leaf.grad = torch.zeros_like(leaf)
            for terms in self.whole:
                inputs, losses = zip(*(term.draw() for term in terms), strict=True)
                f = network.buffered_forward(inputs[0].float()).double().requires_grad_()
                phi = self._box.space.split(leaf)
                parts = [t.weight * t.loss(of(f, phi)) for t, of in zip(terms, losses, strict=True)]
                loss = torch.stack(parts).sum()
                loss.backward()
                assert f.grad is not None
                network.buffered_backward(f.grad.float())
                objective, gradient = objective + loss.detach(), gradient + network.gradient
        network.values.copy_(gradient)  # `flat_weights` then lays it out as the solver's weights
        weight_gradient = flat_weights(network)
        root = objective.sqrt()
        slopes = [(part / (2 * root)).nan_to_num(0, 0, 0) for part in (weight_gradient, leaf.grad)]
        return SampledLinearisation(of_sample(weights, position), root, *slopes)
