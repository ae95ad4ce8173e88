"""Calls and puts together are fitted as one surface, and scored as quoted."""

import numpy as np
import pandas as pd
import pytest

from skinns_cli.api import price_contracts
from skinns_cli.common.errors import UserError
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.knowledge.heston import Heston
from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.simulation import simulate
from skinns_cli.models.calibrate import calibrate
from skinns_cli.models.registry import REGISTRY
from skinns_cli.study.windows.market_view import MarketView
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")

HESTON = {"v0": 0.04, "theta": 0.06, "kappa": 2.0, "sigma": 0.5, "rho": -0.7}
SPAN = {"first": "2005-01-03", "last": "2005-05-13"}
ALWAYS = ("predictions=true", "gradient_experiment=false")
KEYS = ["date", "expiry", "strike", "maturity", "side"]


def study(data, output, models, *settings):
    changes = [word for change in (*ALWAYS, *settings) for word in ("--set", change)]
    folders = ("--data", data, "--output", output)
    skinns("roll", "--config", "solved.yaml", *folders, "--models", models, "--jobs", 1, *changes)
    skinns("evaluate", "--output", output)
    return output


def table(output, name):
    return pd.read_csv(output / "results" / f"{name}.csv")


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    simulate(folder := tmp_path_factory.mktemp("noisy"), **SPAN)
    return folder


@pytest.fixture(scope="module")
def both(noisy, tmp_path_factory, without_workers):
    return study(noisy, tmp_path_factory.mktemp("both") / "out", "BSM,HullWhite", "data.side=both")


def test_every_side_recovers_the_same_parameters(tmp_path):
    simulate(tmp_path / "data", truth=HESTON, noise=False, first="2005-01-03", last="2005-01-14")
    for side in ("call", "put", "otm"):
        summary = ingest(DataSettings(source=tmp_path / "data", side=side), tmp_path / side)
        quotes = MarketView(Panel(tmp_path / side)).month(np.datetime64("2005-01"))
        found = calibrate(Heston(), quotes, summary.fitted_side, CalibrationSettings(), 0)[0]
        assert found.tolist() == pytest.approx(list(HESTON.values()), rel=2e-3)


def test_losses_are_those_of_the_quotes_own_sides(both):
    predicted = pd.read_parquet(both / "results" / "predictions.parquet")
    panel = pd.read_parquet(both / "panel")
    rows = predicted.query("model == 'BSM' and horizon == 1").astype({"date": str, "expiry": str})
    rows = rows.merge(panel.astype(dict.fromkeys(("date", "expiry", "side"), str)), on=KEYS)
    assert set(np.sign(rows.delta[rows.side == "put"].round(6))) <= {-1, 0}
    growth = np.exp(rows.rate / 252)
    gain = rows.delta * (rows.next_spot - rows.spot * growth) - (rows.next_mid - rows.mid * growth)
    (losses,) = table(both, "losses").query("model == 'BSM' and horizon == 1").itertuples()
    assert losses.quotes == len(rows)
    assert losses.rmse == pytest.approx((((rows.price - rows.mid) / rows.spot) ** 2).mean() ** 0.5)
    assert losses.hedge_error == pytest.approx(gain.groupby(rows.date).mean().abs().mean())


@pytest.mark.parametrize("model", ["BSM", "HullWhite"])
def test_price_gives_the_stored_predictions_and_guesses_no_side(both, model):
    stored = pd.read_parquet(both / "results" / "predictions.parquet").query("model == @model")
    priced = price_contracts(both, model, 1, stored[KEYS])
    for name in ("price", "delta"):
        np.testing.assert_allclose(priced[name], stored[name].astype(float), atol=1e-6)
    with pytest.raises(UserError, match="side"):
        price_contracts(both, model, 1, stored[KEYS[:-1]])


@pytest.mark.slow
def test_every_model_runs_out_of_the_money(noisy, tmp_path):
    models = [name for name, model in REGISTRY.items() if not model.needs.surrogates]
    output = study(noisy, tmp_path / "out", ",".join(models), "data.side=otm")
    assert set(table(output, "losses")["model"]) == set(models)


@pytest.mark.slow
def test_a_file_of_predictions_is_matched_by_side(noisy, both, tmp_path):
    stored = pd.read_parquet(both / "results" / "predictions.parquet").query("model == 'BSM'")
    stored.to_parquet(file := tmp_path / "mine.parquet")
    output = study(noisy, tmp_path / "out", "Mine", "data.side=both", f"external.Mine={file}")
    errors = ["rmse", "hedge_error", "mshe", "rmse_volatility"]
    expected = table(both, "losses").query("model == 'BSM'")[errors]
    np.testing.assert_allclose(table(output, "losses")[errors], expected, rtol=1e-6)
