from dataclasses import replace

import numpy as np
import pytest

from skinns_cli.market.quotes import Quotes
from skinns_cli.market.thinning import QUOTES_A_DAY, day_rows, thinned
from skinns_cli.models.base import DailySeries, History
from skinns_cli.models.frontier.filter.cache import SurfaceFilter
from skinns_cli.models.frontier.filter.chain import variance_years
from tests.models.frontier.markets import NO_VIX, day, responsive_market

DATES = np.busday_offset("2005-01-03", np.arange(20))
CALM = [day(date, 1000, 0.2) for date in DATES[:-1]]


def last_surface(days, vix=NO_VIX, side="call"):
    return SurfaceFilter(side).closes(History(1, Quotes.join(days), {"vix": vix}))[-1][1]


@pytest.mark.parametrize("side", ["call", "put"])
@pytest.mark.parametrize(("volatility", "gap"), [(0.2, 0.002), (0.24, 0.0), (0.17, -0.003)])
def test_a_move_in_the_forward_is_told_from_one_in_volatility(side, volatility, gap):
    days = [day(date, 1000, 0.2, side=side) for date in DATES[:-1]]
    surface = last_surface([*days, day(DATES[-1], 1000, volatility, gap=gap, side=side)], side=side)
    assert np.exp(surface.level) == pytest.approx(volatility, abs=0.004)
    assert surface.day_gap == pytest.approx(gap, abs=5e-4)


def test_a_wild_quote_hardly_moves_the_surface():
    today = day(DATES[-1], 1000, 0.2)
    today.mid[5] *= 3
    assert np.exp(last_surface([*CALM, today]).level) == pytest.approx(0.2, abs=0.002)


def test_a_day_without_time_value_leaves_the_surface_as_it_was():
    today = day(DATES[-1], 1100, 0.2)
    surface = last_surface([*CALM, replace(today, mid=0 * today.mid)])
    np.testing.assert_array_equal(surface.state, last_surface(CALM).state)
    assert surface.day.spot == 1000


def test_vix_shows_the_level_on_a_thin_day():
    days = [*CALM, day(DATES[-1], 1000, 0.23)[-1:]]
    vix = DailySeries(DATES, np.append(np.full(len(CALM), 21.0), 21 * 1.15))
    told, untold = (np.exp(last_surface(days, v).level) for v in (vix, NO_VIX))
    assert abs(told - 0.23) < abs(untold - 0.23)


def test_another_markets_vix_is_ignored():
    vix = DailySeries(
        DATES, 20 * np.exp(0.2 * np.random.default_rng(0).standard_normal(len(DATES)))
    )
    assert np.exp(last_surface(CALM, vix).level) == pytest.approx(0.2, abs=0.002)


def test_twenty_days_move_the_response_about_half_way_from_the_usual():
    usual, steeper = (last_surface(responsive_market(20, r)) for r in (-0.015, -0.065))
    assert usual.strike_response == pytest.approx(0, abs=0.002)
    assert steeper.strike_response == pytest.approx(-0.05 / 2, abs=0.005)


def test_sliding_along_the_smile_moves_the_level_but_no_strike():
    def responses(skew):
        spots, days = 1000 * np.exp(0.0125 * (np.arange(20) % 2)), []
        for date, spot in zip(DATES, spots, strict=True):
            strikes = day(date, spot, 0.2).strike
            days.append(day(date, spot, 0.2 * (strikes / 1000) ** skew))
        surface = last_surface(days)
        return np.array([surface.response, surface.strike_response])

    level, strike = responses(-3) - responses(0)
    assert level < -0.015 and strike == pytest.approx(0, abs=0.003)


def test_whole_weeks_keep_their_length_and_weekends_count_less():
    friday = np.datetime64("2005-01-07")
    assert variance_years(friday, friday + 14) == pytest.approx(14 / 365)
    assert variance_years(friday, friday + 3) < variance_years(friday + 3, friday + 6)


def test_thinning_caps_large_days_and_keeps_their_range():
    large = day(DATES[1], 1000, 0.2, moneyness=np.linspace(0.03, 3, 1000))
    kept = thinned(Quotes.join([CALM[0], large]))
    small, capped = (kept[rows] for rows in day_rows(kept))
    np.testing.assert_array_equal(small.mid, CALM[0].mid)
    assert len(capped) == QUOTES_A_DAY and len(thinned(kept)) == len(kept)
    assert set(capped.expiry) == set(large.expiry) and np.ptp(capped.strike) > 2900
