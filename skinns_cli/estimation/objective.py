"""The composite objective: the paper's equation 13, for a block of windows at once.

Its terms are written as residuals. Adam descends their mean square (training.py), and
Levenberg-Marquardt linearises them (solver.py).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.estimation.parameters import Phi
from skinns_cli.estimation.sampling import RowSampler

Loss = Callable[[Tensor, Phi], Tensor]
"""From the network's outputs [windows, outputs, rows] and phi, to a loss or to residuals."""

Draw = tuple[Tensor, Loss]
"""The network's inputs [windows, features, rows], and the loss on its outputs there."""

Error = Callable[[Tensor, Tensor], Tensor]
"""From the network's outputs and a target, to f less the target.

It is a subtraction, unless the outputs stand for f indirectly or the rows have weights.
"""

_DRAWS_AVERAGED = 20


@dataclass(frozen=True)
class Term:
    """One summand of the objective. Its draws give the loss [windows]."""

    draw: Callable[[], Draw]
    weight: float | Tensor = 1.0  # a tensor gives each window its own
    period: int = 1  # steps after which the draws repeat; a CUDA graph records this many

    def loss(self, drawn: Tensor) -> Tensor:
        return drawn


@dataclass(frozen=True)
class Squares(Term):
    """A term whose draws give residuals [windows, kinds, places]. Its loss is their mean square.

    The rows of a draw are [stencil, places], and a place's residuals depend on its own rows alone.
    The solver gives the outputs and phi one more leading axis, of candidates.
    """

    uses_phi: bool = False
    stencil: int = 1
    # For a long phi, the residuals' derivatives in it [windows, size, residuals], if known.
    phi_slopes: Callable[[Phi], Tensor] | None = None

    def loss(self, drawn: Tensor) -> Tensor:
        return mean_square(drawn)


class Collocation(NamedTuple):
    """A set of collocation points, and the theory's values there."""

    inputs: Tensor
    g: Callable[[Phi], Tensor]
    error: Error = torch.sub


def mean_square(residuals: Tensor) -> Tensor:
    return residuals.square().flatten(1).mean(1)


def data_term(rows: RowSampler, targets: int = 1, error: Error = torch.sub) -> Squares:
    """mean (f(x) - y)^2, where each row holds the features and then the targets."""

    def draw() -> Draw:
        batch = rows.draw()
        return batch[:, :-targets], lambda f, _: error(f, batch[:, -targets:])

    return Squares(draw)


def knowledge_term(point_sets: Sequence[Collocation], weight: float | Tensor) -> Squares:
    """lambda mean (f(x) - g(x; phi))^2, over sets of collocation points that are taken in turn."""

    def draw(points: Collocation) -> Draw:
        return points.inputs, lambda f, phi: points.error(f, points.g(phi))

    return Squares(in_turn(list(map(draw, point_sets))), weight, len(point_sets), uses_phi=True)


def in_turn(draws: Sequence[Draw]) -> Callable[[], Draw]:
    """Gives prepared draws one after another, for ever."""
    return cycle(draws).__next__


def common_period(terms: Sequence[Term]) -> int:
    return math.lcm(*(term.period for term in terms))


@torch.no_grad()
def expected_loss(term: Term, network: Network, phi: Phi) -> Tensor:
    """The term's loss [windows] without its weight, averaged over draws."""
    draws = (term.draw() for _ in range(_DRAWS_AVERAGED))
    return torch.stack([term.loss(of(network(inputs), phi)) for inputs, of in draws]).mean(0)


def backpropagate(terms: Sequence[Term], network: Network, phi: Phi) -> Tensor:
    """The objective [windows]. It fills `network.gradient`, and backpropagates into phi."""
    inputs, losses = zip(*(term.draw() for term in terms), strict=True)
    joined = torch.cat(inputs, dim=2) if len(inputs) > 1 else inputs[0].contiguous()
    outputs = network.buffered_forward(joined).requires_grad_()
    pieces = outputs.split([points.shape[2] for points in inputs], dim=2)
    summands = [
        term.weight * term.loss(of(f, phi))
        for term, of, f in zip(terms, losses, pieces, strict=True)
    ]
    objective = sum(summands[1:], summands[0])
    objective.sum().backward()
    assert outputs.grad is not None
    network.buffered_backward(outputs.grad)
    return objective.detach()
