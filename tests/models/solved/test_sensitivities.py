import pytest
import torch

from skinns_cli.models.base import for_side, with_slopes
from skinns_cli.models.solved.sensitivities import solved_sensitivities
from skinns_cli.models.solved.surface import solved_calls
from skinns_cli.pricing.contracts import Contracts

CLOCK = torch.tensor([[[0.05, 0.06, 0.5], [0.04, 0.07, 0.6]]], dtype=torch.float64)


@pytest.mark.parametrize(("side", "clock"), [("call", {}), ("put", {"clock": CLOCK})])
def test_they_are_differences_of_the_networks_own_prices(side, clock):
    random = {"generator": torch.Generator().manual_seed(0), "dtype": torch.float64}
    state = {"level": torch.full((1, 1, 1), 0.2, dtype=torch.float64)} | clock
    for layer, (shape, size) in enumerate([((8, 2), 1), ((8, 8), 0.3), ((1, 8), 0.002)]):
        state[f"weight_{layer}"] = size * torch.randn(shape, **random)
        state[f"bias_{layer}"] = size * torch.randn(shape[0], 1, **random)
    draws = torch.rand(4, 50, **random)
    maturity = torch.cat([CLOCK[0, 0], (5 * draws[1, 3:] - 4.5).exp()])
    contracts = Contracts((maturity.sqrt() * (draws[0] - 0.5)).exp(), maturity, *draws[2:] / 20)

    def predicted(spot=1.0, longer=1.0):
        moved = Contracts(contracts.moneyness / spot, maturity * longer, *contracts[2:])
        return for_side(with_slopes(lambda c, _: solved_calls(state, c), moved), moved, side)

    step = 1e-6
    gamma = (predicted(1 + step).delta - predicted(1 - step).delta) / (2 * step)
    decay = predicted(longer=1 - step).price - predicted(longer=1 + step).price
    expected = (*predicted(), gamma, decay / (2 * step * maturity))
    found = solved_sensitivities(state, contracts, side)
    torch.testing.assert_close(tuple(found), expected, atol=1e-6, rtol=1e-5)
