"""Simulated stocks: a market factor, and a signal that standardised prices can reveal."""

import numpy as np
from scipy.signal import lfilter

from skinns_cli.market.calendar import trading_days
from skinns_cli.portfolio.prices import Prices
from skinns_cli.portfolio.settings import SimulatedStocks

_FIRST_MONTH = np.datetime64("2010-01")
_DRIFT, _MARKET_VOLATILITY, _DIVIDEND = 0.0004, 0.01, 0.005  # a day, a day, a quarter
_QUARTER = 63


def simulate_prices(settings: SimulatedStocks) -> Prices:
    """Without reversion every stock has the same expected return, whatever has happened."""
    dates = trading_days(_FIRST_MONTH, (_FIRST_MONTH + settings.months).astype("M8[D]") - 1)
    random = np.random.default_rng(settings.seed)
    shape = (len(dates), settings.stocks)
    exposure = _MARKET_VOLATILITY * random.uniform(0.6, 1.4, settings.stocks)
    volatility = random.uniform(0.008, 0.022, settings.stocks)
    first_price = random.lognormal(np.log(40), 0.6, settings.stocks)
    market = exposure * random.standard_normal((len(dates), 1)) - exposure**2 / 2 + _DRIFT
    shocks = volatility * random.standard_normal(shape) - volatility**2 / 2
    own = lfilter([1], [1, settings.reversion - 1], shocks, axis=0)
    adjusted = first_price * np.exp(market.cumsum(0) + own)
    overnight = 0.3 * volatility * random.standard_normal(shape)
    opening = np.vstack([first_price, adjusted[:-1]]) * np.exp(overnight)
    above, below = np.exp(0.4 * volatility * np.abs(random.standard_normal((2, *shape))))
    high, low = np.maximum(opening, adjusted) * above, np.minimum(opening, adjusted) / below
    ex_dividend = (1 - _DIVIDEND) ** (np.arange(len(dates)) // _QUARTER)[:, None]
    quoted = [price * ex_dividend for price in (opening, high, low, adjusted)]
    tickers = np.array([f"SIM{number + 1:04}" for number in range(settings.stocks)])
    # Rounded, so that machines whose exponentials differ in the last bit share their fits.
    values = np.stack([*quoted, adjusted], axis=2).astype(np.float32).astype(float)
    return Prices(dates, tickers, values)
