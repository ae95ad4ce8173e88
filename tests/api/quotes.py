"""Tables of quotes from Black-Scholes, written out so that they owe nothing to the package."""

import numpy as np
import pandas as pd
from scipy.stats import norm

SPOT, RATE, YIELD, VOLATILITY = 100.0, 0.03, 0.01, 0.25
DATE = pd.Timestamp("2021-03-01")


def black_scholes(table, volatility):
    forward = SPOT * np.exp((RATE - YIELD) * table.maturity)
    deviation, sign = volatility * table.maturity**0.5, np.where(table.side == "put", -1, 1)
    d = np.log(forward / table.strike) / deviation + deviation / 2
    value = forward * norm.cdf(sign * d) - table.strike * norm.cdf(sign * (d - deviation))
    return sign * np.exp(-RATE * table.maturity) * value


def skew(table):
    return VOLATILITY - 0.1 * np.tanh(np.log(table.strike / SPOT) / table.maturity**0.5)


def raw_chain(volatility=skew, date=DATE, strikes=range(70, 131, 2)):
    """A vendor's day of an index: calls and puts with bids and asks, and no rate or yield."""
    axes = [[18, 46, 109, 200, 382], strikes, ["call", "put"]]
    table = pd.MultiIndex.from_product(axes, names=["days", "strike", "side"]).to_frame(False)
    table["maturity"] = table.days / 365
    mid = black_scholes(table, volatility(table))
    return table[["strike", "side"]].assign(
        date=date,
        expiry=date + pd.to_timedelta(table.days, "D"),
        ticker="XSP",
        spot=SPOT,
        bid=(mid - 0.01).clip(0),
        ask=mid + 0.01,
    )
