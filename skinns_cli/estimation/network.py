"""A block of equally shaped networks, one per window, evaluated by batched matrix products."""

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from skinns_cli.estimation.products import product

Activation = Literal["relu", "silu"]
State = dict[str, Tensor]


class Network:
    """Inputs are [windows, features, rows] and outputs [windows, outputs, rows].

    `forward`, or a call, is differentiable in the inputs, and applies a single network to every
    window. `buffered_forward` and `buffered_backward` do the same arithmetic without autograd, in
    buffers that training reuses from step to step.
    """

    def __init__(
        self,
        states: Sequence[Mapping[str, Tensor]],
        activation: Activation = "relu",
        device: torch.device | str = "cpu",
    ) -> None:
        """Each of `states` holds one window's `weight_0`, `bias_0`, ...; other keys are ignored."""
        self.activation = activation
        self.windows = len(states)
        self.depth = sum(name.startswith("weight_") for name in states[0])
        self._names = [f"{kind}_{i}" for i in range(self.depth) for kind in ("weight", "bias")]
        stacked = [torch.stack([state[name] for state in states]) for name in self._names]
        self._shapes = [tensor.shape for tensor in stacked]
        self._hold(torch.cat([tensor.flatten() for tensor in stacked]).to(device))

    def state(self, window: int) -> State:
        tensors = (tensor[window].cpu().clone() for layer in self.layers for tensor in layer)
        return dict(zip(self._names, tensors, strict=True))

    def to(self, dtype: torch.dtype) -> "Network":
        """A copy in that precision."""
        other = copy.copy(self)
        other._hold(self.values.to(dtype, copy=True))
        return other

    def _hold(self, values: Tensor) -> None:
        self.values, self.gradient = values, torch.zeros_like(values)
        self.layers = self._as_layers(self.values)
        self.layer_gradients = self._as_layers(self.gradient)
        self._rows = -1

    def forward(self, inputs: Tensor) -> Tensor:
        activate = torch.relu if self.activation == "relu" else torch.nn.functional.silu
        for weight, bias in self.layers[:-1]:
            inputs = activate(product(weight, inputs, bias))
        weight, bias = self.layers[-1]
        return product(weight, inputs, bias)

    __call__ = forward

    def buffered_forward(self, inputs: Tensor) -> Tensor:
        self._allocate(inputs.shape[-1])
        self._inputs = inputs
        for (weight, bias), linear, active in zip(
            self.layers, self._linear, self._active, strict=False
        ):
            product(weight, inputs, bias, out=linear)
            if self.activation == "relu":
                linear.relu_()
            else:
                torch.ops.aten.silu.out(linear, out=active)
            inputs = active
        weight, bias = self.layers[-1]
        return product(weight, inputs, bias)

    def buffered_backward(self, upstream: Tensor) -> None:
        """Fill `gradient`, given the loss's gradient in the last `buffered_forward`'s outputs."""
        for layer in reversed(range(self.depth)):
            weight_gradient, bias_gradient = self.layer_gradients[layer]
            below = self._active[layer - 1] if layer else self._inputs
            torch.bmm(upstream, below.mT, out=weight_gradient)
            torch.sum(upstream, dim=2, keepdim=True, out=bias_gradient)
            if layer:
                upstream = self._pull_back(upstream, layer)

    def input_gradient(self, upstream: Tensor) -> Tensor:
        """The gradient in the last `buffered_forward`'s inputs, given that in its outputs."""
        for layer in reversed(range(1, self.depth)):
            upstream = self._pull_back(upstream, layer)
        return torch.bmm(self.layers[0][0].mT, upstream)

    def _pull_back(self, upstream: Tensor, layer: int) -> Tensor:
        weight = self.layers[layer][0]
        pulled, linear = self._pulled[layer - 1], self._linear[layer - 1]
        # With one output the product has nothing to sum, and broadcasting is faster.
        (torch.mul if weight.shape[1] == 1 else product)(weight.mT, upstream, out=pulled)
        if self.activation == "relu":
            return torch.ops.aten.threshold_backward(pulled, linear, 0, grad_input=pulled)
        return torch.ops.aten.silu_backward(pulled, linear, grad_input=pulled)

    def _allocate(self, rows: int) -> None:
        if rows == self._rows:
            return
        self._rows = rows
        shapes = [(self.windows, weight.shape[1], rows) for weight, _ in self.layers[:-1]]
        self._linear = [self.values.new_empty(shape) for shape in shapes]
        self._active = [h if self.activation == "relu" else h.clone() for h in self._linear]
        # Two buffers a shape, used in turn, keep the backward pass in cache.
        spare = {shape: self.values.new_empty(2, *shape) for shape in set(shapes)}
        self._pulled = [spare[shape][layer % 2] for layer, shape in enumerate(shapes)]

    def _as_layers(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        pieces = flat.split([shape.numel() for shape in self._shapes])
        views = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))


def as_state(arrays: Mapping[str, np.ndarray]) -> State:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def layers_of(state: Mapping[str, Tensor], layers: range) -> State:
    """The state of a network that has only these layers."""
    return {
        f"{kind}_{place}": state[f"{kind}_{layer}"]
        for place, layer in enumerate(layers)
        for kind in ("weight", "bias")
    }


def initial_state(sizes: Sequence[int], seed: int) -> State:
    """Weights for layers of these sizes, inputs first, drawn as `torch.nn.Linear` draws them."""
    generator = torch.Generator().manual_seed(seed)
    state = {}
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        for kind, columns in (("weight", inputs), ("bias", 1)):
            uniform = torch.rand(outputs, columns, generator=generator)
            state[f"{kind}_{layer}"] = (2 * uniform - 1) / inputs**0.5
    return state


def quick_start_state(sizes: Sequence[int], seed: int) -> State:
    """`initial_state` for short runs: the first layer at He's scale, and the output at zero.

    At the usual scale a SiLU network starts almost linear, and 500 steps leave it far from fit.
    """
    state = initial_state(sizes, seed)
    state["weight_0"] *= 6**0.5
    for kind in ("weight", "bias"):
        state[f"{kind}_{len(sizes) - 2}"].zero_()
    return state


def balanced_state(sizes: Sequence[int], seed: int) -> State:
    """Float64 weights of two equal half-networks whose outputs cancel, for Levenberg-Marquardt.

    The network starts at zero everywhere, yet every layer has a gradient. If its output is then
    multiplied by a large factor, a fit moves the weights little and needs few steps.
    """
    generator = torch.Generator().manual_seed(seed)
    inputs, *hidden, outputs = sizes
    state, columns = {}, inputs

    def normal(*shape: int) -> Tensor:
        return torch.randn(*shape, generator=generator, dtype=torch.float64)

    for layer, width in enumerate(hidden):
        weight, bias = normal(width // 2, columns), normal(width // 2, 1)
        if layer:
            weight = torch.block_diag(*[weight * (2 / max(columns, 1)) ** 0.5] * 2)
            bias = bias * 0.1
        state[f"weight_{layer}"] = weight if layer else weight.repeat(2, 1)
        state[f"bias_{layer}"], columns = bias.repeat(2, 1), width // 2
    weight = normal(outputs, columns) / max(columns, 1) ** 0.5
    state[f"weight_{len(hidden)}"] = torch.cat([weight, -weight], 1)
    state[f"bias_{len(hidden)}"] = weight.new_zeros(outputs, 1)
    # An odd width leaves one unit over, which stays at zero.
    for layer, (fan_in, fan_out) in enumerate(pairwise(sizes)):
        for name, wanted in ((f"weight_{layer}", fan_in), (f"bias_{layer}", 1)):
            rows, columns = state[name].shape
            state[name] = pad(state[name], (0, wanted - columns, 0, fan_out - rows))
    return state
