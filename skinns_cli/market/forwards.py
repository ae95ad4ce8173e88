"""Each day's forwards from its own calls and puts, held as the yields that give them."""

import numpy as np

from skinns_cli.market.cleaning.checks import Parities
from skinns_cli.market.cleaning.implied import CHAIN_SHIFT
from skinns_cli.market.contracts import LAST_DAY
from skinns_cli.market.curves import Curves
from skinns_cli.market.reading.series import RATE_AGE
from skinns_cli.market.rows import Rows


class ParityForwards:
    """Takes the months in order. `yields` has a point for each date and expiry."""

    def __init__(self) -> None:
        self.yields = Curves(np.empty(0, "M8[D]"), np.empty(0), np.empty(0), RATE_AGE)
        self.paired = 0  # the points that come from their own expiry's pairs

    def learn(self, calls: Rows, puts: Rows, rates: Curves, dividends: Curves) -> None:
        """An expiry without pairs departs from its forward by carry as its neighbours do."""
        pairs = Parities(calls, puts, every_day=True, days=range(1, LAST_DAY))
        own = pairs.dividend_yields(rates.at(pairs.dates, pairs.days))
        # In log forward, since most of the gap is timing, which is the same at every maturity.
        gaps = (own - np.nan_to_num(dividends.at(pairs.dates, pairs.days))) * pairs.days
        gap_curves = Curves(pairs.dates, pairs.days.astype(float), gaps, 0).where(~np.isnan(gaps))

        dates, days = _expiries(calls, puts)
        gap, given = gap_curves.at(dates, days), dividends.at(dates, days)
        yields = np.where(np.isnan(gap), given, np.nan_to_num(given) + gap / days)
        self.yields = self.yields.extended(dates, days, yields.round(11))
        self.paired += len(gap_curves.dates)

    def sentence(self) -> str:
        return (
            "Forwards: from put-call parity in the same day's quotes, on test days too, so they "
            f"are not out of sample. {self.paired / len(self.yields.dates):.0%} of the expiries "
            "have pairs of their own; the others follow the day's nearest, or else carry."
        )


def _expiries(calls: Rows, puts: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The date and the days to expiry of every chain on either side, in order."""
    firsts = []
    for rows in (calls, puts):
        starts = np.diff(rows["key"] >> CHAIN_SHIFT, prepend=-1) != 0
        at = np.flatnonzero(starts & (rows["days"] > 0))
        firsts.append(rows["date"][at].view(np.int64) * LAST_DAY + rows["days"][at])
    dates, days = np.divmod(np.union1d(*firsts), LAST_DAY)
    return dates.view("M8[D]"), days.astype(float)
