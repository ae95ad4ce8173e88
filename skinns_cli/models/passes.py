"""A fitted network's outputs on many rows, with their slopes."""

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network

_ROWS_IN_CACHE = 2768  # of float32; at a power of two, the units would evict each other
_THINNED_FROM = 1 << 12  # weights; a smaller network gains less than finding idle units costs
_STEPS_A_UNIT = 256  # inputs are scaled to a few units


def value_and_slopes(network: Network, inputs: Tensor, slopes: int) -> Tensor:
    """[1 + slopes, rows] on the CPU: one window's output, and its slopes in the first inputs."""
    if not network.values.is_cpu:
        return _whole(network, inputs.to(network.values.device), slopes).cpu()
    if network.activation != "relu" or len(network.values) < _THINNED_FROM or not inputs.numel():
        runs = inputs.split(_ROWS_IN_CACHE * 4 // inputs.element_size(), 2)
        return torch.cat([_whole(network, rows, slopes) for rows in runs], 1)
    order = _rough_order(inputs[0, 0])
    runs = inputs[0].index_select(1, order).split(_ROWS_IN_CACHE, 1)
    found = torch.cat([_without_idle_units(network, rows, slopes) for rows in runs], 1)
    return torch.empty_like(found).index_copy_(1, order, found)


def tangent_outputs(network: Network, inputs: Tensor, moving: int | None = None) -> Tensor:
    """One window's outputs [1, 1, rows], differentiable once in the first `moving` inputs, or all.

    The network's tangent has its value and slope, and leaves autograd no layer to store.
    """
    wanted = len(inputs[0, :moving]) if inputs.requires_grad else 0
    found = value_and_slopes(network, inputs.detach(), wanted)
    outputs, slopes = found[None, :1], found[None, 1:]
    if not wanted:
        return outputs
    moved = inputs[:, :wanted]
    return outputs + ((moved - moved.detach()) * slopes).sum(1, keepdim=True)


def _rough_order(values: Tensor) -> Tensor:
    """NumPy sorts short integers ten times as fast as torch sorts anything."""
    steps = (values * _STEPS_A_UNIT).short().numpy()
    return torch.from_numpy(steps.argsort(kind="stable"))


def _whole(network: Network, inputs: Tensor, slopes: int) -> Tensor:
    outputs = network.buffered_forward(inputs)
    if not slopes:
        return outputs[0]
    return torch.cat([outputs, network.input_gradient(torch.ones_like(outputs))[:, :slopes]], 1)[0]


def _without_idle_units(network: Network, inputs: Tensor, slopes: int) -> Tensor:
    """Most ReLUs of a deep network are zero on all of a run of like rows."""
    live, passed = torch.arange(len(inputs), device=inputs.device), []
    for weight, bias in network.layers[:-1]:
        weight = weight[0].index_select(1, live)
        product = weight @ inputs
        live = (product.amax(1, True) > -bias[0]).nonzero()[:, 0]
        inputs = product.index_select(0, live).add_(bias[0].index_select(0, live)).relu_()
        passed.append((weight.index_select(0, live), inputs))
    weight, bias = network.layers[-1]
    weight = weight[0].index_select(1, live)
    outputs = (weight @ inputs).add_(bias[0])
    if not slopes:
        return outputs
    signal = weight.T.expand_as(inputs)
    for weight, active in reversed(passed):
        signal = weight.T @ torch.ops.aten.threshold_backward(signal, active, 0)
    return torch.cat([outputs, signal[:slopes]])
