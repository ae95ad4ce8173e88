"""Which expiries and strikes the exchange lists. A strike, once listed, stays until expiry."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skinns_cli.market.calendar import trading_days
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.simulation.economy import decimal_year

LONGEST_LIFE = 550  # days from listing to expiry

_LAST_SATURDAY = np.datetime64("2015-01-31")
_FIRST_TWIN = np.datetime64("2011-10-01")
_WEEKLIES = (("Fri", "2012"), ("Wed", "2016-03"), ("Mon", "2016-09"), ("Tue Thu", "2022-05"))
_MONTH_ENDS = np.datetime64("2014-07")
# year, and how far the full chain's tiers are stretched about the spot
_BREADTH = np.array([(1996, 0.7), (2006, 0.7), (2012, 1.2), (2020, 1.35), (2022, 0.95)])


class Expiry(NamedTuple):
    exdate: np.datetime64  # as the vendor writes it, which may be a Saturday
    settlement: np.datetime64
    morning: bool
    life: int  # days for which it is listed


class _Tier(NamedTuple):
    """Strikes every `step` units between two multiples of spot, in an expiry's last `days`."""

    step: int
    lowest: float
    highest: float
    days: int = LONGEST_LIFE


_SMALL = (_Tier(1, 0.94, 1.05, 100), _Tier(4, 0.78, 1.17), _Tier(16, 0.3, 1.5))
_FULL = (_Tier(1, 0.88, 1.07, 110), _Tier(5, 0.62, 1.17), _Tier(20, 0.4, 1.3), _Tier(40, 0.03, 1.8))


@dataclass(frozen=True)
class Listing:
    """The quotes of one expiry, in order of day and strike."""

    rows: np.ndarray  # [days]: its days, as rows of the economy
    days: np.ndarray  # [days]: days to settlement, one fewer if that is in the morning
    day: np.ndarray  # [quotes]: index into the two above
    strike: np.ndarray  # [quotes]: whole points


def expiries(first: np.datetime64, last: np.datetime64, full: bool) -> list[Expiry]:
    """All that are listed on some day from `first` to `last`, in order of settlement."""
    months = np.arange(first.astype("M8[M]"), (last + LONGEST_LIFE).astype("M8[M]") + 1)
    sessions = trading_days(months[0], (months[-1] + 1).astype("M8[D]"))

    def open_by(days: Days) -> Days:
        return sessions[np.searchsorted(sessions, days, side="right") - 1]

    fridays = np.busday_offset(months.astype("M8[D]"), 2, roll="forward", weekmask="Fri")
    found = []
    for month, friday, settlement in zip(months, fridays, open_by(fridays), strict=True):
        number = month.astype(int) % 12 + 1
        life = 95 if number % 3 else 370 if number % 6 or not full else LONGEST_LIFE
        if full and settlement >= np.datetime64("2017"):
            life = max(life, 370 if settlement >= np.datetime64("2021") else 185)
        exdate = friday + 1 if friday < _LAST_SATURDAY else settlement
        found.append(Expiry(exdate, settlement, True, life))
        if settlement >= _FIRST_TWIN:
            found.append(Expiry(exdate, settlement, False, 125 if full else 35))
    if full:
        lives: dict[np.datetime64, int] = {}
        for weekdays, since in _WEEKLIES:
            chosen = np.is_busday(sessions, weekmask=weekdays) & (sessions >= np.datetime64(since))
            lives |= dict.fromkeys(sessions[chosen], 49 if weekdays == "Fri" else 30)
        ends = (months[months >= _MONTH_ENDS] + 1).astype("M8[D]") - 1
        lives |= dict.fromkeys(open_by(ends), 155)
        monthly = {expiry.settlement for expiry in found}
        found += [Expiry(day, day, False, lives[day]) for day in lives.keys() - monthly]
    alive = (e for e in found if e.settlement > first and e.settlement - e.life <= last)
    return sorted(alive, key=lambda expiry: (expiry.settlement, not expiry.morning))


def listing(expiry: Expiry, date: Days, spot: Floats, full: bool, wanted: np.ndarray) -> Listing:
    """`wanted` marks the days to return. The days before them still decide what is listed."""
    days = (expiry.settlement - date).astype(int) - expiry.morning
    rows = np.flatnonzero((days >= 1) & (days <= expiry.life))
    level, days = spot[rows, None], days[rows]
    if not wanted[rows].any():
        return Listing(*np.zeros((4, 0), dtype=int))
    unit = 5 if full else 5 * max(1, round(level[0, 0] / 200))
    breadth = np.interp(decimal_year(date[rows, None]), *_BREADTH.T) if full else 1.0
    steps = np.arange(1, 2 * level.max() // unit + 1, dtype=int)
    distance = (steps * unit / level - 1) / breadth + 1
    called_for = np.zeros(distance.shape, dtype=bool)
    for tier in _FULL if full else _SMALL:
        near = (distance >= tier.lowest) & (distance <= tier.highest)
        called_for |= near & (steps % tier.step == 0) & (days[:, None] <= tier.days)
    kept = wanted[rows]
    day, column = np.nonzero(np.logical_or.accumulate(called_for)[kept])
    return Listing(rows[kept], days[kept], day, steps[column] * unit)
