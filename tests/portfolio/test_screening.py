import numpy as np
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.portfolio.prices import Prices
from skinns_cli.portfolio.reading import read_prices
from skinns_cli.portfolio.screening import screened
from skinns_cli.portfolio.settings import StockData

TRADED, ADJUSTED, ALL = slice(0, 4), 4, slice(None)


def stocks(days=slice(0), fields=ALL, factor=1.0):
    """Five stocks on 60 days, with these of B's prices multiplied."""
    close = 50 * np.exp(np.random.default_rng(0).normal(0, 0.02, (60, 5)).cumsum(0))
    values = close[..., None] * [1.003, 1.01, 0.99, 1, 0.8]
    values[days, 1, fields] *= factor
    return Prices(np.busday_offset("2020-01-06", np.arange(60)), np.array([*"ABCDE"]), values)


@pytest.mark.parametrize(
    ("fields", "factor"),
    [(ADJUSTED, 100), (ADJUSTED, 0.01), (ADJUSTED, 1.5), (slice(3, 5), 0.5), (1, 10), (ALL, 100)],
)
def test_a_mistyped_row_is_set_aside_and_named(fields, factor):
    kept, notes = screened(stocks(20, fields, factor), "prices.csv")
    assert np.argwhere(np.isnan(kept.adjusted)).tolist() == [[20, 1]]
    assert "B on 2020-02-03" in notes[0]
    true = stocks().adjusted[:, 1]
    assert kept.holding_returns[19, 1] == pytest.approx(true[21] / true[19] - 1)


@pytest.mark.parametrize(
    ("fields", "factor"), [(TRADED, 0.5), (TRADED, 0.05), (TRADED, 10), (ALL, 0.02), (ALL, 3)]
)
def test_a_split_a_crash_or_a_takeover_is_kept(fields, factor):
    prices = stocks(slice(20, None), fields, factor)
    assert screened(prices, "prices.csv") == (prices, [])


def test_a_crash_within_the_day_is_kept():
    prices = stocks(slice(21, None), ALL, 0.1)
    prices.values[20, 1, 2:] *= 0.1
    assert screened(prices, "prices.csv")[1] == []


def test_a_lasting_leap_loses_one_day_and_none_of_its_gain():
    kept, _ = screened(stocks(slice(20, None), ALL, 12), "prices.csv")
    assert np.isnan(kept.adjusted).sum() == 1
    assert kept.holding_returns[19, 1] > 10


@pytest.mark.parametrize(
    ("days", "fields", "factor", "date"),
    [
        (slice(20, None), ADJUSTED, 2, "2020-02-03"),
        (0, ADJUSTED, 100, "2020-01-06"),
        (20, ALL, 0.01, "2020-02-03"),
    ],
)
def test_a_fault_that_only_later_days_reveal_is_refused(days, fields, factor, date):
    with pytest.raises(UserError, match=f"prices.csv.*B on {date}"):
        screened(stocks(days, fields, factor), "prices.csv")


def test_weekends_filled_forward_give_the_clean_prices():
    clean = stocks()
    days = np.arange(clean.dates[0], clean.dates[-1] + 1)
    latest = np.searchsorted(clean.dates, days, side="right") - 1
    kept, notes = screened(Prices(days, clean.tickers, clean.values[latest]), "prices.csv")
    assert kept.hash == clean.hash
    assert "22 (2020-01-11; 2020-01-12" in notes[0]


def test_later_days_do_not_change_what_is_set_aside():
    prices = stocks(20, ADJUSTED, 100)
    cut = Prices(prices.dates[:21], prices.tickers, prices.values[:21])
    np.testing.assert_array_equal(screened(cut, "")[0].values, screened(prices, "")[0].values[:21])


def test_real_prices_stay_whole(real_data):
    source = real_data / "stocks-2010-2022.parquet"
    prices, _ = read_prices(source, StockData(source=source))
    assert screened(prices, source)[1] == []
