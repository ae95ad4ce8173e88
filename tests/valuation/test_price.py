import io
import json
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from typer.testing import CliRunner

from skinns_cli.api import UserError, price_contracts, stored_inference
from skinns_cli.cli.app import app
from skinns_cli.market.panel import Panel
from skinns_cli.market.simulation import simulate
from skinns_cli.study.stored import stored_fit
from skinns_cli.valuation.price import price_table
from tests.command import QUICK, skinns
from tests.market import vendor_files

MODELS = ["BSM", "HSV", "SKINN+BSM", "NN+Shape", "PriorSurface", "SKINN+Latest", "SKINN+Hedge"]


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


@pytest.mark.parametrize("side", ["call", pytest.param("put", marks=pytest.mark.slow)])
def test_solved_and_frontier_models_price_neither_side_below_zero(tmp_path, side):
    """The study is told a yield of 1.5%, and the quotes were made with 2%."""
    days = pd.date_range("2019-01-01", "2019-05-31", freq="W-WED")
    data = vendor_files.save(
        vendor_files.market(days, ["2019-06-21", "2019-09-20"]), tmp_path / "d"
    )
    models, output = ["NN", "SKINN+Latest", "PriorSurface"], tmp_path / "study"
    changes = ("--set", f"data.side={side}", "--set", "data.dividends=0.015")
    skinns(
        "roll",
        "--data",
        data,
        "--output",
        output,
        "--jobs",
        1,
        "--models",
        ",".join(models),
        *changes,
    )
    strikes = np.arange(100, 6000, 50)
    wide = pd.DataFrame({"strike": [*strikes] * 2, "side": np.repeat(["C", "P"], len(strikes))})
    for model in models:
        priced = price_contracts(output, model, 1, wide.assign(date="2019-04-10", maturity=0.2))
        calls, puts = priced["price"].to_numpy().reshape(2, -1)
        assert (priced["price"] >= 0).all()
        assert max(calls[-1], puts[0]) < 1e-4
        np.testing.assert_allclose(np.diff(puts - calls) / 50, np.exp(-0.2 * 0.03), atol=1e-6)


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
        expected += (oracle.vega(row.maturity), oracle.theta(100, row.maturity))
        found = (row.price, row.implied_volatility, row.delta, row.gamma, row.vega, row.theta)
        assert found == pytest.approx(expected, rel=1e-4)


def book(**changes):
    strikes = {"strike": [92.0, 100, 104] * 2, "side": ["call"] * 3 + ["put"] * 3}
    market = {"maturity": 0.25, "spot": 100.0, "rate": 0.01, "dividend_yield": 0.02}
    return pd.DataFrame(strikes | market | changes, index=list("abcdef"))


@pytest.mark.parametrize("model", ["HSV", "NN+Shape", "SKINN+Latest"])
def test_greeks_are_differences_of_the_price(study, model):
    def prices(**changes):
        return price_contracts(study, model, 1, book(**changes))["price"]

    priced = price_contracts(study, model, 1, book())
    assert priced.index.equals(book().index)
    up, down = prices(spot=101.0), prices(spot=99.0)
    np.testing.assert_allclose(priced["gamma"], up - 2 * priced["price"] + down, rtol=0.03)
    theta = (prices(maturity=0.245) - prices(maturity=0.255)) / 0.01
    np.testing.assert_allclose(priced["theta"], theta, rtol=0.01)
    if model != "SKINN+Latest":  # whose delta is the hedge at a fixed volatility
        np.testing.assert_allclose(priced["delta"], (up - down) / 2, atol=0.003)


def test_impossible_prices_and_deltas_are_flagged(study):
    wide = pd.DataFrame({"strike": np.arange(5, 400, 5), "side": "put"})
    wide = wide.assign(maturity=0.1, spot=100, rate=0, dividend_yield=0)
    priced = price_contracts(study, "SKINN+BSM", 1, wide)
    least = (wide["strike"] - 100).clip(0)
    bad_price = ~priced["price"].between(least - 1e-4, wide["strike"] + 1e-4)
    bad_delta = ~priced["delta"].between(-1.0001, 0.0001)
    assert bad_price.any()
    assert priced["impossible_in"].str.contains("price").equals(bad_price)
    assert priced["impossible_in"].str.contains("delta").equals(bad_delta)
    assert priced["impossible"].equals(bad_price | bad_delta)
    assert not price_contracts(study, "HSV", 1, wide)["impossible"].any()


def test_dates_inside_the_training_months_are_noted(study):
    dated = book(date=["2012-03-30"] * 2 + ["2012-04-02"] * 4)
    assert (
        "2 of 6 contracts are dated inside the fit's training months, 2012-01-03 to 2012-03-30, "
        "so they are in sample."
    ) in price_contracts(study, "BSM", 1, dated).attrs["notes"]


def pricer(study, model):
    stored = stored_fit(study, model, 1)
    return partial(price_table, stored.spec.model(), stored.fit, stored.spec.context())


def test_only_a_model_that_follows_the_market_needs_the_panel(study):
    alone, with_panel = pricer(study, "HSV")(book()), price_contracts(study, "HSV", 1, book())
    flags = ["out_of_range", "outside"]  # only the panel knows the underlying's own level
    assert alone.drop(columns=flags).equals(with_panel.drop(columns=flags))
    with pytest.raises(UserError, match="needs its study's panel"):
        pricer(study, "PriorSurface")(book(date="2012-04-10"))


@pytest.mark.parametrize("model", ["PriorSurface", "SKINN+Hedge"])
def test_the_day_after_the_data_ends_is_priced_as_it_would_have_been(study, tmp_path, model):
    """The data is cut at the Friday before Memorial Day."""
    panel = shutil.copytree(study / "panel", tmp_path / "panel")
    may = pd.read_parquet(panel / "2012-05.parquet")
    may[may["date"].astype(str) <= "2012-05-25"].to_parquet(panel / "2012-05.parquet", index=False)
    summary = json.loads((panel / "_summary.json").read_text()) | {"last_date": "2012-05-25"}
    summary["month_quotes"]["2012-05"] = len(pd.read_parquet(panel / "2012-05.parquet"))
    (panel / "_summary.json").write_text(json.dumps(summary))
    day = may[may["date"].astype(str) == "2012-05-29"]
    found = pricer(study, model)(day, panel=Panel(panel))
    assert_same(found, price_contracts(study, model, 1, day))
    assert found[["price", "delta"]].notna().any(axis=1).all()
    with pytest.raises(UserError, match="or the trading day after 2012-05-25"):
        pricer(study, model)(day.assign(date="2012-05-30"), panel=Panel(panel))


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
    exact = price_contracts(study, "SKINN+BSM", 1, file)
    assert list(priced) == list(exact)
    np.testing.assert_allclose(priced[["price", "theta"]], exact[["price", "theta"]], rtol=1e-12)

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
        ("PriorSurface", "maturity,strike,spot,r,q|1,1500,1500,0,0", "date is missing"),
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
    with pytest.raises(UserError, match="BSM on window 2; it has 1"):
        price_contracts(study, "BSM", 2, file)


def test_a_stored_fit_can_be_tested(study):
    table = pd.read_csv(study / "results" / "parameters.csv").set_index(["model", "parameter"])
    end = table.loc[("HSV", "rho"), "interval_upper"]
    assert stored_inference(study, "HSV", 1).wald({"rho": end}).p_value == pytest.approx(0.05)
    assert set(table.loc["SKINN+Hedge", "inference"]) == {"unavailable"}
    with pytest.raises(UserError, match="no structural parameters"):
        stored_inference(study, "NN+Shape", 1)
