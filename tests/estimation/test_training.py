import pytest
import torch
from torch import nn

from skinns_cli.estimation.network import Network, initial_state
from skinns_cli.estimation.objective import Collocation, data_term, knowledge_term
from skinns_cli.estimation.parameters import Parameter
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.estimation.training import train

SIZES = [3, 8, 8, 1]


def table(seed, rows=64):
    x = torch.randn(rows, 3, generator=torch.Generator().manual_seed(seed))
    return torch.cat([x, 2 * x[:, :1] - x[:, 1:2].abs()], dim=1)


def sequential(state, activation):
    layers = []
    for index in range(len(SIZES) - 1):
        linear = nn.Linear(SIZES[index], SIZES[index + 1])
        linear.load_state_dict(
            {"weight": state[f"weight_{index}"], "bias": state[f"bias_{index}"][:, 0]}
        )
        layers += [linear, {"relu": nn.ReLU, "silu": nn.SiLU}[activation]()]
    return nn.Sequential(*layers[:-1])


@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_training_is_plain_torch_adam(activation):
    state, tables = initial_state(SIZES, 0), [table(1), table(2)]
    network = Network([state, state], activation)
    settings = TrainingSettings(steps=60, batch_size="full", averaged_share=0)
    train(network, [data_term(RowSampler(tables, "full", []))], settings)
    for window, rows in enumerate(tables):
        plain = sequential(state, activation)
        adam = torch.optim.Adam(plain.parameters(), 1e-3)
        for _ in range(60):
            adam.zero_grad()
            (plain(rows[:, :3]) - rows[:, 3:]).square().mean().backward()
            adam.step()
        ours = sequential(network.state(window), activation)
        torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=1e-5, rtol=0)


def fit_slope(tables):
    network = Network([initial_state([3, 16, 1], 0)] * len(tables))
    points = table(9, rows=128)[:, :3].T.expand(len(tables), -1, -1)

    def g(phi):
        return phi["slope"] * points[:, :1] - points[:, 1:2].abs()

    rows = RowSampler(tables, 32, [(0, window) for window in range(len(tables))])
    terms = [data_term(rows), knowledge_term([Collocation(points, g)], 1.0)]
    settings = TrainingSettings(steps=400, learning_rate=0.02)
    return network, train(network, terms, settings, [Parameter("slope", 0.5, 0.1, 10)])


def test_phi_is_recovered_and_a_neighbour_changes_nothing():
    network, trained = fit_slope([table(1), table(2)])
    assert trained.phi.flatten().tolist() == pytest.approx([2, 2], abs=0.05)
    beside_nan, spoiled = fit_slope([table(3, rows=500) * torch.nan, table(2)])
    assert "diverged" in spoiled.failures[0]
    assert spoiled.failures[1] == ""
    assert torch.equal(spoiled.phi[1], trained.phi[1])
    torch.testing.assert_close(beside_nan.state(1), network.state(1), atol=0, rtol=0)


@pytest.mark.parametrize("rows", [1, 7, 100, 1003])
def test_every_row_is_drawn_equally_often(rows):
    numbered = torch.arange(float(rows))[:, None]
    sampler = RowSampler([-torch.ones(5, 1), numbered, -torch.ones(5, 1)], 16, [[0], [1], [2]])
    drawn = torch.cat([sampler.draw()[1, 0] for _ in range(2000)])
    shares = drawn.long().bincount(minlength=rows) / len(drawn) * rows
    assert shares.tolist() == pytest.approx([1] * rows, abs=0.1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("steps", [1, 2, 5, 60])
def test_replayed_cuda_steps_match_the_cpu(steps):
    def fitted(device):
        network = Network([initial_state(SIZES, 0)] * 2, device=device)
        rows = RowSampler([table(1), table(2)], 32, [[0], [1]], device)
        points = [table(s)[:, :3].T.expand(2, -1, -1).to(device) for s in range(3)]
        sets = [Collocation(x, lambda phi, x=x: phi["slope"] * x[:, :1]) for x in points]
        terms = [data_term(rows), knowledge_term(sets, 1.0)]
        phi = train(network, terms, TrainingSettings(steps=steps), [Parameter("slope", 0.5)]).phi
        return network.values.cpu(), phi

    torch.testing.assert_close(fitted("cuda"), fitted("cpu"), atol=1e-4, rtol=0)
