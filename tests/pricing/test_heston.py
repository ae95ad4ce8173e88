import numpy as np
import pytest
import torch

from benchmarks.quantlib_heston import adaptive_engine, call_options, heston_model, prices
from skinns_cli.pricing import complex_math
from skinns_cli.pricing.heston import heston_call

USUAL = {"v0": 0.04, "theta": 0.04, "kappa": 1.5, "sigma": 0.3, "rho": -0.7}
CONTRACT = {"moneyness": 1.0, "maturity": 1.0, "rate": 0.0, "dividend_yield": 0.0}
LEWIS = {"rate": 0.01, "dividend_yield": 0.02, "kappa": 4, "theta": 0.25, "sigma": 1, "rho": -0.5}
FANG = {"v0": 0.0175, "kappa": 1.5768, "theta": 0.0398, "sigma": 0.5751, "rho": -0.5711}
AUTUMN_2008 = {"v0": 0.1813, "theta": 0.9042, "kappa": 0.2987, "sigma": 3.385, "rho": -0.613}
KNOWN = {
    "Lewis, in the money": (LEWIS | {"moneyness": 0.8}, 26.77475874),
    "Lewis, at the money": (LEWIS, 16.07015492),
    "Lewis, out of the money": (LEWIS | {"moneyness": 1.2}, 9.02491348),
    "Fang and Oosterlee": (FANG, 5.78515543),
    "short maturity": ({"maturity": 0.02, "rate": 0.05}, 1.17751562),
    "far strike": ({"maturity": 1 / 365, "moneyness": 2}, 0),
    "tiny sigma": ({"sigma": 1e-8, "rate": 0.05}, 10.45058358),
    "zero sigma": ({"sigma": 0, "rate": 0.05}, 10.45058358),
    "zero sigma and kappa": ({"sigma": 0, "kappa": 0, "rate": 0.05}, 10.45058358),
    "Feller violated": ({"kappa": 0.5, "sigma": 1, "rho": -0.9}, 4.40338420),
    "branch of the logarithm": ({"kappa": 5, "sigma": 1}, 7.08641656),
    "skew, low strike": ({"sigma": 0.5, "rho": -0.6, "moneyness": 0.9}, 13.66328963),
    "skew, high strike": ({"sigma": 0.5, "rho": -0.6, "moneyness": 1.2}, 0.92053401),
    "autumn 2008": (AUTUMN_2008 | {"moneyness": 1.2, "maturity": 0.5}, 1.82846791),
    "expiry": ({"maturity": 0}, 0),
}


def arguments(changes):
    return {
        name: torch.tensor(value, dtype=torch.float64, requires_grad=True)
        for name, value in (CONTRACT | USUAL | changes).items()
    }


@pytest.mark.parametrize("case", KNOWN)
def test_known_prices_have_finite_gradients(case):
    changes, expected = KNOWN[case]
    inputs = arguments(changes)
    price = heston_call(**inputs)
    assert price.item() == pytest.approx(expected / 100, abs=2e-10)
    assert all(slope.isfinite() for slope in torch.autograd.grad(price, list(inputs.values())))


@pytest.mark.parametrize("count", [100, pytest.param(2000, marks=pytest.mark.slow)])
def test_random_draws_match_quantlib(count):
    rng = np.random.default_rng(count)

    def draw(low, high):
        """Half even and half even in the logarithm, so that both ends are well covered."""
        logarithmic = np.exp(rng.uniform(np.log(low), np.log(high), count))
        return np.where(rng.random(count) < 0.5, rng.uniform(low, high, count), logarithmic)

    phi = {"v0": draw(0.002, 1), "theta": draw(0.002, 1), "kappa": draw(0.1, 20)}
    phi |= {"sigma": draw(0.05, 4), "rho": rng.uniform(-1.2, 0.3, count).clip(-0.98)}
    strikes, days = np.array([draw(0.03, 3), draw(0.85, 1.15)]), draw(7, 365).round()
    expected = []
    for i in range(count):
        model = heston_model({name: values[i] for name, values in phi.items()}, 0.03, 0.01)
        expected.append(prices(call_options(strikes[:, i], days[[i, i]]), adaptive_engine(model)))
    error = heston_call(strikes, days / 365, 0.03, 0.01, **phi).numpy() - np.array(expected).T
    # The worst draw is the oracle's own error: QuantLib's ExponentialFitting engine sides with us.
    assert abs(error).max() < 1e-7


@pytest.mark.parametrize("changes", [{}, LEWIS, AUTUMN_2008, {"maturity": 0.02, "moneyness": 0.98}])
def test_two_orders_of_gradients_match_finite_differences(changes):
    inputs = arguments(changes)

    def price(*values):
        return heston_call(**dict(zip(inputs, values, strict=True)))

    assert torch.autograd.gradcheck(price, list(inputs.values()), atol=1e-7, rtol=1e-5)
    assert torch.autograd.gradgradcheck(price, list(inputs.values()), rtol=1e-4, fast_mode=True)


def test_many_rows_keep_their_order_and_gradients_but_not_their_samples():
    v0 = torch.linspace(0.01, 0.5, 1200, dtype=torch.float64, requires_grad=True)
    strikes = torch.tensor([[0.9], [1.1]], dtype=torch.float64)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: saved.append(x.numel()) or x, lambda x: x
    ):
        together = heston_call(strikes, 0.5, 0.02, 0, **USUAL | {"v0": v0})
    assert sum(saved) < 50 * together.numel()
    chosen = [0, 700, 1199]
    apart = torch.cat(
        [heston_call(strikes, 0.5, 0.02, 0, **USUAL | {"v0": v0[i]}) for i in chosen], 1
    )
    torch.testing.assert_close(together[:, chosen], apart)
    slopes = [torch.autograd.grad(price.sum(), v0)[0][chosen] for price in (together, apart)]
    torch.testing.assert_close(*slopes)


def test_a_shuffled_chain_matches_its_quotes_priced_alone():
    rng = np.random.default_rng(1)
    strikes, maturities = rng.uniform(0.5, 1.5, 40_000), rng.integers(0, 100, 40_000) / 100
    chain = heston_call(strikes, maturities, 0.02, 0.01, **USUAL)
    for i in range(0, 40_000, 2001):
        torch.testing.assert_close(
            chain[i], heston_call(strikes[i], maturities[i], 0.02, 0.01, **USUAL)
        )


def test_no_contracts_give_no_prices():
    assert heston_call(torch.empty(0), torch.empty(0), 0, 0, **USUAL).shape == (0,)


@pytest.mark.parametrize("name", ["exp", "expm1", "log1p", "right_half_sqrt"])
def test_complex_functions_match_torch(name):
    ours, theirs = getattr(complex_math, name), getattr(torch, name.removeprefix("right_half_"))
    z = torch.tensor([1e-12 + 1e-13j, 0.3 - 2j, 4 + 9j], dtype=torch.complex128)
    torch.testing.assert_close(ours(z), theirs(z), rtol=1e-13, atol=0)
    assert torch.autograd.gradcheck(ours, z[1:].requires_grad_(), check_forward_ad=True)
