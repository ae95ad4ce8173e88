import numpy as np
import pytest

from skinns_cli.portfolio.binning import binned


def random_rows(stocks, days):
    random = np.random.default_rng(0)
    rows = random.normal(size=(stocks, days, 5))
    rows[..., :4] = rows[..., :1] + 0.1 * rows[..., :4]
    rows[0, ::3] = np.nan
    return rows


@pytest.mark.parametrize("shape", [(2, 10), (50, 250)])
def test_bins_keep_the_mean_of_every_column_with_stocks_counting_equally(shape):
    rows = random_rows(*shape)
    bins = binned(rows)
    np.testing.assert_allclose(bins.day_shares.sum(1), 1, rtol=1e-5)
    expected = np.nanmean(rows, axis=1).mean(0)
    np.testing.assert_allclose(bins.day_shares.mean(0) @ bins.rows, expected, atol=1e-6)


def test_bins_keep_most_of_the_small_gap_between_close_and_open():
    rows = random_rows(50, 250)
    bins = binned(rows)
    gap = bins.rows[:, 3] - bins.rows[:, 1]
    assert bins.day_shares.mean(0) @ gap**2 > 0.8 * np.nanvar(rows[..., 3] - rows[..., 1])


def test_a_file_whose_four_prices_are_equal_is_binned_by_level():
    rows = random_rows(50, 250)
    rows[..., :4] = rows[..., :1]
    bins = binned(rows)
    variance = bins.day_shares.mean(0) @ bins.rows[:, 0] ** 2
    assert variance == pytest.approx(np.nanmean(rows[..., 0] ** 2), rel=0.01)
