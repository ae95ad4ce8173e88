"""A fitted network's outputs, as a step in a price that autograd differentiates."""

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network

_BYTES_IN_CACHE = 1 << 14  # of one unit's activations


def tangent_outputs(network: Network, inputs: Tensor, moving: int | None = None) -> Tensor:
    """Outputs [windows, 1, rows], differentiable once in the first `moving` inputs, or in all.

    The network's tangent has its value and slope, and leaves autograd no layer to store.
    """
    parts = inputs.detach().split(_BYTES_IN_CACHE // inputs.element_size(), 2)
    if not inputs.requires_grad:
        return torch.cat([network(rows) for rows in parts], 2)
    passes = zip(*map(network.value_and_slopes, parts), strict=True)
    outputs, slopes = (torch.cat(column, 2) for column in passes)
    change = (inputs - inputs.detach())[:, :moving]
    return outputs + (change * slopes[:, :moving]).sum(1, keepdim=True)
