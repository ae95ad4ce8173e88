"""Levenberg-Marquardt on a network and phi, against autograd and SciPy."""

from itertools import pairwise

import pytest
import torch
from scipy.optimize import least_squares

from skinns_cli.estimation import linearisation
from skinns_cli.estimation.box import Box
from skinns_cli.estimation.jacobian import flat_weights, outputs_and_jacobian
from skinns_cli.estimation.linearisation import Lineariser
from skinns_cli.estimation.network import Network, balanced_state, initial_state
from skinns_cli.estimation.objective import Collocation, Squares, data_term, knowledge_term
from skinns_cli.estimation.parameters import Parameter, ParameterSpace
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.solver import Solver

X = torch.linspace(-1, 1, 12, dtype=torch.float64)
POINTS = torch.linspace(-1.5, 1.5, 9, dtype=torch.float64)
RIDGE = 1e-3


def plain_network(weights, sizes, inputs):
    """Inputs are [features, rows], and each unit's bias follows its weights."""
    for layer, (fan_in, fan_out) in enumerate(pairwise(sizes)):
        matrix, weights = weights.tensor_split([fan_out * (fan_in + 1)])
        matrix = matrix.view(fan_out, -1)
        inputs = torch.nn.functional.silu(inputs) if layer else inputs
        inputs = matrix[:, :-1] @ inputs + matrix[:, -1:]
    return inputs


def solved(targets, parameter, **options):
    """Fits one window for each row of `targets`, with the theory exp(rate x)."""
    network = Network([balanced_state([1, 6, 5, 1], 0)] * len(targets), "silu")
    rows = RowSampler([torch.stack([X, y], 1) for y in targets], "full", [])
    points = Collocation(POINTS.expand(len(targets), 1, -1), lambda p: (p["rate"] * POINTS).exp())
    terms = [data_term(rows), knowledge_term([points], 0.5)]
    return network, Solver(network, [parameter]).minimise(terms, RIDGE, 300, 1e-12, **options)


@pytest.mark.parametrize(("outputs", "stencil"), [(1, 1), (1, 3), (2, 1), (2, 6)])
def test_the_factored_jacobian_is_that_of_autograd(outputs, stencil):
    sizes = [2, 5, 4, outputs]
    network = Network([{k: v.double() for k, v in initial_state(sizes, 1).items()}], "silu")
    inputs, weights = torch.stack([X, X.square()])[None], flat_weights(network)

    def residuals(f, _):
        own = f.flatten(-2).unflatten(-1, (outputs * stencil, -1))
        return own.sin().cumprod(-2)[..., -2:, :]

    def plain(flat):
        values = residuals(plain_network(flat, sizes, inputs[0]), {}).flatten()
        return values * (3 / len(values)) ** 0.5

    term = Squares(lambda: (inputs, residuals), 3.0, stencil=stencil)
    box = Box(ParameterSpace((), dtype=torch.float64))
    linear = Lineariser(network, [term], box, False)(weights, weights[:, :0])
    jacobian = torch.autograd.functional.jacobian(plain, weights[0])
    pairs = [
        (linear.residuals, plain(weights[0])),
        (linear.gram, jacobian @ jacobian.T),
        (linear.times(weights), jacobian @ weights[0]),
        (linear.transposed_times(linear.residuals), jacobian.T @ linear.residuals[0]),
    ]
    for ours, expected in pairs:
        assert (ours[0] - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize("upper", [3.0, 0.5])
def test_the_minimum_is_scipys_with_phi_free_or_at_a_bound(upper):
    y, start = (0.8 * X).exp() + 0.1 * (5 * X).sin(), 0.2
    first = flat_weights(Network([balanced_state([1, 6, 5, 1], 0)]))[0]

    def residuals(values):
        weights, rate = torch.tensor(values[:-1], dtype=torch.float64), values[-1]
        f, at_points = (plain_network(weights, [1, 6, 5, 1], x[None])[0] for x in (X, POINTS))
        theory = (at_points - (rate * POINTS).exp()) * (0.5 / len(POINTS)) ** 0.5
        return torch.cat([(f - y) / len(X) ** 0.5, theory, (weights - first) * RIDGE**0.5])

    network, solution = solved(y[None], Parameter("rate", start, -1.0, upper))
    ours = [*flat_weights(network)[0].tolist(), solution.phi.item()]
    limit = upper - 1e-4 * (upper + 1)
    bounds = (-torch.inf, [torch.inf] * len(first) + [limit + 1e-9])
    polished = least_squares(residuals, ours, bounds=bounds, max_nfev=10)
    assert solution.converged.item()
    assert residuals(ours).square().sum().item() == pytest.approx(2 * polished.cost, rel=1e-6)
    assert (solution.phi.item() == pytest.approx(limit)) == (upper < 0.8)
    assert solution.phi.item() == pytest.approx(polished.x[-1], abs=1e-4)


def test_a_window_is_solved_alike_alone_and_beside_others_even_a_broken_one():
    targets = torch.stack([X * torch.nan, (0.8 * X).exp(), X.cos(), X])
    wanted = torch.tensor([True, True, True, False])
    _, block = solved(targets, Parameter("rate", 0.2), is_wanted=wanted)
    _, alone = solved(targets[1:2], Parameter("rate", 0.2))
    assert block.converged.tolist() == [False, True, True, False]
    assert block.phi[1].item() == pytest.approx(alone.phi.item(), abs=1e-5)
    assert block.objective[0].isnan()
    assert block.phi[3].item() == 0.2


@pytest.mark.parametrize("width", [1, 7, 32])
def test_a_balanced_network_starts_at_zero(width):
    network = Network([balanced_state([1, width, width, 1], 3)], "silu")
    assert network(X[None, None]).abs().max() < 1e-14


def test_a_window_that_has_converged_stops_computing(monkeypatch):
    sizes = []

    def counted(network, weights, *others):
        sizes.append(len(weights))
        return outputs_and_jacobian(network, weights, *others)

    monkeypatch.setattr(linearisation, "outputs_and_jacobian", counted)
    _, block = solved(torch.stack([(0.8 * X).exp(), X.cos()]), Parameter("rate", 0.2))
    assert block.converged.all()
    assert sizes.count(1) >= block.iterations.diff().abs().item() > 0
