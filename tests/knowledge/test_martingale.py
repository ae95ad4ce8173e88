import torch

from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.martingale import Martingale
from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts

TENORS = torch.tensor(Martingale.maturities, dtype=torch.float64).view(1, 10, 1)


def at_tenors(strikes):
    fields = (strikes.expand(1, 10, -1), TENORS, torch.tensor(0.03), torch.tensor(0.01))
    return Contracts(*fields).to("cpu", torch.float64)


def test_prices_are_discounted_expected_payoffs():
    logits = torch.randn(
        1, 1, 2000, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )
    q = Martingale().reported(logits).view(10, 200)
    torch.testing.assert_close(q.sum(1), torch.ones(10, dtype=torch.float64))
    contracts = at_tenors(torch.cat([torch.linspace(0.03, 3, 50), torch.tensor([0.5, 1.5])]))
    states = torch.linspace(0.5, 1.5, 200, dtype=torch.float64)
    payoffs = (states - contracts.moneyness[..., None]).relu()
    expected = contracts.discount() * (payoffs * q[:, None]).sum(-1)
    torch.testing.assert_close(Martingale().price(contracts, {"q": logits}), expected)


def test_other_maturities_are_interpolated(phi_of):
    strikes = torch.linspace(0.3, 1.7, 15, dtype=torch.float64).view(1, 1, -1)
    maturity = torch.tensor([0, 0.05, 0.1, 0.125, 0.2, 1, 2], dtype=torch.float64).view(1, -1, 1)
    contracts = Contracts(strikes, maturity, *torch.zeros(2))
    expiry, half, first, between, second, last, beyond = Martingale().price(
        contracts, phi_of(Martingale)
    )[0]
    torch.testing.assert_close(expiry, (1 - strikes).relu().flatten())
    torch.testing.assert_close(half, (expiry + first) / 2)
    torch.testing.assert_close(between, 0.75 * first + 0.25 * second)
    torch.testing.assert_close(beyond, last)


def test_training_recovers_the_variance_of_a_lognormal_market():
    knowledge, volatility = Martingale(), 0.12
    contracts = at_tenors(torch.linspace(0.5, 1.5, 64))
    market, pricer = black_scholes_call(contracts, volatility), knowledge.pricer(contracts)
    space = ParameterSpace(knowledge.parameters, dtype=torch.float64)
    logits = space.start[None].clone().requires_grad_()
    optimiser = torch.optim.Adam([logits], 0.02 * knowledge.learning_rate_scale, (0.9, 0.95), 1e-12)
    for _ in range(500):
        optimiser.zero_grad()
        ((pricer(space.split(logits)) - market) / 0.1).square().mean().backward()
        optimiser.step()
    statistics = knowledge.statistics(space.split(logits))
    assert list(statistics) == [f"variance_{tenor:02}" for tenor in range(1, 11)]
    expected = ((0.04 * TENORS).exp() * (volatility**2 * TENORS).expm1()).flatten()
    torch.testing.assert_close(torch.cat(list(statistics.values())), expected, rtol=0.05, atol=0)
