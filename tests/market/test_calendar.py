import exchange_calendars
import numpy as np

from skinns_cli.market.calendar import trading_days


def test_sessions_are_the_librarys():
    span = "1980-01-02", "2030-12-31"
    sessions = exchange_calendars.get_calendar("XNYS", *span).sessions
    np.testing.assert_array_equal(trading_days(*span), sessions.to_numpy("M8[D]"))
