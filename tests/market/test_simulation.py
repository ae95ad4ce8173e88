import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from scipy.integrate import quad, solve_ivp

from skinns_cli.common.errors import UserError
from skinns_cli.market.calendar import trading_days
from skinns_cli.market.simulation import MARKER, cached_market, simulate, surface
from skinns_cli.market.simulation.tables import Market

HESTON = {"v0": 0.05, "theta": 0.03, "kappa": 2.0, "sigma": 0.6, "rho": -0.7}
STATES = np.array([[0.001, 0.002, 0.7], [0.02, 0.02, 1.0], [0.5, 0.1, 2.0]])
MONTH = {"first": "2008-03-03", "last": "2008-03-31"}


def read(folder, stem):
    files = sorted(folder.glob(f"{stem}*.parquet"))
    frame = pd.concat([pd.read_parquet(file) for file in files], ignore_index=True)
    return frame.astype(dict.fromkeys({"date", "exdate"} & set(frame), "M8[s]"))


def with_terms(folder):
    """The quotes with their spot, rate, yield and maturity, worked out from the files alone."""
    quotes = read(folder, "opprcd").merge(read(folder, "secprd")).merge(read(folder, "idxdvd"))
    sessions = trading_days("1996-01-01", "2024-12-31")
    settles = sessions[np.searchsorted(sessions, quotes.exdate.to_numpy("M8[D]"), "right") - 1]
    days = (settles - quotes.date.to_numpy("M8[D]")).astype(int) - quotes.am_settlement
    quotes = quotes.assign(days=days, strike=quotes.strike_price / 1000, q=quotes.rate / 100, r=0.0)
    curves = dict(list(read(folder, "zerocd").groupby("date")))
    for date, rows in quotes.groupby("date").groups.items():
        quotes.loc[rows, "r"] = np.interp(days[rows], curves[date].days, curves[date].rate) / 100
    return quotes


@pytest.fixture(scope="module")
def small():
    folder = cached_market()
    return {stem: read(folder, stem) for stem in ("opprcd", "secprd", "vix", "zerocd", "idxdvd")}


def test_the_calendar_knows_holidays_and_closures():
    assert trading_days("2008-03-20", "2008-03-24").astype(str).tolist() == [
        "2008-03-20",
        "2008-03-24",
    ]
    assert len(trading_days("2001-09-11", "2001-09-16")) == 0
    assert len(trading_days("1996-01-01", "1996-12-31")) == 254


def test_the_closed_form_solves_the_riccati_equation():
    u, source, (kappa, theta, sigma, rho) = 9 - 0.5j, -50 + 3j, (6.0, 0.014, 1.2, -0.8)

    def slope(_, y):
        pull = kappa - 1j * rho * sigma * u
        return [kappa * theta * y[1], source - pull * y[1] + sigma**2 * y[1] ** 2 / 2]

    solved = solve_ivp(slope, (0, 0.8), [0j, 0j], rtol=1e-10, atol=1e-12).y[:, -1]
    closed = surface._square_root(u, 0.8, source, kappa, theta, sigma, rho)
    np.testing.assert_allclose(closed, solved, rtol=1e-7)


@pytest.mark.parametrize("days", [8, 90, 540])
@pytest.mark.parametrize("state", STATES)
def test_the_fft_matches_quadrature(state, days):
    log_strikes = np.log([0.05, 0.7, 0.99, 1.03, 1.9])

    def integrand(u, log_strike):
        exponent = np.r_[1, state] @ surface.exponents(np.array(u - 0.5j), np.array(days / 365))
        return np.exp(exponent - 1j * u * log_strike).real / (u * u + 0.25)

    slow = [
        1 - np.exp(k / 2) / np.pi * quad(integrand, 0, 900, (k,), limit=900, epsabs=1e-7)[0]
        for k in log_strikes[1:4]
    ]
    fast = surface.JumpDiffusionSurface().calls(
        state[None], np.array([days]), np.zeros(5, int), log_strikes
    )
    np.testing.assert_allclose(fast[1:4], slow, atol=3e-6)
    assert fast[0] == pytest.approx(0.95, abs=1e-4)
    assert 0 <= fast[4] <= fast[3] + 1e-7


@pytest.mark.parametrize("state", STATES)
def test_the_vix_is_what_a_strip_of_options_replicates(state):
    market, strikes = surface.JumpDiffusionSurface(), np.arange(0.1, 2.5, 0.001)
    calls = market.calls(state[None], np.array([30]), np.zeros(len(strikes), int), np.log(strikes))
    out_of_the_money = calls - np.maximum(1 - strikes, 0)
    strip = 2 * 365 / 30 * (out_of_the_money / strikes**2).sum() * 0.001
    assert market.vix(state[None])[0] == pytest.approx(100 * strip**0.5, rel=2e-3)


@pytest.mark.parametrize("truth", [{"sigma": 0.2}, HESTON])
def test_a_known_market_has_quantlibs_prices(tmp_path, truth):
    simulate(tmp_path, truth=truth, noise=False, **MONTH)
    quotes = with_terms(tmp_path)
    assert (quotes.best_bid == quotes.best_offer).all()
    today = ql.Settings.instance().evaluationDate
    for quote in quotes.sample(40, random_state=0).itertuples():
        r, q = (
            ql.YieldTermStructureHandle(ql.FlatForward(today, rate, ql.Actual365Fixed()))
            for rate in (quote.r, quote.q)
        )
        spot = ql.QuoteHandle(ql.SimpleQuote(quote.close))
        if "v0" in truth:
            parameters = (truth[name] for name in ("v0", "kappa", "theta", "sigma", "rho"))
            model = ql.HestonModel(ql.HestonProcess(r, q, spot, *parameters))
            engine = ql.AnalyticHestonEngine(model, 1e-9, 200_000)
        else:
            flat = ql.BlackConstantVol(today, ql.NullCalendar(), 0.2, ql.Actual365Fixed())
            volatility = ql.BlackVolTermStructureHandle(flat)
            engine = ql.AnalyticEuropeanEngine(ql.BlackScholesMertonProcess(spot, q, r, volatility))
        side = ql.Option.Call if quote.cp_flag == "C" else ql.Option.Put
        option = ql.VanillaOption(
            ql.PlainVanillaPayoff(side, quote.strike), ql.EuropeanExercise(today + quote.days)
        )
        option.setPricingEngine(engine)
        assert quote.best_bid == pytest.approx(option.NPV(), abs=2e-6 * quote.close)


def test_fair_prices_are_free_of_arbitrage_across_strikes(tmp_path):
    simulate(tmp_path, "full", first="2020-03-12", last="2020-03-17", noise=False)
    calls = with_terms(tmp_path).query("cp_flag == 'C' and days > 7")
    assert calls.query("days < 365").groupby("date").size().between(4000, 9000).all()
    assert (calls.strike / calls.close).min() < 0.1
    for _, chain in calls.groupby(["date", "exdate", "am_settlement"]):
        slopes = np.diff(chain.best_bid) / np.diff(chain.strike)
        assert slopes.min() > -1.001 and slopes.max() < 1e-3
        assert np.diff(slopes).min() > -1e-3


def test_the_index_and_the_vix_move_like_the_real_ones(small):
    vix = small["vix"].set_index("date").vix
    returns = np.log(small["secprd"].set_index("date").close).diff()
    assert len(vix) == len(trading_days("1996-01-04", "2022-12-30"))
    assert 17 < vix.mean() < 23
    assert 0.15 < returns.std() * 252**0.5 < vix.mean() / 100
    assert returns.kurt() > 4
    assert -0.85 < returns.corr(vix.diff()) < -0.65
    assert 0.055 < np.log(vix).diff().std() < 0.085
    assert vix["2008-10"].max() > 55 and vix["2020-03"].max() > 55 and vix["2005"].mean() < 16
    rate = small["zerocd"].query("days == 91").set_index("date").rate
    assert rate["2013"].max() < 1 < 4 < rate["2000"].min()
    assert small["idxdvd"].rate.between(0.7, 4.5).all()


def test_the_chain_has_the_quirks_of_a_vendors_file(small):
    quotes = small["opprcd"]
    saturday = quotes.exdate.dt.day_of_week == 5
    assert (saturday == (quotes.exdate < "2015-02-01")).all()
    assert quotes.duplicated(["date", "exdate", "cp_flag", "strike_price"]).mean() > 0.01
    bid, offer = quotes.best_bid, quotes.best_offer
    assert 0.02 < (bid == 0).mean() < 0.2
    repeated = quotes.duplicated(["date", "optionid"])
    for fault in (bid > offer, offer == 0, offer.isna(), quotes.ss_flag != "0", repeated):
        assert 0 < fault.mean() < 1e-3
    assert np.allclose((bid * 20).round(), bid * 20)
    days = (quotes.exdate - quotes.date).dt.days
    calls = quotes[(quotes.cp_flag == "C") & days.between(10, 365)]
    assert 60 < calls.groupby("date").size().mean() < 80


def test_a_contract_keeps_its_id_and_is_quoted_daily_until_it_expires(small):
    quotes = small["opprcd"].drop_duplicates(["date", "optionid"])
    terms = ["exdate", "cp_flag", "strike_price", "am_settlement"]
    assert len(quotes.drop_duplicates([*terms, "optionid"])) == quotes.optionid.nunique()
    assert len(quotes.drop_duplicates(terms)) == quotes.optionid.nunique()
    day = np.searchsorted(small["secprd"].date, quotes.date)
    life = quotes.assign(day=day).groupby("optionid")
    assert (life.day.max() - life.day.min() + 1 == life.size()).all()
    left = (life.exdate.first() - life.date.max()).dt.days
    assert (left[life.exdate.first() < "2023"] <= 5).all()


def test_every_weekday_has_an_expiry_by_2022():
    market = Market(trading_days("2022-06-01", "2022-06-02"), True, 0, None, True)
    assert {pd.Timestamp(expiry.exdate).day_of_week for expiry in market.expiries} == set(range(5))


def test_the_seed_decides_the_market(tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        simulate(tmp_path / name, seed=seed, **MONTH)
    a, b, c = (read(tmp_path / name, "opprcd") for name in "abc")
    assert a.equals(b) and not a.equals(c)
    assert json.loads((tmp_path / "c" / MARKER).read_text())["seed"] == 2


def test_a_second_market_replaces_the_first_and_spares_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    simulate(tmp_path, **MONTH)
    simulate(tmp_path, first="2010-01-04", last="2010-01-08")
    assert [file.name for file in tmp_path.glob("opprcd*")] == ["opprcd2010.parquet"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["vix.parquet", "OPPRCD_2019.csv", MARKER])
def test_files_that_it_did_not_make_are_left_alone(tmp_path, name):
    simulate(tmp_path, **MONTH)
    pd.DataFrame({"mine": [1]}).to_parquet(tmp_path / name)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(UserError, match=name):
        simulate(tmp_path, seed=1, **MONTH)
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": "ful"}, "Did you mean 'full'"),
        ({"seed": -1}, "seed is -1"),
        ({"first": "3 March"}, "first is '3 March'"),
        ({"first": "2010-01-09", "last": "2010-01-10"}, "trading day"),
        ({"truth": {"sigma": 20}}, "sigma is 20"),
        ({"truth": {"v0": 0.04}}, "all of v0, theta"),
    ],
)
def test_a_bad_request_is_named_and_writes_nothing(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        simulate(tmp_path / "market", **arguments)
    assert not (tmp_path / "market").exists()


def test_the_cached_market_is_reused_and_mended(tmp_path, monkeypatch):
    monkeypatch.setenv("SKINNS_CACHE", str(tmp_path))
    file = cached_market() / "opprcd2008.parquet"
    whole, written = file.read_bytes(), file.stat().st_mtime_ns
    cached_market()
    assert file.stat().st_mtime_ns == written
    file.write_bytes(whole[:1000])
    cached_market()
    assert file.read_bytes() == whole


def test_simulating_needs_no_torch(tmp_path):
    code = (
        "import sys, pathlib; from skinns_cli.market.simulation import simulate; "
        "simulate(pathlib.Path(sys.argv[1]), last='1996-01-05'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path], check=False).returncode == 0
