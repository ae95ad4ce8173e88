"""Whole studies under the solved recipe."""

import shutil

import pandas as pd
import pytest

from skinns_cli.api import price_contracts
from skinns_cli.market.panel import Panel
from tests.command import results, skinns

pytestmark = pytest.mark.usefixtures("without_workers")

STUDY = ("--config", "solved.yaml", "--set", "gradient_experiment=false")


def roll(data, output, *more):
    skinns(
        "roll", *STUDY, "--models", "HSV,NN,SKINN+HSV", "--data", data, "--output", output, *more
    )
    return output


def table(output, name):
    skinns("evaluate", "--output", output)
    return pd.read_csv(output / "results" / f"{name}.csv")


@pytest.fixture(scope="module")
def finished(short_market, tmp_path_factory, without_workers):
    return roll(short_market, tmp_path_factory.mktemp("solved"), "--windows", "2-3")


def test_a_window_fitted_alone_has_the_digits_that_it_has_in_a_block(
    finished, short_market, tmp_path
):
    for window in (3, 2):
        roll(short_market, tmp_path, "--windows", window)
    assert results(tmp_path) == results(finished)


@pytest.mark.slow
def test_altering_the_test_months_changes_no_fit(finished, short_market, tmp_path):
    data = shutil.copytree(short_market, tmp_path / "data")
    quotes = pd.read_parquet(path := data / "opprcd2005.parquet")
    quotes.loc[pd.to_datetime(quotes.date) >= "2005-06-01", ["best_bid", "best_offer"]] *= 1.02
    quotes.to_parquet(path)
    altered = roll(data, tmp_path / "altered", "--windows", "2-3")
    for name in ("training", "parameters"):
        pd.testing.assert_frame_equal(table(altered, name), table(finished, name))
    assert not table(altered, "losses").equals(table(finished, "losses"))


def test_the_training_table_holds_each_fits_error_on_its_own_months(finished):
    training = table(finished, "training").set_index(["model", "window"])
    assert training.converged.all()
    panel = Panel(finished / "panel")
    months = [panel.month(month) for month in pd.period_range("2005-02", "2005-04", freq="M")]
    names = ("date", "expiry", "strike", "maturity", "spot", "mid")
    quotes = pd.concat([pd.DataFrame({n: getattr(m, n) for n in names}) for m in months])
    for model in ("HSV", "SKINN+HSV"):
        prices = price_contracts(finished, model, 2, quotes).price.to_numpy()
        rmse = (((prices - quotes.mid) / quotes.spot) ** 2).mean() ** 0.5
        assert training.rmse[model, 2] == pytest.approx(rmse, rel=1e-4)


@pytest.mark.slow
def test_the_networks_match_heston_on_a_real_chain_with_no_arbitrage(real_data, tmp_path):
    roll(real_data / "spx-chain-2019", tmp_path, "--set", "schedule.train_months=2")
    errors = pd.concat([table(tmp_path, "training").assign(horizon=0), table(tmp_path, "losses")])
    errors = errors.pivot(index="horizon", columns="model", values="rmse")
    assert errors[["NN", "SKINN+HSV"]].le(errors.HSV, axis=0).all(axis=None)
    assert not table(tmp_path, "arbitrage").query("model == 'SKINN+HSV'").violations.any()
