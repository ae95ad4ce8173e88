"""What a solved fit promises: a minimum, possible prices, and no dependence on other windows."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from benchmarks.coverage import sample
from skinns_cli.estimation.parameters import Parameter, ParameterSpace
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.martingale import Martingale
from skinns_cli.knowledge.sabr import Sabr
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import Context, History, contracts_of, parity_gap, prices_of
from skinns_cli.models.registry import REGISTRY, skinn
from skinns_cli.models.settings import ModelSettings
from skinns_cli.models.solved.pooling import add_in_order, sums_by
from skinns_cli.pricing.black_scholes import (
    black_scholes_call,
    black_scholes_vega,
    implied_volatility,
)
from skinns_cli.pricing.contracts import Contracts

HISTORY = sample("HSV", 1)


def model_of(name, inference=False, **training):
    declared = REGISTRY[name] if isinstance(name, str) else name
    return declared.configured(ModelSettings(training=training, inference=inference))


def fitted(name, history=HISTORY, side="call", **training):
    """The fit, and its prices of any contracts."""
    model, context = model_of(name, **training), Context(side)
    (fit,) = model.fit([history], context)
    assert not fit.failure
    return fit, lambda contracts: model.predict(fit, contracts, context)


def one_day(volatility, days=(9, 12, 14, 16, 19, 30, 58, 93, 180, 300)):
    """Exact quotes. `volatility` is of the distance in deviations, and of calendar days."""
    days, distance = np.meshgrid(days, np.linspace(-3, 1.5, 40), indexing="ij")
    strike, date = np.exp(0.2 * distance * np.sqrt(days / 365)), np.datetime64("2020-01-06")
    columns = (date, date + days, strike, 1.0, days / 365, 0.0, 0.0, *[np.nan] * 4)
    quotes = Quotes(*(np.broadcast_to(column, days.shape).flatten() for column in columns))
    mid = black_scholes_call(contracts_of(quotes), torch.tensor(volatility(distance, days).ravel()))
    return replace(quotes, mid=mid.numpy())


def densities(predict):
    """Strikes and the probability between each two, at maturities inside and beyond the quotes'."""
    for years in (0.005, 0.1, 0.4, 2.5):
        strikes = (0.2 * years**0.5 * torch.linspace(-4.2, 3.5, 900).double().sinh()).exp()
        zero = torch.zeros_like(strikes)
        price, delta = predict(Contracts(strikes, zero + years, zero, zero))
        yield (strikes[1:] * strikes[:-1]).sqrt(), ((price - delta) / strikes).diff()


def rmse(predict, quotes):
    return (predict(contracts_of(quotes)).price - prices_of(quotes)).square().mean().sqrt().item()


def test_pooled_rows_give_the_objective_and_the_prices_of_the_quotes_themselves():
    fit, predict = fitted("NN")
    assert fit.convergence.converged
    assert fit.convergence.objective == pytest.approx(rmse(predict, HISTORY.quotes) ** 2, rel=0.01)
    _, exact = fitted("NN", cell_maturities=24, cell_strikes=30, tolerance=1e-8)
    contracts = contracts_of(HISTORY.quotes)
    gap = (predict(contracts).price - exact(contracts).price).square().mean().sqrt()
    assert gap < 0.05 * rmse(exact, HISTORY.quotes)


def test_a_fit_that_is_cut_short_says_so():
    assert not fitted("SKINN+HSV", max_iterations=1)[0].convergence.converged


def test_lambda_moves_the_surface_from_the_quotes_to_the_theory():
    contracts = contracts_of(HISTORY.quotes)
    none, plain = fitted("SKINN+BSM", collocation_margin=0, **{"lambda": 0})[1], fitted("NN")[1]
    torch.testing.assert_close(none(contracts), plain(contracts), atol=1e-5, rtol=0)
    fit, theory = fitted("SKINN+BSM", **{"lambda": 1e4})
    flat = black_scholes_call(contracts, fit.tensors["phi"])
    assert (theory(contracts).price - flat).abs().max() < 1e-4


def test_phi_converges_under_a_lambda_that_the_network_hardly_feels():
    loose, tight = (
        fitted("SKINN+HSV", tolerance=tolerance, **{"lambda": 0.001})[0].parameters["value"]
        for tolerance in (1e-4, 1e-7)
    )
    np.testing.assert_allclose(loose, tight, rtol=0.03)


def test_puts_give_the_surface_of_their_calls():
    contracts, quotes = contracts_of(HISTORY.quotes), HISTORY.quotes
    gap = parity_gap(contracts, "put")
    puts = History(HISTORY.window, replace(quotes, mid=quotes.mid + gap.numpy()))
    calls, puts = fitted("SKINN+HSV")[1], fitted("SKINN+HSV", puts, "put")[1]
    torch.testing.assert_close(puts(contracts).price - gap, calls(contracts).price)


def test_no_price_leaves_its_bounds_however_far_the_contract():
    axes = ([1e-6, 0.5, 1, 3, 1e4], [0, 1e-4, 0.5, 30], [-0.01, 0.2], [0, 0.1])
    far = Contracts(*torch.cartesian_prod(*(torch.tensor(a).double() for a in axes)).T)
    price, delta = fitted("NN")[1](far)
    assert ((far.forward_value().relu() <= price) & (price <= far.discounted_spot())).all()
    assert delta.isfinite().all()


@pytest.mark.parametrize("arbitrage_free", [True, False])
def test_a_skinn_has_a_true_density_even_if_the_quotes_have_none(arbitrage_free):
    hump = one_day(lambda distance, _: 0.2 + 0.04 * np.exp(-((2 * distance + 1) ** 2)))
    training = {"loss": "vega", "lambda": 0.01, "arbitrage_free": arbitrage_free}
    fit, predict = fitted("SKINN+BSM", History(1, hump), **training)
    assert fit.convergence.converged
    found = list(densities(predict))
    assert all(mass.min() > -1e-9 for _, mass in found) == arbitrage_free
    for strikes, mass in found:
        assert [mass.sum(), mass @ strikes] == pytest.approx([1, 1], abs=1e-3)


def test_one_days_weekends_are_followed_between_its_strikes():
    def smile(distance, days):
        trading = np.busday_count("2020-01-06", np.datetime64("2020-01-06") + days) / (days * 5 / 7)
        return 0.2 * np.sqrt(trading) * np.exp(-0.15 * np.tanh(distance / np.sqrt(trading) / 2))

    quotes = one_day(smile)
    _, predict = fitted("SKINN+HSV", History(1, quotes[::2]), loss="vega", **{"lambda": 0.01})
    contracts = contracts_of(quotes[1::2])
    ours, true = (
        implied_volatility(contracts, p) for p in (predict(contracts)[0], prices_of(quotes[1::2]))
    )
    assert (ours - true).square().mean().sqrt() < 5e-4


@pytest.mark.parametrize(
    ("name", "training"), [("BSM", {}), ("SKINN+BSM", {}), ("SKINN+BSM", {"steps": 150})], ids=str
)
def test_the_vega_loss_lowers_errors_over_vega_and_raises_price_errors(name, training):
    quotes = one_day(lambda distance, days: 0.15 + days / 2000 - 0.02 * distance)
    contracts = contracts_of(quotes)
    vega = black_scholes_vega(contracts, implied_volatility(contracts, prices_of(quotes)))
    by_price, by_vega = (
        fitted(name, History(1, quotes), loss=loss, **training)[1](contracts).price
        - prices_of(quotes)
        for loss in ("price", "vega")
    )
    vega = vega.maximum(0.05 * contracts.maturity.sqrt())
    assert (by_vega / vega).norm() < (by_price / vega).norm()
    assert by_vega.norm() > by_price.norm()


@pytest.mark.parametrize(
    "quotes",
    [
        HISTORY.quotes[5:6],
        HISTORY.quotes[:10],
        replace(HISTORY.quotes, mid=HISTORY.quotes.mid * 0 + 1e-9),
        one_day(lambda distance, _: 1.5 + 0 * distance),
        one_day(lambda distance, _: 0.2 + 0 * distance),
    ],
    ids=["one quote", "one expiry", "worthless", "wild", "flat"],
)
def test_odd_windows_end_with_possible_prices(quotes):
    fit, predict = fitted("SKINN+BSM", History(1, quotes))
    assert fit.convergence.converged
    assert all(mass.min() > -1e-9 for _, mass in densities(predict))


@pytest.mark.parametrize("name", ["NN+Shape", "SKINN+HSV", "SKINN+MOPA"])
def test_a_window_is_the_same_alone_in_a_block_and_in_a_gpus_batch(name):
    histories = [sample("BSM", 2), HISTORY, History(3, one_day(lambda u, _: 0.2 - 0.02 * u))]
    model, context = model_of(name), Context()
    block = model.fit(histories, context)
    batch = model.recipe.fit(model.problem(histories, context))
    assert all(torch.equal(v, block[1].tensors[k]) for k, v in fitted(name)[0].tensors.items())
    for history, *fits in zip(histories, block, batch, strict=True):
        prices = (model.predict(fit, contracts_of(history.quotes), context).price for fit in fits)
        torch.testing.assert_close(*prices, atol=1e-6, rtol=0)


def test_a_gpus_way_of_pooling_gives_the_cpus_sums():
    random = torch.Generator().manual_seed(0)
    label, values = (
        torch.randint(5, (3, 1, 40), generator=random),
        torch.rand(3, 2, 40, generator=random),
    )
    ordered = add_in_order(torch.zeros(3, 2, 6), label, values)
    torch.testing.assert_close(ordered, sums_by(label, values, 6))


def test_the_papers_recipe_stores_the_solved_phi_beside_its_own():
    paper = fitted("SKINN+HSV", steps=5)[0]
    assert not paper.convergence.converged
    solved = fitted("SKINN+HSV")[0].parameters["value"]
    np.testing.assert_array_equal(paper.parameters["converged_value"], solved)
    assert not np.allclose(paper.parameters["value"], solved, rtol=0.05)


def test_the_lambda_rules_prefer_a_true_theory():
    for rule in ("forward", "variance-ratio"):
        true, false = (
            fitted("SKINN+BSM", history, **{"lambda": rule})[0].statistics["lambda"]
            for history in (sample("BSM", 1), HISTORY)
        )
        assert true > false


def test_phi_is_at_the_minimum_of_the_profiled_objective():
    found = fitted("SKINN+HSV", inference=True)[0].parameters
    assert found["inference"] == ["ok"] * 5
    assert (abs(found["value"] - found["estimate"]) < 0.5 * found["estimate_std_error"]).all()


def test_a_users_knowledge_may_cache_tensors_and_use_autograd():
    constant = cache(lambda: torch.ones((), dtype=torch.float64))

    class Derived(Knowledge):
        name, parameters = "Derived", (Parameter("sigma", 0.3, 0.01, 1.0),)

        def price(self, contracts, phi):
            with torch.enable_grad():
                x = constant().clone().requires_grad_()
                (one,) = torch.autograd.grad(x * constant(), x)
            return black_scholes_call(contracts, one * phi["sigma"])

    ours, built_in = (
        fitted(name)[0].tensors["phi"] for name in (skinn(Derived(), ""), "SKINN+BSM")
    )
    assert ours.item() == pytest.approx(built_in.item(), rel=1e-3)


@pytest.mark.parametrize("knowledge", [Martingale(), Sabr()], ids=lambda k: k.name)
def test_a_long_phis_jacobian_is_that_of_autograd(knowledge):
    space = ParameterSpace(knowledge.parameters, dtype=torch.float64)
    maturity = torch.tensor([[[0.04], [0.3], [0.67], [1.2]]]).double()
    moneyness = torch.tensor([0.4, 0.93, 1.07]).double().expand(1, 4, 3)
    contracts = Contracts(moneyness, maturity, 0.03 + 0 * moneyness, 0.01 + 0 * maturity)
    expected = torch.autograd.functional.jacobian(
        lambda natural: knowledge.price(contracts, space.split(natural[None])).flatten(),
        space.start,
    )
    slopes = knowledge.jacobian(contracts)(space.split(space.start[None]))
    torch.testing.assert_close(slopes[0].T, expected)
