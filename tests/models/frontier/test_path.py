"""The models of the index's path, on a market that follows the path theory with its own phi."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from skinns_cli.estimation.network import Network
from skinns_cli.knowledge.path import PathVolatility
from skinns_cli.models.base import Snapshot, all_on, contracts_of, parity_gap
from skinns_cli.models.features import feature_values
from skinns_cli.models.solved.arbitrage import ArbitrageConstraints
from skinns_cli.models.solved.surface import VolatilityEncoding
from skinns_cli.study.scoring.arbitrage import count_violations
from tests.models.frontier.markets import day, fitted, history_of, predicted, series_of

TRUTH = {"level": 1.0, "trend_slope": 0.12, "long_run": 0.2, "pass_through": 0.65}
TRUTH |= {"kappa": 5.0, "rho": -0.7, "gamma": 0.45, "eta_share": 0.6}
CALM = 60
MODELS = ["SKINN+Path", "NN+Path", "Path", "GARCH"]


@cache
def market(side="call"):
    """Sixty calm days, and then ten in which the index loses a quarter."""
    returns = np.random.default_rng(1).normal(0, 0.008, CALM + 10)
    returns[CALM:] = [-0.03, -0.05, 0.02, -0.08, -0.04, 0.05, -0.09, -0.06, 0.03, -0.04]
    dates, spots = np.busday_offset("2005-01-03", np.arange(len(returns))), np.exp(returns.cumsum())
    days = [day(date, 1000 * spot, 0.2) for date, spot in zip(dates, spots, strict=True)]
    states = feature_values(PathVolatility.features, series_of(days), dates)
    for index, state in enumerate(states.T):
        phi = {name: torch.tensor(value).double() for name, value in TRUTH.items()}
        contracts = contracts_of(days[index])
        phi |= zip(PathVolatility.features, state, strict=True)
        price = PathVolatility().price(contracts, phi)
        price = price + parity_gap(contracts, side)
        days[index] = replace(days[index], mid=price.numpy() * days[index].spot)
    return days


@cache
def calm_fit(name, side="call"):
    return fitted(name, market(side)[:CALM], side)


def crash_error(name, side):
    days = market(side)
    errors = [
        predicted(*calm_fit(name, side), days[:i], days[i])[0] - days[i].mid / days[i].spot
        for i in range(CALM, len(days))
    ]
    return np.sqrt(np.mean(np.square(errors)))


def snapshot_of(days, move=0.0):
    return Snapshot(days[-1].date[0], days[-1].spot[0] * np.exp(move), [], series_of(days), None)


@pytest.mark.parametrize("side", ["call", "put"])
def test_the_theory_prices_a_crash_that_the_window_never_saw(side):
    skinn, plain, theory, frozen = (crash_error(name, side) for name in [*MODELS[:3], "NN"])
    assert max(skinn, theory) < frozen / 5 and skinn < plain / 3 < frozen / 3


@pytest.mark.parametrize("name", ["Path", "SKINN+Path"])
def test_phi_moves_from_its_prior_to_the_truth(name):
    parameters = calm_fit(name)[1][0].parameters
    phi = dict(zip(parameters["parameter"], parameters["value"], strict=True))
    for label, tolerance in {"level": 0.05, "long_run": 0.07, "rho": 0.1, "eta_share": 0.1}.items():
        assert phi[label] == pytest.approx(TRUTH[label], rel=tolerance)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("known", [CALM + 1, CALM + 8])
def test_delta_is_the_slope_of_the_price_as_the_index_moves_on(name, known):
    (model, (fit, context)), days = calm_fit(name), market()[:known]
    contracts = contracts_of(days[-1])

    def at(move):
        moved = contracts._replace(moneyness=contracts.moneyness * np.exp(-move))
        return model.predict(fit, moved, context, all_on(snapshot_of(days, move)))

    slope = (at(1e-4).price * np.exp(1e-4) - at(-1e-4).price * np.exp(-1e-4)) / 2e-4
    torch.testing.assert_close(
        at(0).delta, slope.relu().minimum(contracts.discounted_spot()), atol=2e-4, rtol=0
    )


@pytest.mark.parametrize("name", MODELS)
def test_volatility_rises_when_the_index_falls(name):
    (model, (fit, context)), days = calm_fit(name), market()[: CALM - 1]
    fallen, risen = (
        model.predict(fit, contracts_of(days[-1]), context, all_on(snapshot_of(days, move))).price
        for move in (-0.01, 0.01)
    )
    assert (fallen > risen)[5::11].all()  # at the money


@pytest.mark.parametrize("known", [CALM + 1, CALM + 4, CALM + 10])
def test_the_skinn_is_free_of_arbitrage_in_a_crash(known):
    (model, (fit, context)), days = calm_fit("SKINN+Path"), market()[:known]
    wide = day("2005-01-03", 1000, 0.2, moneyness=np.linspace(0.4, 1.8, 30))
    counts = count_violations(
        lambda grid: model.predict(fit, grid, context, all_on(snapshot_of(days))).price, wide
    )
    assert counts["violations"] == [0, 0, 0, 0]


def test_the_skinn_fits_noisy_quotes_as_well_as_its_theory_at_an_unusual_level():
    """Noise makes the ridge strong, which must not hold the network at the priors' level."""
    shocks = np.random.default_rng(2).normal(0, 0.25, CALM)
    pairs = zip(market(), shocks, strict=False)
    days = [day(d.date[0], d.spot[0], 0.4 * np.exp(shock)) for d, shock in pairs]
    history = history_of(days)

    def error(name):
        model, (fit, context) = fitted(name, days)
        calls = model.training_calls(fit, history.quotes, history, context).numpy()
        return np.linalg.norm(calls - history.quotes.mid / history.quotes.spot)

    assert error("SKINN+Path") < 1.02 * error("Path")


def test_the_theory_alone_meets_the_constraints_in_the_wings_of_a_crash():
    """SSVI is free of arbitrage, so a constraint that it broke would bend the network in vain."""
    model, (fit, context) = calm_fit("SKINN+Path")
    problem = model.problem([history_of(market()[:CALM])], context)
    daily = (problem.scaling, problem.knowledge, problem.first_phi)
    encoding = VolatilityEncoding(fit.tensors["level"], None, *daily)
    silent = Network([{name: 0 * part for name, part in fit.tensors.items()}], "silu")
    assert ArbitrageConstraints(encoding, problem).margins(silent).min() > 0


@pytest.mark.parametrize("name", MODELS[:3])
def test_days_priced_together_get_the_prices_of_each_day_alone(name):
    (model, (fit, context)), days = calm_fit(name), market()
    snapshots = [snapshot_of(days[:known], move) for known, move in [(62, 0), (65, 0.02), (70, 0)]]
    contracts, rows = contracts_of(days[-1]), len(days[-1])
    alone = [model.predict(fit, contracts, context, all_on(today)) for today in snapshots]
    places = [slice(start, start + rows) for start in range(0, 3 * rows, rows)]
    repeated = contracts.at(np.tile(np.arange(rows), 3))
    together = model.predict(fit, repeated, context, list(zip(places, snapshots, strict=True)))
    torch.testing.assert_close(tuple(together), tuple(map(torch.cat, zip(*alone, strict=True))))


@pytest.mark.parametrize("side", ["call", "put"])
def test_prices_without_deltas_are_the_same_prices(side):
    (model, (fit, context)), days = calm_fit("SKINN+Path", side), market(side)
    asked = (fit, contracts_of(days[-1]), context, all_on(snapshot_of(days, 0.01)))
    torch.testing.assert_close(
        model.calls(*asked) + parity_gap(asked[1], side), model.predict(*asked).price
    )


def test_the_path_networks_are_the_ordinary_ones_with_features():
    days = market()
    features = "Trend, realised, slow_trend, slow_realised"
    ordinary = fitted("NN", days[:CALM], training={"features": features})
    assert ordinary[0].needs.information == "closes"
    np.testing.assert_array_equal(
        *(predicted(*fit, days[:-1], days[-1]) for fit in (ordinary, calm_fit("NN+Path")))
    )


def test_the_last_days_error_is_carried_and_fades():
    days = market()[:CALM]
    dearer = [replace(d, mid=d.mid * np.where(d.strike == d.strike[5], 1.2, np.nan)) for d in days]
    days = [d[5::11] for d in [*days[:-4], *dearer[-4:]]]
    model, (fit, context) = fitted("Path", days)
    assert fit.statistics["last_error"] == pytest.approx(np.log(1.2), abs=0.04)
    contracts, snapshot = contracts_of(days[-1]), snapshot_of(days)
    today = model.predict(fit, contracts, context, all_on(snapshot)).price
    np.testing.assert_allclose(today, days[-1].mid / days[-1].spot, rtol=0.02)
    long_ago = replace(fit, tensors=fit.tensors | {"last_day": fit.tensors["last_day"] - 2000})
    faded = model.predict(long_ago, contracts, context, all_on(snapshot)).price
    torch.testing.assert_close(
        faded, model.training_calls(fit, days[-1], history_of(days), context)
    )


def test_a_batch_of_windows_gives_each_its_own_fit():
    """A GPU solves a block at once, with every cell kept."""
    (model, (alone, context)), days = calm_fit("SKINN+Path"), market()
    problem = model.problem([history_of(days[:CALM]), history_of(days[5:])], context)
    together = model.recipe.fit(problem)[0]
    torch.testing.assert_close(together.tensors["phi"], alone.tensors["phi"], rtol=1e-3, atol=0)
