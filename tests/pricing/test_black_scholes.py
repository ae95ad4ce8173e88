import math
from functools import partial

import numpy as np
import pytest
import QuantLib as ql
import torch

from skinns_cli.pricing.black_scholes import (
    black_scholes_call,
    black_scholes_delta,
    black_scholes_vega,
    floor_volatility,
    implied_volatility,
)
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import price_and_delta


def contracts_of(*fields, dtype=torch.float64):
    return Contracts(*(torch.tensor(field, dtype=dtype) for field in fields))


def draws(count):
    low, high = np.log([0.03, 0.02, 1e-4, 1e-4, 0.03]), np.log([3, 2, 0.1, 0.05, 3])
    *fields, volatility = (
        torch.tensor(np.random.default_rng(0).uniform(low, high, (count, 5))).exp().T
    )
    return Contracts(*fields), volatility


def test_price_delta_and_vega_match_quantlib():
    contracts, volatility = draws(300)
    formulas = (black_scholes_call, black_scholes_delta, black_scholes_vega)
    ours = torch.stack([formula(contracts, volatility) for formula in formulas]).T
    for row, (m, t, r, q, v) in zip(
        ours, torch.stack([*contracts, volatility]).T.tolist(), strict=True
    ):
        payoff = ql.PlainVanillaPayoff(ql.Option.Call, m)
        black = ql.BlackCalculator(payoff, math.exp((r - q) * t), v * t**0.5, math.exp(-r * t))
        assert row.tolist() == pytest.approx(
            [black.value(), black.delta(1), black.vega(t)], abs=1e-12
        )


def test_delta_from_price_over_spot_keeps_both_terms():
    pricer = partial(black_scholes_call, volatility=0.2)
    _, delta = price_and_delta(pricer, contracts_of(1.0, 1.0, 0.05, 0.0))
    assert delta.item() == pytest.approx(0.6368, abs=5e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_expiry_gives_the_payoff_and_finite_gradients(dtype):
    contracts = contracts_of([0.0, 0.75, 1.0, 1.5], 0.0, 0.05, 0.01, dtype=dtype)
    inputs = [x.requires_grad_() for x in (*contracts, torch.tensor(0.2, dtype=dtype))]
    price = black_scholes_call(contracts, inputs[-1])
    assert price.tolist() == [1, 0.25, 0, 0]
    assert all(slope.isfinite().all() for slope in torch.autograd.grad(price.sum(), inputs))


@pytest.mark.parametrize(
    ("dtype", "least_vega", "tolerance"), [(torch.float64, 1e-6, 1e-8), (torch.float32, 1e-2, 3e-5)]
)
def test_implied_volatility_inverts_the_price(dtype, least_vega, tolerance):
    contracts, volatility = draws(100_000)
    price = black_scholes_call(contracts, volatility)
    implied = implied_volatility(contracts.to("cpu", dtype), price.to(dtype))
    is_identified = black_scholes_vega(contracts, volatility) > least_vega
    assert implied.dtype == dtype
    assert (implied - volatility)[is_identified].abs().max() < tolerance


def test_implied_volatility_is_exact_far_out_of_the_money():
    contracts = contracts_of([[1.5], [3.0]], [0.1, 0.5], 0.02, 0.0)
    price = black_scholes_call(contracts, 0.2)
    assert price.min() < 1e-60
    assert (implied_volatility(contracts, price) - 0.2).abs().max() < 1e-10


def test_implied_volatility_is_nan_outside_the_bounds():
    contracts = contracts_of([0.8, 0.8, 1.2, 1.2, 1.0, 1.0], [1, 1, 1, 1, 1, 0], 0.0, 0.0)
    price = torch.tensor([0.19, 1.01, -0.01, 0.0, math.nan, 0.1], dtype=torch.float64)
    assert implied_volatility(contracts, price).isnan().all()


def test_the_floor_spares_ordinary_volatilities():
    floored = floor_volatility(torch.tensor([-5.0, 0.1, 2.0]))
    assert floored.tolist() == pytest.approx([0.01, 0.1, 2.0], abs=2e-6)
