from dataclasses import replace

import numpy as np
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.portfolio.positions import equally_weighted, extreme_groups
from skinns_cli.portfolio.prices import Prices
from skinns_cli.portfolio.windows import rolling_windows
from tests.portfolio.stocks import market, samples_of

NAN = np.nan


def test_a_year_trains_and_the_next_month_is_earned():
    settings, prices = market({"simulation.months": 14})
    first, second = rolling_windows(prices, settings)[0]
    assert prices.dates[first.train][[0, -1]].astype(str).tolist() == ["2010-01-04", "2010-12-31"]
    bought = prices.dates[first.formation][[0, -1]]
    assert bought.astype(str).tolist() == ["2010-12-31", "2011-01-28"]
    assert second.formation.start == first.formation.stop


def test_later_splits_and_dividends_do_not_show_in_the_features():
    settings, prices = market({"simulation.months": 13})
    restated = prices.values.copy()
    restated[:, 0] /= 7  # a split after the sample, as vendors restate it
    restated[:, 1, -1] *= 0.8
    restated[:100, 2, :4] *= 2  # a split within it, shown only by the adjusted close
    (was,), (now,) = (samples_of(p, settings) for p in (prices, replace(prices, values=restated)))
    np.testing.assert_allclose(now.rows, was.rows, atol=1e-5)
    np.testing.assert_allclose(now.test_features, was.test_features, atol=1e-5)


def test_a_stock_needs_most_of_the_training_days_and_none_of_the_test_days():
    settings, prices = market({"simulation": {"months": 13, "stocks": 12}})
    prices.values[:100, 0] = prices.values[50:60, 1] = prices.values[252:, 2] = NAN
    prices.values[:, 3] = 5.0
    assert rolling_windows(prices, settings)[0][0].stocks.tolist() == [1, 2, *range(4, 12)]
    (sample,) = samples_of(prices, settings)
    assert np.isnan(sample.rows[0, :, -1]).sum() == 11
    assert np.linalg.eigvalsh(sample.covariance).min() > 0
    assert prices.gaps == 10


def test_too_little_data_is_refused():
    settings, prices = market({"simulation.months": 12})
    with pytest.raises(UserError, match="needs 13 months in a row, and 10 stocks"):
        rolling_windows(prices, settings)


def test_a_loss_does_not_escape_through_a_gap():
    values = np.array([100, NAN, 50, 55, NAN])[:, None, None].repeat(5, axis=2)
    prices = Prices(np.arange(5).astype("M8[D]"), np.array(["A"]), values)
    np.testing.assert_allclose(prices.holding_returns[:, 0], [-0.5, 0, 0.1, 0, 0])


def test_groups_leave_out_what_has_no_prediction():
    predictions = np.array([[3, NAN, 1, 2, 0], [NAN, NAN, 1, NAN, NAN], [0, 0, 0, 0, 0]])
    assert extreme_groups(predictions, 2).tolist() == [
        [1, 0, -1, 1, -1],
        [0, 0, 0, 0, 0],
        [1, 1, 0, -1, -1],
    ]


def test_trading_starts_from_the_drifted_weights():
    held = np.array([[1, 1, 0], [1, 1, 0], [0, 1, 1]], bool)
    book = equally_weighted(held, np.array([[0.5, 0, 9], [0, 0, 9], [9, 0.1, 0.3]]))
    np.testing.assert_allclose(book.returns, [0.25, 0, 0.2])
    np.testing.assert_allclose(book.traded, [1, 0.2, 1])  # 60/40 goes back to 50/50
