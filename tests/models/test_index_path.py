import numpy as np
import pytest

from skinns_cli.models import index_path
from skinns_cli.models.base import DailySeries

DATES = np.busday_offset("2001-01-01", np.arange(1500))
RETURNS = np.random.default_rng(0).normal(0, 0.3 / 261**0.5, len(DATES) - 1)
CLOSES = DailySeries(DATES, 100 * np.exp(np.append(0, RETURNS.cumsum())))


def weighted(memory, values):
    ages = np.arange(len(values))[::-1]
    parts = zip(memory.half_lives, memory.shares, strict=True)
    return 261 * sum(share * np.average(values, weights=0.5 ** (ages / h)) for h, share in parts)


def test_the_features_are_weighted_means_of_returns_up_to_the_date():
    date, known = DATES[[1400]], RETURNS[:1400]
    trend, variance = weighted(index_path.TREND, known), weighted(index_path.REALISED, known**2)
    assert index_path.trend(CLOSES, date) == pytest.approx(trend, abs=1e-4)
    assert index_path.realised(CLOSES, date) == pytest.approx(variance**0.5, rel=1e-6)


@pytest.mark.parametrize("feature", [index_path.trend, index_path.realised])
def test_later_closes_change_nothing(feature):
    earlier = CLOSES.before(DATES[100])
    np.testing.assert_array_equal(feature(CLOSES, DATES[:100]), feature(earlier, DATES[:100]))


def test_a_short_history_is_not_taken_for_a_calm_one():
    zigzag = DailySeries(DATES, np.exp(np.arange(len(DATES)) % 2 * 0.3 / 261**0.5))
    first, month, later = index_path.realised(zigzag, DATES[[0, 21, 1000]])
    assert (first, later) == pytest.approx((0.18, 0.3), rel=1e-4) and 0.28 < month < 0.3
    shares = index_path.history_share(DATES[0], DATES[[0, 63, 1400]])
    np.testing.assert_allclose(shares, [0, 0.67, 1], atol=0.01)


def test_missing_closes_neither_inflate_volatility_nor_erase_it():
    weekly = DailySeries(*(column[::5] for column in CLOSES))
    assert index_path.realised(weekly, DATES[500:]).mean() == pytest.approx(0.3, rel=0.1)
    gap = DailySeries(np.append(DATES, DATES[-1] + 70), np.append(CLOSES.values, CLOSES.values[-1]))
    before, after = index_path.realised(gap, gap.dates[-2:])
    assert 0.9 * before < after < before
