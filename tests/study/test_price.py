import io
import shutil

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from typer.testing import CliRunner

from skinns_cli.api import UserError, price_contracts, stored_inference
from skinns_cli.cli.app import app
from skinns_cli.market.simulation import simulate
from tests.command import QUICK, skinns

MODELS = ["BSM", "HSV", "SKINN+BSM", "NN+Shape", "PriorSurface", "SKINN+Hedge"]


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")  # with AM and PM twins
    simulate(folder, first="2012-01-03", last="2012-05-31")
    return folder


def study_of(market, output, models, *changes):
    changes = [part for c in ("predictions=true", *changes) for part in ("--set", c)]
    places = ("--data", market, "--output", output, "--jobs", 1)
    skinns("roll", *QUICK, *places, "--models", ",".join(models), *changes)
    skinns("evaluate", "--output", output)
    return output


@pytest.fixture(scope="module")
def study(market, tmp_path_factory):
    return study_of(market, tmp_path_factory.mktemp("study"), MODELS, "inference=true")


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "contracts.csv").write_text(text.replace("|", "\n") + "\n")
        return tmp_path / "contracts.csv"

    return write


def stored_rows(study, model):
    table = pd.read_parquet(study / "results" / "predictions.parquet")
    return table[table["model"] == model].sample(40, random_state=0)


def assert_same(priced, stored):
    np.testing.assert_allclose(priced["price"], stored["price"].astype(float), atol=1e-3)
    np.testing.assert_allclose(priced["delta"], stored["delta"].astype(float), atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_rows_of_the_predictions_are_reproduced(study, tmp_path, model):
    stored = stored_rows(study, model)
    stored.to_csv(tmp_path / "rows.csv")
    assert_same(price_contracts(study, model, 1, tmp_path / "rows.csv"), stored)


def test_rows_of_the_panel_are_reproduced(study, tmp_path):
    stored = stored_rows(study, "SKINN+BSM")
    panel = pd.concat(map(pd.read_parquet, sorted((study / "panel").glob("2012*.parquet"))))
    keys = ["date", "expiry", "strike", "maturity"]
    stored[keys].merge(panel).to_parquet(tmp_path / "rows.parquet")
    assert_same(price_contracts(study, "SKINN+BSM", 1, tmp_path / "rows.parquet"), stored)


def test_a_study_of_puts_prices_puts(market, tmp_path):
    study = study_of(market, tmp_path / "puts", ["BSM"], "data.side=put")
    stored = stored_rows(study, "BSM")
    stored.to_parquet(tmp_path / "rows.parquet")
    priced = price_contracts(study, "BSM", 1, tmp_path / "rows.parquet")
    assert_same(priced, stored)
    assert set(priced["side"]) == {"put"}
    sigma = pd.read_csv(study / "results" / "parameters.csv")["value"].item()
    assert priced["implied_volatility"].median() == pytest.approx(sigma)
    with pytest.raises(UserError, match="--set inference=true"):
        stored_inference(study, "BSM", 1)


def test_black_scholes_agrees_with_quantlib(study, written):
    file = written(
        "strike,maturity,type,spot,rate,dividend_yield|95,.5,C,100,.03,.01|99,.02,Put,100,.03,.01"
    )
    sigma = (
        pd.read_csv(study / "results" / "parameters.csv").query("model == 'BSM'")["value"].item()
    )
    for row in price_contracts(study, "BSM", 1, file).itertuples():
        side = ql.Option.Put if row.side == "put" else ql.Option.Call
        forward, discount = 100 * np.exp(0.02 * row.maturity), np.exp(-0.03 * row.maturity)
        payoff = ql.PlainVanillaPayoff(side, row.strike)
        oracle = ql.BlackCalculator(payoff, forward, sigma * row.maturity**0.5, discount)
        expected = (oracle.value(), sigma, oracle.delta(100), oracle.gamma(100))
        found = (row.price, row.implied_volatility, row.delta, row.gamma)
        assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("model", ["HSV", "NN+Shape"])
def test_gamma_is_the_curvature_of_the_price(study, written, model):
    rows = "|".join(f"100,.25,{spot},.01,.02" for spot in (99.5, 100, 100.5))
    priced = price_contracts(
        study, model, 1, written(f"strike,maturity,spot,rate,dividend_yield|{rows}")
    )
    assert priced["gamma"][1] == pytest.approx(np.diff(priced["price"], 2)[0] / 0.25, rel=0.02)


def test_the_command_flags_and_explains(study, written):
    file = written("Date;Expiry;Strike|2012-04-10;2012-06-16;1501|2012-04-10;2014-06-20;9000")
    arguments = ["price", "--output", str(study), "--model", "SKINN+BSM", "--window", "1"]
    result = CliRunner().invoke(app, [*arguments, str(file)], catch_exceptions=False)
    priced = pd.read_csv(io.StringIO(result.stdout))
    assert priced["out_of_range"].tolist() == [False, True]
    assert priced["outside"][1].startswith("moneyness maturity")
    assert priced["expiry"][0] == "2012-06-15"
    assert priced["gamma"].isna().all()
    assert "ReLU" in result.stderr

    to, before = file.with_name("priced.csv"), file.read_bytes()
    skinns(*arguments, "--contracts", file, "--to", to)
    assert to.read_text() == result.stdout
    with pytest.raises(UserError, match="add --overwrite"):
        skinns(*arguments, file, "--to", to)
    with pytest.raises(UserError, match="is the file of contracts"):
        skinns(*arguments, file, "--to", file, "--overwrite")
    assert file.read_bytes() == before
    skinns(*arguments, file, "--to", to, "--overwrite")
    to.write_bytes(before)
    with pytest.raises(UserError, match="not written by skinns"):
        skinns(*arguments, file, "--to", to, "--overwrite")


def test_an_unlisted_option_is_hedged_from_its_own_price(study, written):
    file = written("date,maturity,strike,mid|2012-04-10,0.3,1501,120|2012-04-10,0.3,1701,10")
    delta = price_contracts(study, "SKINN+Hedge", 1, file)["delta"]
    assert 1 > delta[0] > 0.5 > delta[1] > 0


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        ("BSM", "date,expiry|2012-04-10,2012-06-15", "no 'strike' column"),
        ("BSM", "date,strike|2012-04-10,1500", "maturity is missing"),
        ("BSM", "date,expiry,strike|2012-04-10,2012-04-09,1500", "must come after"),
        ("BSM", "date,maturity,strike|2012-04-10,1,1500|2012-04-10,30,1500", "2: maturity is '30"),
        ("BSM", "date,maturity,strike|2012-04-10,1,1500000", "units of spot"),
        ("BSM", "date,maturity,strike,rate|2012-04-10,1,1500,3", "0.03 for 3%"),
        ("BSM", "date,maturity,strike,side|2012-04-10,1,1500,x", "call or put"),
        ("BSM", "date,expiry,maturity,strike|2012-04-10,2012-06-15,1,1500", "contradicts"),
        ("BSM", "date,maturity,strike|2015-04-10,1,1500", "spot is missing"),
        ("PriorSurface", "date,maturity,strike,spot|2012-04-08,1,1500,1500", "panel has quotes"),
        ("SKINN+Hedge", "date,maturity,strike|2012-04-10,1,1501", "mid is missing"),
        ("bsm", "date,maturity,strike|2012-04-10,1,1500", "Did you mean 'BSM'"),
    ],
)
def test_bad_input(study, written, model, text, message):
    with pytest.raises(UserError, match=message):
        price_contracts(study, model, 1, written(text))


def test_a_moved_folder_still_prices_and_a_missing_window_is_named(study, written, tmp_path):
    file, moved = written("date,maturity,strike|2012-04-10,1,1500"), tmp_path / "moved"
    shutil.copytree(study, moved)
    assert price_contracts(moved, "BSM", 1, file).equals(price_contracts(study, "BSM", 1, file))
    with pytest.raises(UserError, match="no window 2 of BSM; it has 1"):
        price_contracts(study, "BSM", 2, file)


def test_a_stored_fit_can_be_tested(study):
    table = pd.read_csv(study / "results" / "parameters.csv").set_index(["model", "parameter"])
    end = table.loc[("HSV", "rho"), "interval_upper"]
    assert stored_inference(study, "HSV", 1).wald({"rho": end}).p_value == pytest.approx(0.05)
    assert set(table.loc["SKINN+Hedge", "inference"]) == {"unavailable"}
    with pytest.raises(UserError, match="no structural parameters"):
        stored_inference(study, "NN+Shape", 1)
