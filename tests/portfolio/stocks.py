"""Small simulated markets for the portfolio tests."""

from skinns_cli.common.config import overridden
from skinns_cli.portfolio.settings import PortfolioSettings
from skinns_cli.portfolio.simulation import simulate_prices
from skinns_cli.portfolio.windows import rolling_windows, sample_of

YAHOO = {
    "date": "Date",
    "ticker": "Ticker",
    "open": "Open",
    "high": "High",
    "low": "Low",
    "close": "Close",
    "adjusted": "Adj Close",
}


def market(changes):
    settings = PortfolioSettings(**overridden({"data": "simulated"}, changes))
    return settings, simulate_prices(settings.simulation)


def samples_of(prices, settings):
    return [sample_of(prices, w, settings.window) for w in rolling_windows(prices, settings)[0]]


def yahoo_table(prices):
    return prices.table().round(dict.fromkeys(list(YAHOO)[2:], 4)).rename(columns=YAHOO)
