"""What the training loop and the scoring rely on, for each parametric knowledge."""

import pytest
import torch

from examples.merton import Merton
from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.ad_hoc import AdHocBlackScholes
from skinns_cli.knowledge.bates import Bates
from skinns_cli.knowledge.black_scholes import BlackScholes
from skinns_cli.knowledge.heston import Heston
from skinns_cli.knowledge.heston_jumps import HestonJumps
from skinns_cli.knowledge.martingale import Martingale
from skinns_cli.knowledge.sabr import Sabr
from skinns_cli.knowledge.ssvi import Ssvi
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import price_and_delta

SIZES = {"BSM": 1, "ABSM": 6, "HSV": 5, "HSVJ": 9, "SABR": 722, "MOPA": 2000, "Merton": 4}
SIZES |= {"Bates": 8, "SSVI": 6}


@pytest.fixture(
    params=[
        BlackScholes,
        AdHocBlackScholes,
        Heston,
        HestonJumps,
        Sabr,
        Martingale,
        Bates,
        Ssvi,
        Merton,
    ]
)
def knowledge(request):
    return request.param()


def space_and_raw(knowledge, dtype):
    space = ParameterSpace(knowledge.parameters, dtype=dtype)
    noise = torch.randn(3, len(space.labels), generator=torch.Generator().manual_seed(0))
    return space, space.raw(space.start) + 0.2 * noise.to(dtype)


def prices_and_gradients(knowledge, grid, raw, method="pricer"):
    space, _ = space_and_raw(knowledge, raw.dtype)
    contracts, raw = grid.to(raw.device, raw.dtype), raw.clone().requires_grad_()
    phi = space.split(space.natural(raw))
    prices = (
        knowledge.price(contracts, phi) if method == "price" else knowledge.pricer(contracts)(phi)
    )
    return prices.detach(), torch.autograd.grad(prices.sum(), raw)[0]


def test_the_parameter_count_is_the_papers(knowledge):
    assert len(ParameterSpace(knowledge.parameters).labels) == SIZES[knowledge.name]


def test_the_float32_pricer_matches_the_precise_price(knowledge, grid):
    _, raw = space_and_raw(knowledge, torch.float64)
    expected, expected_slopes = prices_and_gradients(knowledge, grid, raw, "price")
    prices, slopes = prices_and_gradients(knowledge, grid, raw.float())
    assert prices.dtype == torch.float32
    assert (prices - expected).abs().max() < 1e-5
    assert (slopes - expected_slopes).abs().max() < 1e-3 * expected_slopes.abs().max()


def test_gradients_match_finite_differences(knowledge, grid):
    space, raw = space_and_raw(knowledge, torch.float64)
    pricer = knowledge.pricer(grid)

    def prices(x):
        return pricer(space.split(space.natural(x)))

    direction = torch.linspace(-1, 2, raw.numel(), dtype=raw.dtype).view_as(raw)
    expected = (prices(raw + 1e-6 * direction) - prices(raw - 1e-6 * direction)) / 2e-6
    _, forward = torch.func.jvp(prices, (raw,), (direction,))
    torch.testing.assert_close(forward, expected, atol=1e-8, rtol=1e-5)
    backward = torch.func.grad(lambda x: prices(x).sum())(raw)
    torch.testing.assert_close((backward * direction).sum(), forward.sum())


def test_a_window_owes_nothing_to_its_neighbours(knowledge, grid):
    _, raw = space_and_raw(knowledge, torch.float32)
    before = prices_and_gradients(knowledge, grid, raw)
    raw[0] = torch.nan
    grid.moneyness[2] *= 1.1
    grid.maturity[2] = torch.nan
    after = prices_and_gradients(knowledge, grid, raw)
    assert after[0][0].isnan().all()
    assert all(torch.equal(old[1], new[1]) for old, new in zip(before, after, strict=True))


def test_the_pricer_reads_no_values_and_stays_on_its_device(knowledge, grid, phi_of):
    """Tensors on the meta device have no values, so any branch on one fails."""
    phi = {
        name: value.expand(3, 1, -1).to("meta", torch.float32)
        for name, value in phi_of(knowledge).items()
    }
    assert knowledge.pricer(grid.to("meta", torch.float32))(phi).shape == (3, 6, 16)


def test_a_chain_gets_the_price_and_its_slope_in_spot(knowledge, grid, phi_of):
    phi = phi_of(knowledge)
    chain = Contracts(*(field.flatten() for field in torch.broadcast_tensors(*grid)))

    def value(spot):
        column = Contracts(*(field.view(1, -1, 1) for field in chain))
        return (
            spot
            * knowledge.price(column._replace(moneyness=column.moneyness / spot), phi).flatten()
        )

    price, delta = price_and_delta(lambda moved: knowledge.calls(moved, phi), chain)
    assert (price - value(1)).abs().max() < 1e-7
    assert (delta - (value(1 + 1e-6) - value(1 - 1e-6)) / 2e-6).abs().max() < 1e-5


def test_an_empty_chain_is_quoted(knowledge, phi_of):
    nothing = Contracts(*torch.empty(4, 0, dtype=torch.float64))
    assert knowledge.calls(nothing, phi_of(knowledge)).shape == (0,)
