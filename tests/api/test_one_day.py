"""A raw chain in, and a fit that is complete in itself and says when it is bad."""

import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from skinns_cli.api import fit_options, load_fit
from tests.api.quotes import DATE, RATE, SPOT, VOLATILITY, YIELD, black_scholes, raw_chain, skew
from tests.command import skinns

BOOK = pd.DataFrame({"strike": [91.0, 100, 107], "side": ["put", "call", "call"], "maturity": 0.4})
RIVAL = """
class Mean:
    name = "Mean"

    def fit(self, quotes):
        self.price = quotes["price"].mean()

    def predict(self, contracts):
        return self.price / contracts["moneyness"]
"""


@pytest.fixture(scope="module")
def surface():
    return fit_options(raw_chain())


def test_a_raw_chain_gives_its_forwards_and_prices_a_book_that_has_none(surface):
    forwards = surface.forwards
    assert surface.name == "Surface" and list(forwards) == ["expiry", "maturity", "forward", "rate"]
    exact = SPOT * np.exp((RATE - YIELD) * forwards["maturity"])
    np.testing.assert_allclose(forwards["forward"], exact, rtol=1e-5)
    np.testing.assert_allclose(forwards["rate"], RATE, atol=2e-3)
    priced = surface.price(BOOK)
    assert (priced["date"] == DATE).all() and not priced["out_of_range"].any()
    np.testing.assert_allclose(priced["price"], black_scholes(BOOK, skew(BOOK)), atol=0.03)
    assert surface.warnings == priced.attrs["warnings"] == []


def test_the_chain_that_was_fitted_can_be_priced_with_its_expiring_options(surface):
    chain = pd.concat([raw_chain().head(2).assign(expiry=DATE), raw_chain()], ignore_index=True)
    priced = surface.price(chain)
    assert priced["price"].isna().tolist() == [True] * 2 + [False] * 310
    assert priced["price"][2:].between(chain["bid"][2:], chain["ask"][2:]).all()
    assert "2 of 312 contracts have no time left, and so no price." in priced.attrs["notes"]


def test_a_books_own_rate_leaves_the_forward_alone(surface):
    own, fitted = (surface.price(book) for book in (BOOK.assign(rate=0.05), BOOK))
    np.testing.assert_allclose(*(t["rate"] - t["dividend_yield"] for t in (own, fitted)))


def test_implied_delta_is_black_scholes_at_the_fitted_volatility_inside_its_band(surface):
    priced = surface.price(BOOK)
    volatility, deviation = priced["implied_volatility"], priced["implied_volatility"] * 0.4**0.5
    d1 = (np.log(SPOT / BOOK.strike) + (RATE - YIELD) * 0.4) / deviation + deviation / 2
    exact = np.exp(-YIELD * 0.4) * (norm.cdf(d1) - (BOOK.side == "put"))
    np.testing.assert_allclose(priced["implied_delta"], exact, atol=1e-4)
    assert (priced["delta"] > priced["implied_delta"] + 0.01).all()  # as the smile slopes down
    assert volatility.between(priced["volatility_low"], priced["volatility_high"], "neither").all()


def test_the_print_gives_the_share_inside_the_spread_by_tenor(surface):
    lines = [line.split() for line in repr(surface).splitlines()]
    assert "Inside the spread: 100.0%" in repr(surface)
    assert [line[-2] for line in lines if line[:1] in (["to"], ["beyond"])] == ["100.0%"] * 4


def test_the_grid_and_the_moments_of_a_flat_surface():
    fit = fit_options(raw_chain(lambda _: VOLATILITY), "BSM")
    grid, moments = fit.grid(), fit.moments()
    assert list(grid)[:3] == list(moments)[:3] == ["underlying", "date", "days"]
    np.testing.assert_allclose(grid["impl_volatility"], VOLATILITY, atol=1e-4)
    np.testing.assert_allclose(moments["vix"], 100 * VOLATILITY, atol=0.02)


def test_a_surface_takes_the_last_of_several_days_and_says_so(surface):
    earlier = raw_chain(lambda _: 0.4, DATE - pd.Timedelta(days=7))
    with pytest.warns(UserWarning, match="took the last of 2, 2021-03-01"):
        fit = fit_options(pd.concat([earlier, raw_chain()]))
    np.testing.assert_allclose(fit.price(BOOK)["price"], surface.price(BOOK)["price"], atol=1e-9)


@pytest.mark.parametrize("model", ["Surface", "SKINN+BSM", "Mean"])
def test_a_fit_needs_no_folder_and_survives_a_pickle(model, tmp_path, monkeypatch):
    (tmp_path / "mean.py").write_text(RIVAL)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    fit = fit_options(raw_chain(), model, settings={"knowledge": [str(tmp_path / "mean.py")]})
    again = pickle.loads(pickle.dumps(fit))
    assert again.price(BOOK).equals(fit.price(BOOK)) and repr(again) == repr(fit)


@pytest.mark.slow
def test_fits_come_back_whole_from_a_process_pool(surface):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        (fit,) = pool.map(fit_options, [raw_chain()])
    pd.testing.assert_frame_equal(fit.price(BOOK), surface.price(BOOK))


def test_a_saved_surface_is_the_same_fit(surface, tmp_path):
    surface.save(tmp_path / "day.skinn")
    loaded = load_fit(tmp_path / "day.skinn")
    assert loaded.price(BOOK).equals(surface.price(BOOK)) and repr(loaded) == repr(surface)
    assert loaded.forwards.equals(surface.forwards) and loaded.grid().equals(surface.grid())


@pytest.mark.parametrize(("days", "is_stale"), [(1, False), (30, True), (1096, True), (-400, True)])
def test_a_saved_fit_says_how_far_out_of_date_it_is(surface, tmp_path, days, is_stale):
    surface.save(tmp_path / "day.skinn")
    book = BOOK.assign(date=DATE + pd.Timedelta(days=days), spot=101)
    priced = load_fit(tmp_path / "day.skinn").price(book)
    assert (priced["out_of_range"] == is_stale).all()
    assert set(priced["outside"]) == {"date" * is_stale}
    assert any(f"{abs(days):,} days" in note for note in priced.attrs["notes"]) == is_stale


@pytest.mark.parametrize("model", ["BSM", "HSV", "Surface"])
def test_the_density_at_a_volatility_of_150_percent_has_the_forward_as_its_mean(model):
    fit = fit_options(raw_chain(lambda _: 1.5, strikes=range(20, 400, 15)), model)
    density = fit.density(1)
    level = density.index.to_numpy()
    assert np.trapezoid(density, level) == pytest.approx(1, abs=1e-3)
    assert np.trapezoid(density * level, level) == pytest.approx(SPOT * np.exp(RATE - YIELD), 1e-3)


def test_the_command_the_print_and_the_prices_give_one_judgement(tmp_path, without_workers):
    """The theory allows no volatility as high as the quotes have."""
    (tmp_path / "capped.py").write_text(
        "from skinns_cli.api import Knowledge, Parameter, black_scholes_call\n"
        "class Capped(Knowledge):\n"
        "    name, parameters = 'Capped', (Parameter('sigma', 0.1, 0.05, 0.15),)\n"
        "    def price(self, contracts, phi): return black_scholes_call(contracts, phi['sigma'])\n"
    )
    raw_chain().to_csv(tmp_path / "chain.csv", index=False)
    BOOK.to_csv(tmp_path / "book.csv", index=False)
    fit = fit_options(raw_chain(), "Capped", settings={"knowledge": [str(tmp_path / "capped.py")]})
    bound, error = fit.warnings
    assert "On a bound: sigma = 0.15." in bound and "misses the quotes of 2021-03-01" in error
    output, own = ("--output", tmp_path / "out"), f"knowledge=[{tmp_path / 'capped.py'}]"
    texts = [
        repr(fit),
        repr(fit.summary()),
        " ".join(fit.price(BOOK).attrs["notes"]),
        skinns(
            "fit", "--data", tmp_path / "chain.csv", *output, "--set", own, "--models", "Capped"
        ),
        skinns("price", *output, "--model", "Capped", tmp_path / "book.csv"),
    ]
    assert all(warning in " ".join(text.split()) for text in texts for warning in fit.warnings)


def test_noisy_quotes_are_no_fault_of_the_fit():
    noise = np.random.default_rng(0).normal(0, 0.015, 310)
    calls = raw_chain(lambda _: VOLATILITY + noise).query("side == 'call' and bid > 0")
    table = calls.assign(mid=calls.bid + 0.01, rate=RATE, dividend_yield=YIELD)
    settings = {"data.keep_outliers": True}
    assert not fit_options(table.drop(columns=["bid", "ask"]), "BSM", settings=settings).warnings


def test_many_lost_quotes_are_a_fault_even_after_saving(tmp_path):
    chain = raw_chain()
    chain.loc[::3, "bid"] = chain["ask"] + 0.5
    with pytest.warns(UserWarning, match="a bid above the ask"):
        fit = fit_options(chain)
    assert "of 310 quotes were left out" in fit.warnings[0]
    fit.save(tmp_path / "day.skinn")
    assert load_fit(tmp_path / "day.skinn").warnings == fit.warnings


def test_a_span_states_the_error_of_its_last_day():
    dates = pd.bdate_range(end=DATE, periods=5)
    days = [raw_chain(lambda _, d=d: 0.4 if d == DATE else 0.2, d) for d in dates]
    fit = fit_options(pd.concat(days), "BSM")
    miss = f"{100 * (0.4 - fit.params['sigma']):.2f}"
    assert f"{miss} points" in repr(fit) and "For that day, fit it alone" in fit.warnings[0]
    notes = " ".join(fit.price(BOOK).attrs["notes"])
    assert f"On the last day it errs by {miss} volatility points" in notes


def test_puts_alone_say_when_their_spot_or_rate_is_likely_wrong():
    puts = raw_chain(strikes=range(90, 111)).query("side == 'put'")
    puts = puts.assign(rate=RATE, dividend_yield=YIELD)
    assert not fit_options(puts).warnings
    assert "lower bound" in " ".join(fit_options(puts.assign(spot=0.97 * SPOT)).warnings)
    assert "is 20.0% a year" in " ".join(fit_options(puts.assign(rate=0.2)).warnings)


def test_a_nameless_contract_at_another_underlyings_level_is_flagged(surface):
    spot = SPOT * np.array([0.8, 1.2, 0.1, 3])
    priced = surface.price({"spot": spot, "strike": spot, "maturity": 0.4, "side": "call"})
    assert priced["outside"].tolist() == ["", "", "spot", "spot"]


def test_the_density_of_an_upward_skew_has_the_forward_as_its_mean():
    def upward(table):
        return 0.9 + 0.5 * np.tanh(np.log(table.strike / SPOT) / table.maturity**0.5)

    density = fit_options(raw_chain(upward, strikes=range(60, 250, 10))).density(0.5)
    mean = np.trapezoid(density * density.index, density.index)
    assert mean == pytest.approx(density.attrs["forward"], 2e-3)
