"""Rates and forwards from calls and puts."""

import numpy as np
import pytest
from scipy.special import ndtr

from skinns_cli.common.errors import UserError
from skinns_cli.market.carry.forwards import implied_forwards
from skinns_cli.market.carry.implied_rates import smooth_rates
from skinns_cli.market.contracts import CHAIN_SHIFT
from skinns_cli.market.curves import Curves
from skinns_cli.market.panel import Panel
from tests.market.vendor_files import DATES, RATE, market, run

DAYS = np.array([0.25, 1.25, 9, 30, 91, 182, 365, 730])


def true_rate(days):
    return 0.05 - 0.03 * np.exp(-days / 365)


def true_forward(days):
    return 100.3 * np.exp((true_rate(days) - 0.015) * days / 365)  # the close is 100


def chain(days=DAYS, strikes=81, spread=0.1, stale=0.0, rate=true_rate):
    random = np.random.default_rng(0)
    expiry = np.repeat(np.arange(len(days)), strikes)
    life = np.asarray(days, float)[expiry]
    deviation, forward = 0.3 * np.sqrt(life / 365), true_forward(life)
    strike = forward * np.exp(deviation * np.tile(np.linspace(-2, 2, strikes), len(days)))
    d1 = np.log(forward / strike) / deviation + deviation / 2
    for sign in (1, -1):
        value = sign * (forward * ndtr(sign * d1) - strike * ndtr(sign * (d1 - deviation)))
        mid = value * np.exp(-rate(life) * life / 365)
        width = spread * np.sqrt(mid)
        mid += np.nan_to_num(width) * random.uniform(-0.1, 0.1, len(mid))
        mid *= np.where(random.random(len(mid)) < stale, 1.3, 1)
        yield {
            "key": expiry << CHAIN_SHIFT | np.arange(len(mid)),
            "date": np.full(len(mid), "2020-01-02", "M8[D]"),
            "spot": np.full(len(mid), 100.0),
            **{"days": life, "strike": strike, "mid": mid},
            **{"bid": mid - width / 2, "ask": mid + width / 2},
        }


@pytest.mark.parametrize(
    "quotes", [{}, {"stale": 0.1}, {"spread": np.nan}, {"spread": np.nan, "stale": 0.1}]
)
def test_a_steep_curve_and_every_forward_are_recovered(quotes):
    found = implied_forwards(*chain(**quotes))
    np.testing.assert_allclose(found.forward, true_forward(DAYS), rtol=6e-4)
    np.testing.assert_allclose(found.rate[4:], true_rate(DAYS[4:]), atol=0.002)
    np.testing.assert_allclose(found.timing(), np.log(1.003), atol=1e-4)


@pytest.mark.parametrize(("days", "strikes"), [([180], 5), ([3], 3), ([30, 60], 2)])
def test_a_thin_chain_gives_a_forward_and_a_sane_rate(days, strikes):
    found = implied_forwards(*chain(days, strikes))
    np.testing.assert_allclose(found.forward, true_forward(np.array(days)), rtol=2e-3)
    assert ((found.rate > 0) & (found.rate < 0.06)).all()


def test_an_expiry_of_stale_quotes_follows_its_neighbours_and_a_firm_one_does_not():
    calls, puts = chain(spread=0.02)
    stale, paying = calls["days"] == 182, puts["days"] == 730
    jitter = np.random.default_rng(1).normal(4, 2, len(stale))
    for name in ("bid", "mid", "ask"):
        calls[name] += stale * jitter
        puts[name] += paying * 5 * np.exp(-2 * true_rate(730))  # a special dividend
    expected = true_forward(DAYS) - 5 * (DAYS == 730)
    np.testing.assert_allclose(implied_forwards(calls, puts).forward, expected, rtol=2e-3)


def test_a_very_high_rate_is_believed():
    found = implied_forwards(*chain(rate=lambda days: 0.42))
    np.testing.assert_allclose(found.rate[3:], 0.42, atol=0.005)


def test_a_yield_between_expiries_does_not_carry_the_timing_of_the_first():
    day = np.array(["2020-01-02"], "M8[D]")
    days = np.array([1.0, 30.0])
    curves = Curves(day.repeat(2), days, 0.003 * 365 / days, 0, accrues=True)
    assert curves.at(day, np.array([10.0])) == pytest.approx(0.003 * 365 / 10)


@pytest.mark.parametrize("dates", [DATES, DATES[:1]])
def test_quotes_need_no_rates_and_no_dividends(tmp_path, dates):
    tables = market(dates)
    _, true = run(tmp_path, tables)
    for stem in ("zerocd", "idxdvd"):
        (tmp_path / "data" / f"{stem}.csv").unlink()
    summary, panel = run(tmp_path, forward="parity")
    np.testing.assert_allclose(panel.forward, true.forward, atol=0.02)
    np.testing.assert_allclose(panel.rate, RATE, atol=1e-3)
    assert "Rates: from put-call parity" in summary.describe()
    found = Panel(tmp_path / "panel").market(panel.date, 365 * panel.maturity)
    np.testing.assert_allclose(found[1:], [panel.rate, panel.dividend_yield])


def test_calls_alone_take_their_forwards_from_a_given_yield_or_ask_for_one(tmp_path):
    tables = market()
    tables["opprcd"] = tables["opprcd"].query("cp_flag == 'C'")
    assert "no call has a put" in run(tmp_path, tables, forward="parity")[0].describe()
    (tmp_path / "data" / "idxdvd.csv").unlink()
    with pytest.raises(UserError, match="add a column 'dividend_yield'"):
        run(tmp_path, forward="parity")


def test_one_day_shows_a_rate_in_the_wrong_unit(tmp_path):
    with pytest.raises(UserError, match=r"parity in the quotes implies 0\.[12]"):
        run(tmp_path, market(DATES[:1], rate=0.002), rates=0.2)


def test_vague_slopes_that_agree_on_a_wild_rate_are_not_believed():
    years = np.array([0.3, 0.5, 0.7, 1.0, 1.5, 1.7])
    dates, rates = np.full(6, "2020-01-02", "M8[D]"), np.full(6, 0.2)
    assert smooth_rates(dates, years, rates, errors=0.04 / years**0.5).max() < 0.06
    assert smooth_rates(dates, years, rates, errors=0.004 / years**0.5).min() > 0.19
