"""Each quote's price and spot on the next trading day, at which a hedge closes."""

from dataclasses import dataclass

import numpy as np

from skinns_cli.market import contracts, splits
from skinns_cli.market.building.dates import QuoteDates
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.building.periods import Period
from skinns_cli.market.cleaning.screening import believed_mids
from skinns_cli.market.curves import Curves
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.rows import Rows
from skinns_cli.market.settings import Side

_SPLITS = "splits"


@dataclass(frozen=True)
class NextDays:
    """What follows each day of a period, whose last is followed by the first of the next."""

    periods: list[Period]
    dates: Days
    after: Days  # NaT if no contract can be followed
    spots: Floats  # in today's shares
    waits: Floats

    @staticmethod
    def of(periods: list[Period], days: QuoteDates, factors: Curves, ledger: Ledger) -> "NextDays":
        """`factors` are the underlying's adjustments for splits, where they are known."""
        dates, after, waits = days.next_days(*periods[0].span)
        periods = [periods[0], *(later.split(later.span[0] + 1)[0] for later in periods[1:])]
        spots, next_spots = days.spot.at(dates), days.spot.at(after)
        quoted = [rows for period in periods for rows in period.sides.values()]
        for at in np.flatnonzero(splits.may_be_split(spots, next_spots, dates, after, factors)):
            pair = np.array([spots[at], next_spots[at]]), np.array([dates[at], after[at]])
            if (ratio := splits.split_between(*pair, quoted, factors)) != 1:
                ledger.add(_SPLITS, date=dates[[at]], first=after[[at]], ratio=np.array([ratio]))
                ledger.say(
                    dates[at],
                    f"Split: {ratio:.4g} new shares for one on {after[at]}. The quotes of the day "
                    "before have no next-day price.",
                )
                next_spots[at], after[at] = ratio * next_spots[at], np.datetime64("NaT", "D")
        waits[waits > contracts.LONGEST_CLOSURE] = np.nan
        after[np.isnan(waits)], next_spots[np.isnan(waits)] = np.datetime64("NaT", "D"), np.nan
        return NextDays(periods, dates, after, next_spots, waits)

    def unfiltered(self, side: Side) -> list[Rows]:
        return [period.sides[side] for period in self.periods]

    def dates_after(self, kept: Rows) -> Days:
        return self._for_rows(self.after, kept)

    def _for_rows(self, values: np.ndarray, kept: Rows) -> np.ndarray:
        ends = np.searchsorted(kept["date"].view(np.int64), self.dates.view(np.int64), "right")
        return np.repeat(values, np.diff(ends, prepend=0))

    def add_to(self, kept: Rows, side: Side) -> None:
        """The prices are looked up before the filters, so that no survivor is favoured."""
        unfiltered, after = self.unfiltered(side), self.dates_after(kept)
        later = {n: np.concatenate([rows[n] for rows in unfiltered]) for n in ("key", "tag")}
        later["mid"] = np.concatenate([believed_mids(rows) for rows in unfiltered])
        kept["next_mid"] = contracts.next_mids(kept, after, later)
        if all("cfadj" in rows for rows in unfiltered):  # a contract adjusted overnight is another
            later["mid"] = np.concatenate([rows["cfadj"] for rows in unfiltered])
            change = contracts.next_mids(kept, after, later) - kept["cfadj"]
            kept["next_mid"][np.abs(change) > 0] = np.nan
        kept["next_spot"] = self._for_rows(self.spots, kept)
        kept["next_days"] = self._for_rows(self.waits, kept)


def known_splits(ledger: Ledger, factors: Curves) -> Curves:
    """The new shares for an old one, by the first day of their trading."""
    at = np.flatnonzero(np.diff(factors.values)) + 1
    dates, ratios = factors.dates[at], factors.values[at] / factors.values[at - 1]
    if _SPLITS in ledger:
        found = ledger[_SPLITS]
        inferred = np.isnan(factors.at(found["date"]))
        dates = np.append(found["first"][inferred], dates)
        ratios = np.append(found["ratio"][inferred], ratios)
    return Curves.series(dates, ratios)
