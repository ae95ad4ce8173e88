"""`skinns fit` means today: the last day alone, with settings that suit it."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from skinns_cli.api import load_study, price_contracts
from skinns_cli.study.folder import StudyFolder
from skinns_cli.study.stored import stored_fit
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")

DAYS = pd.bdate_range("2008-10-01", "2008-10-10")
SPOT, RATE = 900.0, 0.02
CARRY = (f"--set=data.rates={RATE}", "--set=data.dividends=0")


def black_scholes(strike, maturity, volatility):
    deviation, cash = volatility * np.sqrt(maturity), strike * np.exp(-RATE * maturity)
    d1 = np.log(SPOT / cash) / deviation + deviation / 2
    call = SPOT * norm.cdf(d1) - cash * norm.cdf(d1 - deviation)
    return call, call - SPOT + cash


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    """A vendor's file with no rates. Volatility is 25% until the last day, when it is 60%."""
    expiries = pd.to_datetime(["2008-11-14", "2008-12-12", "2009-03-13", "2009-06-12"])
    grid = pd.MultiIndex.from_product([DAYS, expiries, np.arange(750.0, 1075, 25)])
    chain = grid.to_frame(index=False, name=["date", "expiry", "strike"])
    maturity = (chain["expiry"] - chain["date"]).dt.days / 365
    prices = black_scholes(chain["strike"], maturity, np.where(chain["date"] < DAYS[-1], 0.25, 0.6))
    sides = [
        chain.assign(side=side, bid=0.99 * price, ask=1.01 * price, spot=SPOT)
        for side, price in zip(("call", "put"), prices, strict=True)
    ]
    pd.concat(sides).to_csv(path := tmp_path_factory.mktemp("crash") / "chain.csv", index=False)
    return path


def miss(output, model):
    """The relative error on the last day's call at the money."""
    book = pd.DataFrame({"date": DAYS[-1:], "expiry": "2008-12-12", "strike": SPOT, "side": "call"})
    price = price_contracts(output, model, "latest", book)["price"].item()
    return abs(price / black_scholes(SPOT, 63 / 365, 0.6)[0] - 1)


def test_with_no_settings_and_no_rates_it_fits_a_surface_to_the_last_day(crash, tmp_path):
    said = skinns("fit", "--data", crash, "--output", tmp_path)
    assert "--model Surface FILE" in said
    assert miss(tmp_path, "Surface") < 0.005
    assert set(load_study(tmp_path).panel["side"]) == {"call", "put"}


def test_a_network_prices_the_day_of_a_crash_and_a_span_says_that_it_does_not(crash, tmp_path):
    fit = ("fit", "--data", crash, "--output", tmp_path, *CARRY, "--through", "2008-10-10")
    skinns(*fit, "--models", "SKINN+HSV")
    assert miss(tmp_path, "SKINN+HSV") < 0.03
    said = skinns(*fit, "--models", "BSM", "--from", "2008-10-01")
    assert miss(tmp_path, "BSM") > 0.4
    assert "last day" in said.lower()


def test_what_suits_one_day_yields_only_to_what_the_user_chose(crash, tmp_path):
    def loss(*options):
        skinns("fit", "--output", tmp_path, "--models", "BSM", *options)
        return StudyFolder.open(tmp_path).listed[-1].settings["training"]["loss"]

    assert loss("--data", crash, *CARRY) == loss() == "vega"
    assert loss("--from", "2008-10-09", "--through", "2008-10-09") == "vega"
    assert loss("--from", "2008-10-09") == "price"
    assert loss("--set", "training.loss=price") == loss() == "price"


def test_each_model_gets_the_days_that_it_needs(crash, tmp_path):
    fit = ("fit", "--data", crash, "--output", tmp_path, *CARRY)
    skinns(*fit, "--models", "BSM,BS-Implied", "--through", "2008-10-05")
    skinns(*fit, "--models", "SVI", "--from", "2008-10-01")
    assert {model.model: model.span for model in StudyFolder.open(tmp_path).listed} == {
        "BSM": ("2008-10-03", "2008-10-03"),
        "BS-Implied": ("2008-10-01", "2008-10-05"),
        "SVI": ("2008-10-10", "2008-10-10"),
    }


def test_a_folder_keeps_the_same_day_of_two_underlyings(crash, tmp_path):
    day = pd.read_csv(crash).query("date == '2008-10-10'")
    for ticker in ("SPX", "NDX"):
        day.assign(ticker=ticker).to_csv(file := tmp_path / f"{ticker}.csv", index=False)
        skinns("fit", "--data", file, "--output", tmp_path / "output", "--models", "BSM")
    assert "2 done, 0 missing" in skinns("status", "--output", tmp_path / "output")
    assert stored_fit(tmp_path / "output", "BSM", underlying="SPX").listing.is_of("SPX")


@pytest.mark.slow
def test_the_call_at_the_money_on_the_real_day_of_the_crash(real_data, tmp_path):
    data = ("--data", real_data / "spx-2003-2010", "--output", tmp_path)
    skinns("fit", *data, "--models", "SKINN+HSV", "--through", "2008-10-10")
    calls = load_study(tmp_path).panel.set_index("date").loc["2008-10-10"].reset_index()
    near = calls[(calls["strike"] / calls["spot"] - 1).abs() < 0.03]
    prices = price_contracts(
        tmp_path, "SKINN+HSV", "latest", near[["date", "expiry", "strike", "side"]]
    )
    assert np.median(np.abs(prices["price"] / near["mid"] - 1)) < 0.03
