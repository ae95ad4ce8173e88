"""From a month's rows as they were read to its priced calls and puts, each in order."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from skinns_cli.market import contracts
from skinns_cli.market.building.dates import QuoteDates
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.building.periods import Period
from skinns_cli.market.cleaning import checks, misread
from skinns_cli.market.cleaning.bad_days import BadDay
from skinns_cli.market.cleaning.duplicates import check_assumed_side, duplicates
from skinns_cli.market.reading.chains import Chains, is_other_side
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import DataSettings, Side

UNLABELLED_TWINS = (
    "Twins: third-Friday options quoted twice are kept as AM and PM contracts. Nothing tells them "
    "apart, so they have no next-day price; download optionid to hedge them."
)


@dataclass(frozen=True)
class UsableQuotes:
    settings: DataSettings
    chains: Chains
    dates: QuoteDates
    ledger: Ledger
    _is_ever_given: dict[str, bool] = field(default_factory=dict, init=False)

    @property
    def never_given(self) -> list[str]:
        """What a quote needs, and every row so far has lacked."""
        return [name for name, is_given in self._is_ever_given.items() if not is_given]

    def months(self) -> Iterable[Period]:
        """The trading days of each month. A studied side has each contract once."""
        for _, read in self.chains.months():
            rows = self.dates.admitted(read)
            if len(rows["date"]):
                sides = self.dates.without_copies(self._without_repeats(self._sides(rows)))
                for side in self.settings.studied:
                    for fault in misread.impossible_days(sides[side], side, self.chains.origins):
                        self.dates.bad.note(*fault)
                # A bad day that may be refused goes on, so that its close is checked too.
                yield Period(self.dates.without_bad(sides) if self.dates.bad.skips else sides)

    def _sides(self, rows: Rows) -> dict[Side, Rows]:
        given = {
            "a strike": rows["strike"] > 0,
            "an expiry": ~np.isnat(rows["expiry"]),
            "a side": rows["put"] >= 0,
            "a mid, or both a bid and an ask": ~np.isnan(rows["mid"]),
        }
        for name, is_given in given.items():
            self._is_ever_given[name] = self._is_ever_given.get(name) or bool(is_given.any())
        has_strike, has_expiry, has_side, has_price = given.values()
        known = has_strike & has_expiry & has_side
        self._to_points(rows, known)
        known &= (rows["strike"] < contracts.HIGHEST_STRIKE) & has_price
        unusable = [
            ("missing", ~known | (rows["bid"] < 0)),
            ("zero price", (rows["ask"] <= 0) | (rows["mid"] <= 0)),
            ("non-standard", rows.pop("special")),
        ]
        if "other_spot" in rows:
            unusable.append(("other spot", rows.pop("other_spot")))
        contracts.add_keys(rows, self.settings.clock)
        theirs = is_other_side(rows["put"], self.settings)
        usable = self.chains.tally.survivors(rows, ~theirs, unusable)
        usable = usable | theirs & ~np.logical_or.reduce([mask for _, mask in unusable])
        return {
            "call": contracts.in_order(rows, usable & (rows["put"] == 0)),
            "put": contracts.in_order(rows, usable & (rows["put"] == 1)),
        }

    def _without_repeats(self, sides: dict[Side, Rows]) -> dict[Side, Rows]:
        origins = self.chains.origins
        for side in self.settings.studied:
            check_assumed_side(sides[side], side == "put", origins)
            while True:
                try:
                    repeated, twins = duplicates(sides[side], origins)
                    break
                except BadDay as fault:
                    self.dates.bad.refuse_or_note(fault)
                    sides = self.dates.without_bad(sides)
            rows = sides[side]
            if twins.any():
                rows["tag"][twins] = np.nan  # equal to no other day's
                self.ledger.say(rows["date"][twins.argmax()], UNLABELLED_TWINS)
            self.chains.tally.count("repeated", rows["date"][repeated])
            sides[side] = take(rows, ~repeated)
        return sides

    def _to_points(self, rows: Rows, known: np.ndarray) -> None:
        for origin in np.flatnonzero(np.bincount(rows["origin"][known])):
            own, table = known & (rows["origin"] == origin), self.chains.origins[origin].table
            scale = checks.strike_scale(table, rows, at := np.flatnonzero(own))
            np.divide(rows["strike"], scale, out=rows["strike"], where=own.all() or own)
            sentence = f"column '{table.headers['strike']}', in {checks.STRIKE_UNITS[scale]}"
            self.ledger.say(rows["date"][at[0]], f"Strikes: {sentence}.")
