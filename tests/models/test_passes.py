"""The short cuts through a ReLU network, against the whole of it."""

import pytest
import torch

from skinns_cli.estimation.network import Network, initial_state
from skinns_cli.models.passes import tangent_outputs
from skinns_cli.models.pruning import Pruning


def inputs(rows, seed=0):
    return torch.rand(1, 4, rows, generator=torch.Generator().manual_seed(seed)) * 2 - 1


@pytest.mark.parametrize(("width", "activation"), [(64, "relu"), (8, "relu"), (64, "silu")])
@pytest.mark.parametrize("rows", [0, 5000])
def test_the_tangent_has_the_networks_value_and_slopes(width, activation, rows):
    network = Network([initial_state([4, *[width] * 4, 1], 0)], activation)
    x = inputs(rows).requires_grad_()
    found, exact = tangent_outputs(network, x, moving=2), network(x)
    slopes, every = (torch.autograd.grad(outputs.sum(), x)[0] for outputs in (found, exact))
    torch.testing.assert_close((found, slopes[:, :2]), (exact, every[:, :2]))
    torch.testing.assert_close(tangent_outputs(network, x.detach()), exact)
    assert not slopes[:, 2:].any()


def test_pruning_keeps_the_outputs_and_gives_back_the_whole_network():
    state = initial_state([4, 32, 32, 32, 1], 0)
    pruning, fresh = Pruning(state, inputs(4000)), inputs(500, seed=1)
    pruned = pruning.pruned()
    assert len(pruned["bias_2"]) < 28
    torch.testing.assert_close(Network([pruned])(fresh), Network([state])(fresh))
    tuned = {name: 1.001 * values for name, values in pruned.items()}
    torch.testing.assert_close(Network([pruning.restored(tuned)])(fresh), Network([tuned])(fresh))
