"""Stock prices that cannot be right, judged by that day's row and the earlier ones.

A split moves the traded prices and not the adjusted close, and a crash moves them all. An adjusted
close that moves alone is neither.
"""

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.portfolio.prices import FIELDS, Prices

LONE_MOVE = 1.2  # ratio by which the adjusted close may move without the traded prices
LONE_PRICE = 4.0  # ratio by which one traded price may differ from the other three
LEAP = 8.0  # ratio by which a whole row may rise in a day
LONGEST_FAULT = 5  # days; after that the earlier prices are as doubtful as the later ones
FEWEST_COPIED = 3  # stocks
_NAMED = 20


def screened(prices: Prices, source: object) -> tuple[Prices, list[str]]:
    """The prices less copied days and impossible rows, and sentences that name what was set aside.

    A holding's return runs across a missing day, so setting a row aside hides no loss.
    """
    copied = _copied_days(prices)
    prices, dates = _without(prices, copied[:, None]), prices.dates
    wrong = _impossible_rows(prices, source)
    rows = [_row(prices, day, stock) for day, stock in np.argwhere(wrong)[:_NAMED]]
    found = {
        "Days set aside as copies of the day before": (copied, map(str, dates[copied][:_NAMED])),
        "Rows set aside as impossible": (wrong, rows),
    }
    notes = [
        f"{what}: {mask.sum():,} ({'; '.join(names)}{'; and more' if mask.sum() > _NAMED else ''})."
        for what, (mask, names) in found.items()
        if mask.any()
    ]
    return _without(prices, wrong), notes


def _copied_days(prices: Prices) -> np.ndarray:
    """[days]: those on which every stock repeats its whole row, as on a weekend filled forward."""
    priced = np.isfinite(prices.adjusted)
    both = priced[1:] & priced[:-1]
    moved = np.any(np.abs(np.diff(prices.values, axis=0)) > 0, axis=(1, 2))
    return np.append(False, ~moved & (both.sum(1) >= FEWEST_COPIED))


def _impossible_rows(prices: Prices, source: object) -> np.ndarray:
    """[days, stocks]. Each row is compared with its stock's last row that was believed."""
    wrong = np.zeros(prices.adjusted.shape, bool)
    believed = np.full((2, len(prices.tickers)), np.nan)  # log traded level and adjusted close
    earlier, previous = np.full((2, len(prices.tickers)), np.nan)  # log adjusted closes
    since, streak = np.zeros((2, len(prices.tickers)), int)
    for day, values in enumerate(prices.values):
        opening, high, low, close, adjusted = np.log(values).T
        level = np.fmin(np.fmax(close, np.fmin(low, opening)), np.fmax(high, opening))
        traded, total = np.array([level, adjusted]) - believed
        alone = np.abs(total - traded)
        gaps = np.diff(np.sort([opening, high, low, close], axis=0), axis=0)
        suspect = (alone > np.log(LONE_MOVE)) & (np.abs(traded) < alone / 3)
        suspect |= (np.fmax(gaps[0], gaps[2]) > np.log(LONE_PRICE)) & np.isfinite(adjusted)
        streak = np.where(np.isnan(adjusted), streak, (streak + 1) * suspect)
        # A leap that lasts is believed from its second day.
        leaps = (total > np.log(LEAP)) & ~(np.abs(adjusted - previous) < np.log(LEAP) / 2)
        undone = leaps & ~suspect & (earlier - believed[1] > np.log(LEAP) / 2)
        for stock in np.flatnonzero((streak > LONGEST_FAULT) | undone).tolist():
            first = since[stock] + 1 + np.argmax(wrong[since[stock] + 1 : day + 1, stock])
            raise UserError(
                f"{source}: the prices of {_row(prices, since[stock], stock)} and of "
                f"{_row(prices, first, stock)} cannot both be right, and no split or crash "
                "explains them. Correct or remove the wrong rows."
            )
        wrong[day] = suspect | leaps
        sound = np.isfinite(adjusted) & ~wrong[day]
        earlier[sound], since[sound] = believed[1, sound], day
        believed[:, sound] = level[sound], adjusted[sound]
        previous = np.where(np.isnan(adjusted), previous, adjusted)
    return wrong


def _without(prices: Prices, dropped: np.ndarray) -> Prices:
    """Days and stocks with nothing left go too, as they would from a file."""
    if not dropped.any():
        return prices
    values = np.where(dropped[..., None], np.nan, prices.values)
    priced = np.isfinite(values[..., -1])
    days, stocks = priced.any(1), priced.any(0)
    return Prices(prices.dates[days], prices.tickers[stocks], values[days][:, stocks])


def _row(prices: Prices, day: int, stock: int) -> str:
    values = zip(FIELDS, prices.values[day, stock], strict=True)
    listed = ", ".join(f"{field} {value:.6g}" for field, value in values)
    return f"{prices.tickers[stock]} on {prices.dates[day]}, with {listed}"
