"""The premium for early exercise, against known prices and QuantLib."""

import numpy as np
import pytest

from skinns_cli.pricing.american.options import AmericanOptions, CashDividends, yield_beyond
from tests.pricing.quantlib_american import both_prices


def options(strike, days, rate, dividend_yield, is_put, cash=None):
    strike, days, rate, dividend_yield, is_put = map(
        np.atleast_1d, np.broadcast_arrays(1.0 * strike, days, rate, 1.0 * dividend_yield, is_put)
    )
    return AmericanOptions(0 * strike + 100, strike, days / 365, rate, dividend_yield, is_put, cash)


@pytest.mark.parametrize(
    ("terms", "american", "european"),
    [
        ((100, 365, 0.05, 0, True), 6.0904, 5.5735),
        ((120, 365, 0.05, 0, True), 20.1362, 17.3950),
        ((140, 365, 0.05, 0, True), 40, 33.9571),
        ((100, 365, 0.05, 0, False), 10.4506, 10.4506),
        ((100, 365, -0.005, 0, True), 8.2386, 8.2386),
        ((90, 365, 0.02, 0.08, False), 11.1535, 9.4205),
    ],
)
def test_known_prices_under_a_yield(terms, american, european):
    found, premium = options(*terms).prices(np.array([0.2]))
    assert found[0] == pytest.approx(european, abs=6e-5)
    assert found[0] + premium[0] == pytest.approx(american, abs=1e-3)


@pytest.mark.parametrize(
    ("strike", "is_put", "american", "european"),
    [(90, False, 11.241, 9.713), (100, True, 4.695, 4.669)],
)
def test_known_prices_with_a_cash_dividend(strike, is_put, american, european):
    cash = CashDividends(np.array([[55 / 365]]), np.array([[2.0]]))
    found, premium = options(strike, 60, 0.05, 0, is_put, cash).prices(np.array([0.25]))
    assert [found[0], found[0] + premium[0]] == pytest.approx([european, american], abs=3e-3)


def sweep(count, longest, highest):
    random = np.random.default_rng(0)
    days, is_put = random.integers(2, longest, count), random.random(count) < 0.5
    days[::3] = days[::3] // 8 + 2
    volatility = np.exp(random.uniform(np.log(0.08), np.log(highest), count))
    distance = random.uniform(-2, 2, count) * volatility * np.sqrt(days / 365)
    strike, rate = 100 * np.exp(distance.clip(-0.7, 0.7)), random.uniform(0, 0.08, count)
    return random, strike, days, rate, volatility, is_put


@pytest.mark.parametrize("count", [40, pytest.param(400, marks=pytest.mark.slow)])
def test_a_sweep_is_within_1e_5_of_spot_of_quantlib_both_ways(count):
    random, strike, days, rate, volatility, is_put = sweep(count, 1000, 2.0)
    yields = random.uniform(-0.03, 0.12, count) * (random.random(count) < 0.7)
    european, american = np.transpose(
        [
            both_prices(*row)
            for row in zip(strike, days, rate, yields, volatility, is_put, strict=True)
        ]
    )
    ours = options(strike, days, rate, yields, is_put)
    np.testing.assert_allclose(european + ours.premium_over(european), american, atol=1e-3)
    held = american > ours.exercise_value + 0.05
    np.testing.assert_allclose(
        (american - ours.premium_within(american))[held], european[held], atol=3e-3
    )
    assert (american - european).max() > 1


@pytest.mark.parametrize("count", [8, pytest.param(120, marks=pytest.mark.slow)])
def test_a_sweep_with_cash_dividends_is_within_1e_4_of_spot(count):
    random, strike, days, rate, volatility, is_put = sweep(count, 730, 0.8)
    first = random.integers(1, np.minimum(days, 91))
    first[::4] = (days[::4] - 2) % 91 + 1  # so that the last is on the eve of expiry
    ex_days = first[:, None] + 91 * np.arange(8)
    amounts = random.uniform(0.2, 1.5, (count, 1)) * (ex_days < days[:, None])
    paid = [np.c_[when, amount][amount > 0] for when, amount in zip(ex_days, amounts, strict=True)]
    rows = zip(strike, days, rate, 0 * rate, volatility, is_put, paid, strict=True)
    european, american = np.transpose([both_prices(*row, size=500) for row in rows])
    ours = options(strike, days, rate, 0, is_put, CashDividends(ex_days / 365, amounts))
    np.testing.assert_allclose(european + ours.premium_over(european), american, atol=1e-2)
    # From a volatility, the European formula adds its own error, which is of second order.
    np.testing.assert_allclose(sum(ours.prices(volatility)), american, atol=2e-2)


def test_negative_rates_and_yields_give_two_boundaries():
    european, american = both_prices(115, 730, -0.01, -0.04, 0.15, True, size=500)
    premium = options(115, 730, -0.01, -0.04, True).premium_over(np.array([european]))
    assert premium[0] == pytest.approx(american - european, abs=5e-3)
    assert premium[0] > 0.1


def test_a_premium_owes_nothing_to_the_options_beside_it():
    strikes = np.linspace(80, 125, 10)
    chain = options(strikes, 200, 0.05, 0.01, True).prices(np.linspace(0.5, 0.15, 10))[1]
    alone = options(strikes[0], 200, 0.05, 0.01, True).prices(np.array([0.5]))[1]
    assert alone[0] == pytest.approx(chain[0], rel=1e-12)


def test_a_fee_for_borrowing_is_what_the_cash_leaves_of_the_forward():
    cash, one = CashDividends(np.array([[0.2, 0.45]]), np.array([[1.0, 1.5]])), np.ones(1)
    asset = options(100, 365, 0.05, 0.3, False, cash).asset
    fee = yield_beyond(cash, 100 * one, one, 0.05 * one, -np.log(asset / 100))
    assert fee[0] == pytest.approx(0.3, abs=1e-5)
