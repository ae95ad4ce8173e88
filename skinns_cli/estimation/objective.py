"""The composite objective: the paper's equation 13, for a block of windows at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.estimation.parameters import Phi
from skinns_cli.estimation.sampling import RowSampler

Loss = Callable[[Tensor, Phi], Tensor]
"""From the network's outputs [windows, outputs, rows] and phi, to the loss [windows]."""

Draw = tuple[Tensor, Loss]
"""The network's inputs [windows, features, rows], and the loss on its outputs there."""


@dataclass(frozen=True)
class Term:
    """One summand of the objective."""

    draw: Callable[[], Draw]
    weight: float | Tensor = 1.0  # a tensor gives each window its own
    period: int = 1  # steps after which the draws repeat; a CUDA graph records this many


def mean_square(residuals: Tensor) -> Tensor:
    return residuals.square().flatten(1).mean(1)


def data_term(rows: RowSampler, outputs: int = 1) -> Term:
    """mean (f(x) - y)^2, where each row holds the features and then the targets."""

    def draw() -> Draw:
        batch = rows.draw()
        return batch[:, :-outputs], lambda f, _: mean_square(f - batch[:, -outputs:])

    return Term(draw)


def knowledge_term(
    point_sets: Sequence[tuple[Tensor, Callable[[Phi], Tensor]]], weight: float | Tensor
) -> Term:
    """lambda mean (f(x) - g(x; phi))^2, over sets of collocation points and their g."""

    def distance_to(g: Callable[[Phi], Tensor]) -> Loss:
        return lambda f, phi: mean_square(f - g(phi))

    return cycling_term([(points, distance_to(g)) for points, g in point_sets], weight)


def cycling_term(draws: Sequence[Draw], weight: float | Tensor) -> Term:
    """A term that takes its prepared draws in turn, one a step."""
    return Term(cycle(draws).__next__, weight, len(draws))


def common_period(terms: Sequence[Term]) -> int:
    return math.lcm(*(term.period for term in terms))


def backpropagate(
    terms: Sequence[Term], network: Network, phi: Phi, frozen_layers: int = 0
) -> Tensor:
    """The objective [windows]. It fills `network.gradient`, and backpropagates into phi."""
    inputs, losses = zip(*(term.draw() for term in terms), strict=True)
    outputs = network.buffered_forward(torch.cat(inputs, dim=2)).requires_grad_()
    pieces = outputs.split([points.shape[2] for points in inputs], dim=2)
    summands = [t.weight * loss(f, phi) for t, loss, f in zip(terms, losses, pieces, strict=True)]
    objective = sum(summands[1:], summands[0])
    objective.sum().backward()
    assert outputs.grad is not None
    network.buffered_backward(outputs.grad, frozen_layers)
    return objective.detach()
