import torch

from skinns_cli.knowledge.ad_hoc import AdHocBlackScholes
from skinns_cli.pricing.black_scholes import black_scholes_call


def test_reported_coefficients_are_those_of_the_papers_regressors(grid, phi_of):
    knowledge = AdHocBlackScholes()
    natural = torch.tensor([3.0, -0.5, 0.2, 0.3, -0.1, 0.05], dtype=torch.float64)
    phi = phi_of(knowledge, **{f"alpha{i}": value for i, value in enumerate(natural)})
    m, t = grid.moneyness, grid.maturity
    regressors = (1, m, m * m, t, t * t, m * t)
    volatility = sum(a * x for a, x in zip(knowledge.reported(natural), regressors, strict=True))
    torch.testing.assert_close(knowledge.price(grid, phi), black_scholes_call(grid, volatility))


def test_a_negative_polynomial_is_floored(grid, phi_of):
    prices = AdHocBlackScholes().price(grid, phi_of(AdHocBlackScholes, alpha0=-5))
    torch.testing.assert_close(prices, black_scholes_call(grid, 0.01))
