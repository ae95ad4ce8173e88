import numpy as np
import pytest

from skinns_cli.models import index_path
from skinns_cli.models.base import DailySeries
from skinns_cli.models.features import feature_values
from skinns_cli.models.index_path import REALISED, TREND

DATES = np.busday_offset("2001-01-01", np.arange(1500))
RETURNS = np.random.default_rng(0).normal(0, 0.3 / 261**0.5, len(DATES) - 1)
CLOSES = DailySeries(DATES, 100 * np.exp(np.append(0, RETURNS.cumsum())))


def weighted(kernel, values):
    ages = np.arange(len(values))[::-1]
    parts = zip(kernel.half_lives, kernel.shares, strict=True)
    return 261 * sum(share * np.average(values, weights=0.5 ** (ages / h)) for h, share in parts)


def test_the_features_are_weighted_means_of_returns_up_to_the_date():
    date, known = DATES[[1400]], RETURNS[:1400]
    trend, variance = weighted(TREND, known), weighted(REALISED, known**2)
    assert index_path.trend(TREND, CLOSES, date) == pytest.approx(trend, abs=1e-4)
    assert index_path.realised(REALISED, CLOSES, date) == pytest.approx(variance**0.5, rel=1e-6)


def test_the_slow_features_have_one_long_half_life_each():
    ages, known = np.arange(1400)[::-1], RETURNS[:1400]
    trend = 261 * np.average(known, weights=0.5 ** (ages / 60))
    variance = 261 * np.average(known**2, weights=0.5 ** (ages / 120))
    values = feature_values(["slow_trend", "slow_realised"], {"closes": CLOSES}, DATES[[1400]])
    np.testing.assert_allclose(values[:, 0], [trend, np.log(variance) / 2], atol=1e-4)


def test_later_closes_change_nothing():
    names = ["trend", "realised", "slow_trend", "slow_realised"]
    whole, earlier = (
        {"closes": closes} for closes in (CLOSES, DailySeries(DATES[:100], CLOSES.values[:100]))
    )
    np.testing.assert_array_equal(
        *(feature_values(names, s, DATES[:100]) for s in (whole, earlier))
    )


def test_a_short_history_is_not_taken_for_a_calm_one():
    zigzag = DailySeries(DATES, np.exp(np.arange(len(DATES)) % 2 * 0.3 / 261**0.5))
    first, month, later = index_path.realised(REALISED, zigzag, DATES[[0, 21, 1000]])
    assert (first, later) == pytest.approx((0.18, 0.3), rel=1e-4) and 0.28 < month < 0.3
    shares = index_path.history_share(DATES[0], DATES[[0, 63, 1400]])
    np.testing.assert_allclose(shares, [0, 0.67, 1], atol=0.01)


def test_missing_closes_neither_inflate_volatility_nor_erase_it():
    weekly = DailySeries(*(column[::5] for column in CLOSES))
    assert index_path.realised(REALISED, weekly, DATES[500:]).mean() == pytest.approx(0.3, rel=0.1)
    gap = DailySeries(np.append(DATES, DATES[-1] + 70), np.append(CLOSES.values, CLOSES.values[-1]))
    before, after = index_path.realised(REALISED, gap, gap.dates[-2:])
    assert 0.9 * before < after < before
