from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.coverage import coverage, replications, sample
from skinns_cli.estimation.inference.estimate import Inference
from skinns_cli.models.base import Context, contracts_of
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings


def fitted(name, history, inference=True, side="call", **training):
    settings = ModelSettings(inference=inference, training={"steps": 20} | training)
    return REGISTRY[name].configured(settings).fit([history], Context(side))[0]


@pytest.mark.parametrize("name", ["HSV", "SKINN+HSV", "SKINN+ABSM"])
def test_inference_leaves_the_fit_alone(name):
    history = sample("HSV", 0)
    plain, measured = (fitted(name, history, inference) for inference in (False, True))
    assert all(torch.equal(tensor, measured.tensors[key]) for key, tensor in plain.tensors.items())
    table = pd.DataFrame(measured.parameters)
    assert set(table["inference"]) == {"ok"}
    assert (table["std_error"] >= (table["value"] - table["estimate"]).abs()).all()
    assert "std_error" not in plain.parameters


def test_collocation_at_the_quotes_profiles_to_the_calibration():
    history = sample("HSV", 0)  # to which Black-Scholes is wrong, so that weights matter
    calibrated = fitted("BSM", history).parameters
    at_quotes = fitted("SKINN+BSM", history, collocation="data").parameters
    for column in ("estimate", "estimate_std_error"):
        assert at_quotes[column] == pytest.approx(calibrated[column], rel=1e-3)
    assert fitted("SKINN+BSM", history).parameters["estimate"] != calibrated["estimate"]


def test_puts_give_the_same_errors_as_their_calls():
    calls = sample("BSM", 0)
    mid = calls.quotes.mid - contracts_of(calls.quotes).forward_value().numpy()
    puts = replace(calls, quotes=replace(calls.quotes, mid=mid))
    expected = fitted("BSM", calls).parameters["std_error"]
    assert fitted("BSM", puts, side="put").parameters["std_error"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "training", "verdict"),
    [
        ("SKINN+MOPA", {}, "too many parameters"),
        ("PINN+BSM", {}, "unavailable"),
        ("SKINN+BSM", {"lambda": 0}, "unidentified"),
    ],
)
def test_what_has_no_number_says_why(name, training, verdict):
    parameters = fitted(name, sample("BSM", 0), **training).parameters
    assert set(parameters["inference"]) == {verdict}
    assert np.isnan(parameters["std_error"]).all()


def test_heston_on_a_flat_smile_identifies_no_dynamics():
    table = pd.DataFrame(fitted("HSV", sample("BSM", 0)).parameters).set_index("parameter")
    assert table.loc["v0", "inference"] == "ok"
    assert "ok" not in set(table.loc[["kappa", "sigma", "rho"], "inference"])


def test_persistent_errors_are_reported_and_widen_the_interval():
    independent, persistent = (fitted("BSM", sample("BSM", 0, 10, rho)) for rho in (0, 0.8))
    assert persistent.statistics["score_autocorrelation"] > 0.6
    assert persistent.parameters["std_error"] > 2 * independent.parameters["std_error"]
    assert (
        persistent.parameters["degrees_of_freedom"] < independent.parameters["degrees_of_freedom"]
    )


def test_days_can_be_clustered_in_weeks():
    settings = ModelSettings(inference=True, standard_errors={"cluster_days": 7})
    (fit,) = REGISTRY["BSM"].configured(settings).fit([sample("BSM", 0)], Context())
    assert Inference.restored(["sigma"], fit.tensors).clusters == 9


@pytest.mark.slow
def test_black_scholes_intervals_cover_when_errors_persist():
    table = replications("BSM", 200, bootstrapped=8, draws=100, autocorrelation=0.8)
    row = coverage(table).loc["sigma"]
    assert row["ok"] == 200
    assert 0.88 <= row["covered"] <= 0.98
    assert row["bootstrap_ratio"] == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HSV", "SKINN+HSV"])
def test_heston_intervals_cover(name):
    table = coverage(replications(name, 48, bootstrapped=4, draws=100, autocorrelation=0.6))
    assert (table["ok"] == 48).all()
    assert 0.88 <= table["covered"].mean() <= 0.99
    assert table["value_covered"].mean() >= 0.88
    np.testing.assert_allclose(table["std_error"], table["spread"], rtol=0.3)
    np.testing.assert_allclose(table["bootstrap_ratio"], 1, atol=0.15)
