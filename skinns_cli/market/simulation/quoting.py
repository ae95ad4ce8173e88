"""From fair prices to what a vendor records: spreads, ticks, activity and a few bad rows."""

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats
from skinns_cli.market.rows import Rows

_BAD_SHARE = 1e-4  # of all rows, for each kind of fault


def bid_and_offer(
    price: Floats, spot: Floats, vix: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Spreads widen with the price and the VIX. Cheap options end up with a zero bid."""
    half_spread = 0.0025 * spot**0.4 * price**0.6 * np.sqrt(vix / 20)
    centre = price + half_spread * random.uniform(-0.4, 0.4, len(price))
    tick = np.where(price < 3, 0.05, 0.10)
    bid = np.maximum(np.floor((centre - half_spread) / tick), 0)
    offer = np.maximum(np.ceil((centre + half_spread) / tick), bid + 1)
    return (bid * tick).round(2), (offer * tick).round(2)


def activity(
    log_strike: Floats, days: np.ndarray, vix: Floats, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Volume and open interest, which gather near the money and near expiry."""
    deviations = log_strike / (vix / 100 * np.sqrt((days + 10) / DAYS_A_YEAR))
    interest = 1 / (1 + deviations**2) ** 1.5
    luck = np.exp(random.standard_normal((2, len(days))))
    traded = random.random(len(days)) < 1.3 * np.sqrt(interest)
    volume = traded * interest * luck[0] * 20_000 / (days + 20)
    return volume.astype(np.int32), (4000 * interest * luck[1]).astype(np.int32)


def spoil(columns: Rows, random: np.random.Generator) -> np.ndarray:
    """Spoils a few rows in place, and returns the rows to be written, a few of them twice."""
    bid, offer = columns["best_bid"], columns["best_offer"]
    fault = (random.random(len(bid)) / _BAD_SHARE).astype(int)
    crossed, empty, missing, special, repeated = (fault == kind for kind in range(5))
    bid[crossed] = (offer[crossed] + 0.1).round(2)
    bid[empty] = offer[empty] = 0
    offer[missing] = np.nan
    columns["ss_flag"][special] = 1
    return np.repeat(np.arange(len(bid)), 1 + repeated)
