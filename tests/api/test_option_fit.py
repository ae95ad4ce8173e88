"""Fits as Python objects, on quotes whose model is known."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import lognorm

from skinns_cli.api import UserError, fit_options, load_fit, load_study, run_study
from tests.api.quotes import RATE, SPOT, VOLATILITY, YIELD, black_scholes


@pytest.fixture(scope="module")
def quotes():
    axes = [pd.bdate_range("2020-01-06", periods=30), [0.1, 0.3, 0.8], np.arange(80.0, 121, 2.5)]
    table = pd.MultiIndex.from_product(axes, names=["date", "maturity", "strike"]).to_frame(False)
    table = table.assign(spot=SPOT, rate=RATE, dividend_yield=YIELD)
    table["side"] = np.where(table.strike < SPOT, "put", "call")
    noise = np.random.default_rng(0).normal(0, 0.002, len(table))
    return table.assign(mid=black_scholes(table, VOLATILITY + noise))


@pytest.fixture(scope="module")
def skinn(quotes):
    return fit_options(quotes, "SKINN+BSM")


def test_calls_and_puts_together_recover_their_model(skinn, quotes):
    row = skinn.summary().loc["sigma"]
    assert row["interval_lower"] - 1e-4 < VOLATILITY < row["interval_upper"] + 1e-4
    assert row["interval_upper"] - row["interval_lower"] < 0.002
    priced = skinn.price(quotes.sample(50, random_state=0))
    np.testing.assert_allclose(priced["price"], black_scholes(priced, VOLATILITY), atol=0.02)
    assert "sigma" in repr(skinn) and "<table" in skinn._repr_html_()


@pytest.mark.parametrize("maturity", [0.1, 0.25, 0.8])
def test_the_density_is_the_lognormal_with_the_forward_as_its_mean(skinn, maturity):
    density = skinn.density(maturity)
    level, forward = density.index.to_numpy(), SPOT * np.exp((RATE - YIELD) * maturity)
    deviation = VOLATILITY * maturity**0.5
    exact = lognorm.pdf(level, deviation, scale=forward * np.exp(-(deviation**2) / 2))
    assert density.min() >= 0
    assert np.trapezoid(density, level) == pytest.approx(1, abs=1e-3)
    assert np.trapezoid(density * level, level) == pytest.approx(forward, rel=1e-3)
    assert np.trapezoid(abs(density - exact), level) < 0.03


def test_a_mistyped_quote_is_left_out_and_named(quotes):
    calls = quotes.assign(side="call").assign(mid=lambda table: black_scholes(table, VOLATILITY))
    calls.loc[25, "mid"] *= 10
    with pytest.warns(UserWarning, match="Left out 1 with a price .*quote 26"):
        assert fit_options(calls, "BSM").params["sigma"] == pytest.approx(VOLATILITY, rel=1e-5)


@pytest.mark.parametrize(
    ("dropped", "model", "settings", "message"),
    [
        (["mid"], "BSM", {}, "has no bid column"),
        (["date"], "BSM", {}, "has no date column"),
        (["rate"], "BSM", {}, "add a column 'rate'"),
        ([], "bsm", {}, "Did you mean 'BSM'"),
        ([], "BSM", {"training.lamda": 1}, "training.lambda"),
        ([], "BSM", {"windows": "3"}, "would ignore the setting 'windows'"),
    ],
)
def test_a_mistake_is_named(quotes, dropped, model, settings, message):
    with pytest.raises(UserError, match=message):
        fit_options(quotes.drop(columns=dropped), model, settings=settings)


def test_the_plot_shows_the_last_days_quotes(skinn):
    smiles = skinn.plot().axes[:-1:3]
    fitted, quoted = (np.concatenate([a.lines[i].get_ydata() for a in smiles]) for i in (0, 1))
    np.testing.assert_allclose(fitted, 100 * VOLATILITY, atol=0.5)
    assert len(quoted) > 30 and 0.1 < quoted.std() < 0.4


def test_a_fit_saved_in_format_1_prices_as_it_did():
    folder = Path(__file__).parent
    fit, expected = load_fit(folder / "format-1.skinn"), pd.read_csv(folder / "format-1.csv")
    found = fit.price(expected[["date", "strike", "maturity", "side"]])
    np.testing.assert_allclose(found[["price", "delta"]], expected[["price", "delta"]], rtol=1e-7)
    assert fit.summary()["std_error"].notna().any()


@pytest.mark.parametrize("name", ["solved-day", "SKINN+Path", "SKINN+Daily"])
def test_solved_and_frontier_fits_of_format_1_open_whole(name, tmp_path):
    folder, greeks = Path(__file__).parent / "released", ["price", "delta", "gamma", "theta"]
    expected = pd.read_csv(folder / "prices.csv").query("fit == @name")
    load_fit(folder / f"{name}.skinn").save(tmp_path / "again.skinn")
    for fit in map(load_fit, (folder / f"{name}.skinn", tmp_path / "again.skinn")):
        found = fit.price(expected[["date", "strike", "maturity", "side"]])
        np.testing.assert_allclose(found[greeks[:2]], expected[greeks[:2]], atol=1e-5)
        np.testing.assert_allclose(found[greeks[2:]], expected[greeks[2:]], rtol=0.01, atol=1e-4)
        assert "Quotes" in repr(fit) and len(fit.params) and fit.density(0.25).max() > 0


@pytest.mark.slow
def test_a_studys_fits_outlive_its_data_and_folder(short_market, tmp_path, without_workers):
    data, output = shutil.copytree(short_market, tmp_path / "data"), tmp_path / "output"
    models = ["HSV", "SKINN+BSM", "PriorSurface", "HullWhite"]
    study = run_study(data=data, output=output, models=models, windows=[3])
    assert study.losses.equals(load_study(output).losses)
    assert set(study.comparisons["row"]) >= {"HSV", "SKINN+BSM"}
    book = (
        study.panel.set_index("date").loc["2005-07-12", ["expiry", "strike", "mid"]].reset_index()
    )
    book.to_parquet(tmp_path / "book.parquet")
    for model in models:
        fit = study.model(model, window=3)
        fit.price(book).to_parquet(tmp_path / f"{model}.parquet")
        fit.save(tmp_path / f"{model}.skinn")
    errors = study.model("HSV").summary()
    for folder in (data, output):
        shutil.rmtree(folder)
    code = (
        "import pandas as pd; from skinns_cli.api import load_fit\n"
        f"for model in {models}:\n"
        "    priced = load_fit(f'{model}.skinn').price(pd.read_parquet('book.parquet'))\n"
        "    priced.to_parquet('again.parquet')\n"
        "    assert pd.read_parquet('again.parquet').equals(pd.read_parquet(f'{model}.parquet'))\n"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert repr(load_fit(tmp_path / "HSV.skinn").summary()) == repr(errors)
    assert str(tmp_path).encode() not in (tmp_path / "HSV.skinn").read_bytes()


@pytest.mark.parametrize("name", ["SKINN+Path", "Path", "GARCH"])
def test_a_book_of_many_days_and_spots_is_priced_as_each_contract_alone(quotes, name):
    fit, greeks = fit_options(quotes, name), ["price", "delta", "gamma", "theta"]
    book = quotes.tail(200).sample(12, random_state=0).assign(spot=SPOT + np.arange(12) % 3)
    book.loc[book.index[:2], "date"] = pd.Timestamp("2020-02-18")  # after the last close
    alone = pd.concat(fit.price(book.loc[[row]])[greeks] for row in book.index)
    np.testing.assert_allclose(fit.price(book)[greeks], alone, rtol=1e-5, atol=1e-7)
