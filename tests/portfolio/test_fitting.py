import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize

from skinns_cli.estimation.network import Network, initial_state
from skinns_cli.evaluation.sharpe import sharpe_difference
from skinns_cli.portfolio.fitting import fit, knowledge_weight
from skinns_cli.portfolio.positions import equally_weighted, extreme_groups
from skinns_cli.portfolio.simplex import project
from skinns_cli.portfolio.windows import rolling_windows
from tests.portfolio.stocks import market, samples_of


@given(st.integers(0, 999), st.sampled_from([0.0, 0.01, 1.0, 30.0]), st.sampled_from([5, 8, 50]))
def test_projection_matches_root_finding(seed, scale, stocks):
    point = np.random.default_rng(seed).normal(size=stocks + 3).round(1) * scale  # with ties
    caps = np.r_[np.full(stocks, 0.2), np.zeros(3)]
    shift = brentq(lambda s: np.clip(point - s, 0, caps).sum() - 1 + 1e-12, -1e3, 1e3)
    found = project(torch.tensor(point[None]), torch.tensor(caps[None]))[0]
    np.testing.assert_allclose(found, np.clip(point - shift, 0, caps), atol=1e-9)


@pytest.mark.parametrize("eta", [0.0, 10.0, 100.0])
def test_weights_solve_the_quadratic_programme_for_fixed_predictions(eta):
    frozen = {"training": {"learning_rate": 1e-30, "days": "full"}, "window.scaling": "pooled"}
    settings, prices = market({"simulation": {"months": 13, "stocks": 23}, **frozen})
    (sample,) = samples_of(prices, settings)
    (fitted,) = fit([sample], [0], 1, eta, settings)

    network = Network([initial_state([4, 32, 1], 0)] * 23)
    means = network(torch.tensor(sample.rows[..., :4]).mT).mean((1, 2)).numpy() * sample.unit
    year = prices.adjusted[prices.dates < np.datetime64("2011")]
    covariance = np.cov((year[1:] / year[:-1] - 1).T)
    solved = minimize(
        lambda w: 1e3 * (eta * w @ covariance @ w - w @ means),
        np.full(23, 1 / 23),
        method="SLSQP",
        bounds=[(0, 0.2)] * 23,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(fitted.weights, solved.x, atol=1e-3)
    assert fitted.weights.sum() == pytest.approx(1, abs=1e-5)


def test_lambda_shifts_the_mean_prediction_by_half_of_itself():
    settings, prices = market({"simulation.months": 14, "knowledge.weight": 0.004})
    samples = samples_of(prices, settings)
    plain, guided = (fit(samples, [0, 0], 1, eta, settings) for eta in (None, 10.0))
    for before, after in zip(plain, guided, strict=True):
        assert (after.predictions - before.predictions).mean() == pytest.approx(0.002, rel=0.25)


def test_the_tilt_of_a_capped_stock_is_one_deviation_of_mean_returns():
    settings, prices = market({"simulation.months": 13})
    year = prices.adjusted[prices.dates < np.datetime64("2011")]
    shift = knowledge_weight(samples_of(prices, settings)[0], settings.knowledge) * 50 * 0.2 / 2
    assert shift == pytest.approx((year[1:] / year[:-1] - 1).mean(0).std(), rel=1e-4)


@pytest.mark.parametrize("eta", [None, 10.0])
@pytest.mark.parametrize(("reversion", "lowest", "highest"), [(0.05, 4, np.inf), (0, -2, 2)])
def test_a_planted_signal_is_found_and_noise_is_not(eta, reversion, lowest, highest):
    changes = {"simulation": {"months": 36, "reversion": reversion}, "training.steps": 150}
    settings, prices = market(changes)
    fits = fit(samples_of(prices, settings), [0] * 24, 1, eta, settings)
    sides = extreme_groups(np.concatenate([fitted.predictions for fitted in fits]), 10)
    returns = prices.holding_returns[rolling_windows(prices, settings)[0][0].formation.start : -1]
    high, low = (equally_weighted(sides == side, returns).returns for side in (1, -1))
    assert lowest < sharpe_difference((high - low)[None], None)["statistic"] < highest


def test_sampled_days_learn_what_the_full_batch_learns():
    changes = {"simulation": {"months": 13, "reversion": 0.05}}
    settings, prices = market(changes | {"training.days": 6})
    exact, _ = market(changes | {"training.days": "full"})
    samples = samples_of(prices, settings)
    sampled, full = (fit(samples, [0], 1, 10.0, s)[0].predictions for s in (settings, exact))
    assert np.corrcoef(sampled.ravel(), full.ravel())[0, 1] > 0.95


def test_the_default_trades_about_as_much_as_the_full_batch():
    def turnover(changes):
        settings, prices = market({"simulation": {"months": 16, "stocks": 20}} | changes)
        fits = fit(samples_of(prices, settings), [0] * 4, 2, 10.0, settings)
        top = extreme_groups(np.concatenate([fitted.predictions for fitted in fits]), 10) == 1
        return equally_weighted(top, np.zeros(top.shape)).traded[1:].mean() / 2

    # Four months measure it roughly. Six sampled days give half of it.
    assert turnover({}) == pytest.approx(turnover({"training.days": "full"}), rel=0.2)


def test_a_seed_gives_the_same_fit_beside_other_seeds():
    settings, prices = market({"simulation.months": 13, "training.steps": 20})
    samples = samples_of(prices, settings)
    first, second = fit(samples * 2, [0, 1], 2, 10.0, settings)
    (alone,) = fit(samples, [1], 2, 10.0, settings)
    np.testing.assert_allclose(second.predictions, alone.predictions, atol=1e-6)
    assert np.abs(first.predictions - alone.predictions).max() > 1e-4
