"""The Jacobian of a block of networks in their weights, kept in factors and never formed.

A layer's part of one row of J is the outer product of the layer's input and of the signal that
is propagated back to it. So J J' is a sum over layers of (A'A) * (G'G), elementwise, where the
columns of A are the inputs and those of G the signals. That costs a tenth of multiplying J out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network

_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "relu": (torch.relu, lambda signal, linear: signal * (linear > 0)),
    "silu": (torch.nn.functional.silu, torch.ops.aten.silu_backward),
}


@dataclass(frozen=True)
class NetworkJacobian:
    """J is [windows, rows, weights], and vectors of weights are laid out as by `flat_weights`."""

    inputs: Sequence[Tensor]  # of each layer, [windows, inputs + 1, rows]; the last is one
    signals: Sequence[Tensor]  # d row / d the layer's linear outputs, [windows, outputs, rows]

    def times(self, weights: Tensor) -> Tensor:
        """J w, [windows, rows]."""
        shapes = [(g.shape[1], a.shape[1]) for g, a in zip(self.signals, self.inputs, strict=True)]
        moved = map(torch.bmm, _as_layers(weights, shapes), self.inputs)
        return torch.cat(list(moved), 1).mul_(self._all_signals).sum(1)

    def transposed_times(self, rows: Tensor) -> Tensor:
        """J' r, [windows, weights]."""
        layers = zip(self._scaled_signals(rows), self.inputs, strict=True)
        return torch.cat([torch.bmm(g, a.mT).flatten(1) for g, a in layers], 1)

    def gram(self, scales: Tensor | None = None) -> Tensor:
        """J J', [windows, rows, rows], with J's rows multiplied by `scales` [windows, rows]."""
        signals = self.signals if scales is None else self._scaled_signals(scales)
        *hidden, (last_signal, last_input) = zip(signals, self.inputs, strict=True)
        last = (last_signal[:, :, None] * last_input[:, None]).flatten(1, 2)
        gram = torch.bmm(last.mT, last)
        of_signals, of_inputs = torch.empty_like(gram), torch.empty_like(gram)
        for signal, layer_input in hidden:
            torch.bmm(signal.mT, signal, out=of_signals)
            gram.addcmul_(of_signals, torch.bmm(layer_input.mT, layer_input, out=of_inputs))
        return gram

    @cached_property
    def _all_signals(self) -> Tensor:
        return torch.cat(list(self.signals), 1)

    def _scaled_signals(self, scales: Tensor) -> Sequence[Tensor]:
        widths = [signal.shape[1] for signal in self.signals]
        return (self._all_signals * scales[:, None]).split_with_sizes(widths, 1)


def flat_weights(network: Network) -> Tensor:
    """[windows, weights] in float64: layer by layer, each unit's weights followed by its bias."""
    return torch.cat([torch.cat(layer, 2).flatten(1) for layer in network.layers], 1).double()


def load_weights(network: Network, weights: Tensor) -> None:
    """The inverse of `flat_weights`, in place."""
    for (weight, bias), own in zip(network.layers, _layers_of(network, weights), strict=True):
        weight.copy_(own[..., :-1])
        bias.copy_(own[..., -1:])


def outputs_and_jacobian(
    network: Network, weights: Tensor, inputs: Tensor, seeds: Tensor
) -> tuple[Tensor, NetworkJacobian]:
    """Evaluate networks shaped as `network`, but with these `weights`, at `inputs`.

    `seeds` [windows, outputs, rows] is one at the output that each row stands for, and else zero.
    That output is returned, [windows, rows].
    """
    activate, pull_back = _ACTIVATIONS[network.activation]
    layers = _layers_of(network, weights)
    ones = torch.ones_like(inputs[:, :1])
    layer_inputs, linears = [torch.cat([inputs, ones], 1)], []
    for layer in layers[:-1]:
        linears.append(torch.bmm(layer, layer_inputs[-1]))
        layer_inputs.append(torch.cat([activate(linears[-1]), ones], 1))
    outputs = (torch.bmm(layers[-1], layer_inputs[-1]) * seeds).sum(1)
    signals = [seeds]
    for layer, linear in zip(layers[:0:-1], linears[::-1], strict=True):
        signals.append(pull_back(torch.bmm(layer[..., :-1].mT, signals[-1]), linear))
    return outputs, NetworkJacobian(layer_inputs, signals[::-1])


def _layers_of(network: Network, weights: Tensor) -> list[Tensor]:
    return _as_layers(weights, [(w.shape[1], w.shape[2] + 1) for w, _ in network.layers])


def _as_layers(weights: Tensor, shapes: Sequence[tuple[int, int]]) -> list[Tensor]:
    pieces = weights.split_with_sizes([rows * columns for rows, columns in shapes], 1)
    return [piece.view(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]
