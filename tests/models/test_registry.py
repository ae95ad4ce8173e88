"""One contract for every model, and what each kind of guidance is there to achieve."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from skinns_cli.common.config import find_config, read_config
from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.simulation import simulate
from skinns_cli.models.base import Context, Prediction, contracts_of, for_side
from skinns_cli.models.neural import Neural
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pricing.black_scholes import black_scholes_call, black_scholes_delta
from skinns_cli.study.planning.catalogue import ModelSpec
from skinns_cli.study.scoring.arbitrage import count_violations
from skinns_cli.study.scoring.assessment import predict_test
from skinns_cli.study.settings import ScheduleSettings
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.schedule import splits_of
from skinns_cli.surrogates.cache import train_surrogate

SURROGATES = {
    "heston_labels": 30_000,
    "non_affine_labels": 30_000,
    "steps": 500,
    "surfaces": 2000,
    "autoencoder_steps": 800,
}
HESTON = {"v0": 0.09, "theta": 0.16, "kappa": 4.5, "sigma": 1.1, "rho": -0.28}
NETWORKS = [name for name, model in REGISTRY.items() if isinstance(model, Neural)]
PAPER = {"recipe": "paper"}
QUICK = {"steps": 200, "learning_rate": 0.005, "batch_size": 128}
SLOWER = {"SKINN+MOPA": {"steps": 500}}  # its 2,000 probabilities start at a volatility of 20%
LONG = {"steps": 2500, "learning_rate": 0.01, "final_rate_share": 0}
# Root mean squares, each about half of what a volatility of 25% gives on the market of 30%.
PRICE_ERROR, DELTA_ERROR = 0.004, 0.013
# These hedge for a volatility that follows the index, by a rule of thumb, or on a lattice.
ROUGH_HEDGES = {"Path", "SKINN+Path", "GARCH", "BS-0.9", "SKINN+MOPA"}
PHI_LENGTHS = {
    **{"BSM": 1, "ABSM": 6, "HSV": 5, "HSVJ": 9, "SABR": 722, "MOPA": 2000},
    **{"DSNN-HSV": 5, "DSNN-NASV": 6, "AE-BSM": 2, "AE-MIX": 50},
}


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    @cache
    def market(side="call", **truth):
        folder = tmp_path_factory.mktemp("known")
        simulate(folder / "data", first="2005-01-03", last="2005-05-31", truth=truth or None)
        ingest(DataSettings(source=folder / "data", side=side), folder / "panel")
        panel = Panel(folder / "panel")
        return MarketView(panel), splits_of(panel, ScheduleSettings())[1], side

    return market


def fitted(name, market, **training):
    view, window, side = market
    settings = ModelSettings(training=training, surrogates=SURROGATES)
    for surrogate in REGISTRY[name].needs.surrogates:
        train_surrogate(surrogate, settings.surrogates)
    spec = ModelSpec(name, settings, side)
    model, context = spec.model(), spec.context()
    parents = {parent: fitted(parent, market, **training)[1] for parent in model.needs.parents}
    (fit,) = model.fit([replace(view.history(window, model.needs), parents=parents)], context)
    assert not fit.failure
    return model, fit


def phi_of(fit):
    return dict(zip(fit.parameters["parameter"], fit.parameters["value"], strict=True))


@pytest.mark.parametrize("side", ["call", "put"])
@pytest.mark.parametrize(
    ("name", "training"),
    [pytest.param(name, QUICK | SLOWER.get(name, {}), id=name) for name in REGISTRY]
    + [pytest.param(name, {}, id=f"{name}-solved") for name in NETWORKS],
)
def test_every_model_prices_and_hedges_a_black_scholes_market(name, training, side, market):
    view, window, _ = known = market(side, sigma=0.3)
    model, fit = fitted(name, known, **training)
    contracts = contracts_of(view.selected(window.tests[1]))
    context = ModelSpec(name, ModelSettings(surrogates=SURROGATES), side).context()
    found = predict_test(model, context, fit, view, window.tests[1])
    assert (found.price is not None, found.delta is not None) == (model.prices, model.hedges)
    is_rough = name in ROUGH_HEDGES or model.network.get("recipe") == "paper"
    assert is_of_the_market(found, contracts, side, delta_error=0.08 if is_rough else DELTA_ERROR)
    learned = 0 if model.family == "transfer" else model.parameter_count
    assert len(fit.parameters.get("parameter", ())) == learned


@pytest.mark.parametrize("volatility", [0.25, 0.35])
def test_that_check_fails_a_volatility_five_points_off(volatility, market):
    view, window, side = market("call", sigma=0.3)
    contracts = contracts_of(view.selected(window.tests[1]))
    wrong = black_scholes(contracts, volatility, side)
    assert not is_of_the_market(wrong._replace(delta=None), contracts, side)
    assert not is_of_the_market(wrong._replace(price=None), contracts, side)


def is_of_the_market(found, contracts, side, delta_error=DELTA_ERROR):
    exact, limits = black_scholes(contracts, 0.3, side), (PRICE_ERROR, delta_error)
    return all(
        ours is None or (ours - truth).square().mean().sqrt() < limit
        for ours, truth, limit in zip(found, exact, limits, strict=True)
    )


def black_scholes(contracts, volatility, side):
    calls = (f(contracts, volatility) for f in (black_scholes_call, black_scholes_delta))
    return for_side(Prediction(*calls), contracts, side)


def test_the_papers_models_have_its_parameter_counts():
    assert len(names := set(read_config(find_config("paper"))["models"])) == 23
    assert names <= set(REGISTRY)
    assert {k: REGISTRY[f"SKINN+{k}"].parameter_count for k in PHI_LENGTHS} == PHI_LENGTHS


@pytest.mark.parametrize("training", [{}, PAPER, {"target": "C/K"}, {"scaling": "window"}], ids=str)
def test_delta_is_the_slope_of_the_price_in_spot(training, market):
    view, window, _ = known = market(sigma=0.3)
    model, fit = fitted("NN+Shape", known, **training | ({"steps": 30} if training else {}))
    contracts = contracts_of(view.selected(window.tests[1]))

    def price(spot):
        moved = contracts._replace(moneyness=contracts.moneyness / spot)
        return spot * model.predict(fit, moved, Context()).price

    slope = (price(1.002) - price(0.998)) / 0.004
    torch.testing.assert_close(
        model.predict(fit, contracts, Context()).delta, slope, atol=2e-3, rtol=0
    )


@pytest.mark.parametrize("volatility", [0.12, 0.45])
@pytest.mark.parametrize(
    ("name", "training", "tolerance"),
    [
        ("BSM", {}, 0.005),
        ("SKINN+BSM", {}, 0.005),
        ("PINN+BSM", {}, 0.01),
        ("SKINN+BSM", PAPER, 0.03),
        ("SKINN+BSM", PAPER | {"collocation": "data"}, 0.03),
        ("PINN+BSM", PAPER, 0.1),
    ],
)
def test_a_known_volatility_is_recovered(name, training, tolerance, volatility, market):
    _, fit = fitted(name, market(sigma=volatility), **training)
    assert phi_of(fit)["sigma"] == pytest.approx(volatility, rel=tolerance)


@pytest.mark.parametrize(
    ("name", "training", "tolerance"),
    [
        ("HSV", {}, 0.03),
        ("SKINN+HSV", {}, 0.05),
        ("SKINN+HSV", LONG | {"collocation": "data"}, 0.1),
    ],
)
def test_known_heston_parameters_are_recovered(name, training, tolerance, market):
    _, fit = fitted(name, market(**HESTON), **training)
    assert (np.abs(fit.parameters["start"] / list(HESTON.values()) - 1) >= 0.5).all()
    assert phi_of(fit) == pytest.approx(HESTON, rel=tolerance)


@pytest.mark.parametrize("training", [{}, {"steps": 20}], ids=str)
def test_calibrated_phi_stays_where_calibration_left_it(training, market):
    frozen = fitted("SKINN+BSM", market(), phi="calibrated", **training)[1]
    assert phi_of(frozen) == pytest.approx(phi_of(fitted("BSM", market())[1]), rel=1e-5)


def test_the_shape_penalty_removes_arbitrage(market):
    view, window, _ = market()

    def violations(name, **training):
        model, fit = fitted(name, market(), **PAPER, **training)
        quotes = view.history(window, model.needs).quotes
        counts = count_violations(lambda grid: model.predict(fit, grid, Context()).price, quotes)
        return sum(counts["violations"][1:])

    assert violations("NN+Shape") < min(violations("NN"), violations("NN+Shape", **{"lambda": 0}))


def test_the_boundary_penalty_teaches_the_payoff_and_the_limits(market):
    def error(name):
        model, fit = fitted(name, market(), **PAPER)
        points = torch.tensor([[0.95, 1.0, 1.05, 0.0, 2.0], [0, 0, 0, 0.5, 0.5]])
        contracts = contracts_of(market()[0].selected(market()[1].train)[:5])
        contracts = contracts._replace(moneyness=points[0], maturity=points[1])
        return (
            model.predict(fit, contracts, Context()).price - contracts.forward_value().relu()
        ).norm()

    assert error("NN+Bnd") < error("NN") / 2
