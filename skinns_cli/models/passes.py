"""A fitted network's outputs, as a step in a price that autograd differentiates."""

from functools import partial

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network

_BYTES_IN_CACHE = 1 << 13  # of one unit's activations
_THINNED_FROM = 1 << 13  # weights; a smaller network gains less than finding idle units costs


def tangent_outputs(network: Network, inputs: Tensor, moving: int | None = None) -> Tensor:
    """One window's outputs [1, 1, rows], differentiable once in the first `moving` inputs, or all.

    The network's tangent has its value and slope, and leaves autograd no layer to store.
    """
    fixed, size = inputs.detach(), _BYTES_IN_CACHE // inputs.element_size()
    is_thinned = network.activation == "relu" and len(network.values) >= _THINNED_FROM
    order = fixed[0, 0].argsort() if is_thinned and inputs.shape[2] else None
    if order is not None:
        fixed, run = fixed[0].index_select(1, order), partial(_without_idle_units, network)
    else:
        run = partial(_whole, network)
    wanted = len(inputs[0, :moving]) if inputs.requires_grad else 0
    found = torch.cat([run(rows, wanted) for rows in fixed.split(size, -1)], -1)
    if order is not None:
        found = torch.empty_like(found).index_copy_(1, order, found)
    outputs, slopes = found[None, :1], found[None, 1:]
    if not wanted:
        return outputs
    moved = inputs[:, :wanted]
    return outputs + ((moved - moved.detach()) * slopes).sum(1, keepdim=True)


def _whole(network: Network, inputs: Tensor, slopes: int) -> Tensor:
    """[1 + slopes, rows]: the output, and its slopes in the first inputs."""
    if not slopes:
        return network(inputs)[0]
    return torch.cat(network.value_and_slopes(inputs), 1)[0, : 1 + slopes]


def _without_idle_units(network: Network, inputs: Tensor, slopes: int) -> Tensor:
    """The same for ReLUs. Most units of a deep network are zero on all of a run of like rows."""
    live, passed = torch.arange(len(inputs), device=inputs.device), []
    for weight, bias in network.layers[:-1]:
        weight = weight[0].index_select(1, live)
        linear = torch.addmm(bias[0], weight, inputs)
        live = (linear.amax(1) > 0).nonzero()[:, 0]
        inputs = linear.index_select(0, live).relu_()
        passed.append((weight.index_select(0, live), inputs))
    weight, bias = network.layers[-1]
    weight = weight[0].index_select(1, live)
    outputs = torch.addmm(bias[0], weight, inputs)
    if not slopes:
        return outputs
    signal = weight.T.expand_as(inputs)
    for weight, active in reversed(passed):
        signal = weight.T @ torch.ops.aten.threshold_backward(signal, active, 0)
    return torch.cat([outputs, signal[:slopes]])
