"""Which dates enter the panel, each one's close, and the date that follows it."""

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market import contracts
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.building.tally import Tally
from skinns_cli.market.calendar import sessions_around
from skinns_cli.market.cleaning.bad_days import BAD_DAY, BadDays
from skinns_cli.market.cleaning.closures import Closures, Copies, without_closures
from skinns_cli.market.cleaning.misread import LARGE_SHARE
from skinns_cli.market.cleaning.set_aside import SetAside
from skinns_cli.market.curves import Curves, runs
from skinns_cli.market.daily import by_date, distinct_days
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.reading.chains import is_other_side
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import DataSettings, Side
from skinns_cli.market.sources import Sources, named

NO_TRADING, EXCLUDED, OUTSIDE = "no trading", "excluded date", "outside dates"
ADMITTED, _COPIED, _CLOSED, _QUOTED_SPOT = "admitted", "copied", "closed", "quoted spot"
_EARLIEST = np.datetime64("1970-01-01")
_SPOT_SPREAD = 0.05  # of a day's median; a row beyond it is of another underlying, or mistyped


def observed_in(ledger: Ledger) -> Days:
    """The trading days with any quote, so far."""
    dates, dropped = ledger.dates(ADMITTED), np.append(ledger.dates(_COPIED), ledger.dates(BAD_DAY))
    return dates[~np.isin(dates, dropped)] if len(dropped) else dates


class QuoteDates:
    """Takes the months in order, and counts and names the dates that it leaves out."""

    def __init__(
        self,
        settings: DataSettings,
        sources: Sources,
        spot: Curves,
        ledger: Ledger,
        record: SetAside,
    ) -> None:
        self._settings, self._ledger, self._record = settings, ledger, record
        self._sources, self._given_spot, self._tally = sources, spot, Tally(ledger)
        self.source = named(sources.spot or sources.quotes)  # of the closes
        self.bad = BadDays(ledger, skips=settings.bad_days == "skip")
        self.copies = Copies()
        self._excluded = np.array(settings.exclude_dates, "M8[D]")
        self._closures = Closures(bool(sources.spot), ledger)

    @property
    def spot(self) -> Curves:
        return self._given_spot if self._sources.spot else self._ledger.curves(_QUOTED_SPOT)

    @property
    def observed(self) -> Days:
        return observed_in(self._ledger)

    def admitted(self, rows: Rows) -> Rows:
        """A month's rows, in any order, on the trading days asked for and with their `spot`."""
        dates = distinct_days(rows["date"])[0]
        if dates[0] < _EARLIEST:
            raise UserError(
                f"{named(self._sources.quotes)}: the date {dates[0]} is before options were "
                "listed. Correct it or remove its row."
            )
        doubts = {} if self._sources.spot else self._add_quoted_spot(rows, dates)
        excluded = np.isin(dates, self._excluded)
        left_out = {EXCLUDED: dict.fromkeys(dates[excluded], "listed in data.exclude_dates")}
        left_out[NO_TRADING] = dict(self._closures.among(dates[~excluded], self.spot))
        self._ledger.add(_CLOSED, date=np.array(list(left_out[NO_TRADING]), "M8[D]"))
        if not self._is_in_period(dates).all():
            studied = self._studied_dates(rows)
            self._tally.count(OUTSIDE, studied[~self._is_in_period(studied)])
            rows = take(rows, self._is_in_period(rows["date"]))
            dates = dates[self._is_in_period(dates)]
        for reason, causes in left_out.items():
            if causes := {date: cause for date, cause in causes.items() if date in dates}:
                self._note(reason, causes, self._studied_dates(rows))
                rows = take(rows, ~np.isin(rows["date"], list(causes)))
                dates = dates[~np.isin(dates, list(causes))]
        self._ledger.add(ADMITTED, date=dates)
        self._note_lacking(dates[np.isnan(self.spot.at(dates))])
        for date in filter(dates.__contains__, doubts):
            self.bad.note(date, doubts[date])
        rows = self.without_bad({"call": rows})["call"]
        self._set_spots(rows, by_date(dates, self.spot.at(dates), rows["date"]))
        return rows

    def _set_spots(self, rows: Rows, closes: Floats) -> None:
        """A table that gives each quote's whole market, as one of trades does, keeps its spots."""
        if "row" in rows and "spot" in rows:
            rows["other_spot"] = np.abs(rows["spot"] / closes - 1) > _SPOT_SPREAD
            if "dividend_yield" in rows:
                is_whole = (rows["spot"] > 0) & ~np.isnan(rows["dividend_yield"])
                closes = np.where(is_whole & ~rows["other_spot"], rows["spot"], closes)
        rows["spot"] = closes

    def _note_lacking(self, dates: Days) -> None:
        if len(dates) and not self.bad.skips:
            raise UserError(
                f"{self.source} has no spot for the quotes of "
                f"{', '.join(map(str, dates[:3]))}{' and later days' * (len(dates) > 3)}. "
                "Download the closes for every quote date and name them in data.spot, or leave "
                "those days out with data.exclude_dates."
            )
        for date in dates:
            self.bad.note(date, f"There is no spot for the quotes of {date}.")

    def _is_in_period(self, dates: Days) -> np.ndarray:
        start, end = (np.datetime64(day, "D") for day in (self._settings.start, self._settings.end))
        return ~((dates < start) | (dates > end))

    def _studied_dates(self, rows: Rows) -> Days:
        return rows["date"][~is_other_side(rows["put"], self._settings)]

    def _add_quoted_spot(self, rows: Rows, dates: Days) -> dict[np.datetime64, str]:
        """Each day's is the median. Returns what is wrong on the days whose rows disagree."""
        closes, doubts = np.full(len(dates), np.nan), {}
        for at, date in enumerate(dates):
            if len(levels := rows["spot"][(rows["date"] == date) & (rows["spot"] > 0)]):
                closes[at] = np.median(levels)
                if np.mean(np.abs(levels / closes[at] - 1) > _SPOT_SPREAD) > LARGE_SHARE:
                    doubts[date] = (
                        f"On {date} the quotes' spot ranges from {levels.min():g} to "
                        f"{levels.max():g}, as it does among several underlyings. Give the quotes "
                        "of one, or add a column 'ticker' and set data.secid."
                    )
        self._ledger.add(_QUOTED_SPOT, date=dates, value=closes)
        return doubts

    def without_bad(self, sides: dict[Side, Rows]) -> dict[Side, Rows]:
        """The rows, less those of the days that have been found bad."""
        if not len(bad := self.bad.dates):
            return sides
        is_bad = {side: np.isin(rows["date"], bad) for side, rows in sides.items()}
        for side, rows in sides.items():
            self._tally.count(BAD_DAY, self._studied_dates(take(rows, is_bad[side])))
        return {side: take(rows, ~is_bad[side]) for side, rows in sides.items()}

    def without_copies(self, sides: dict[Side, Rows]) -> dict[Side, Rows]:
        """Each side's ordered rows, less the days that only repeat the quotes of the day before."""
        studied = [sides[side] for side in self._settings.studied]
        copied = self.copies.among(next((r for r in studied if len(r["key"])), studied[0]))
        if not len(copied):
            return sides
        causes = dict.fromkeys(copied, "the previous day's quotes again")
        self._note(NO_TRADING, causes, np.concatenate([rows["date"] for rows in studied]))
        self._ledger.add(_COPIED, date=copied)
        spot = self.spot
        earlier = spot.values[np.searchsorted(spot.dates, copied) - 1]
        self._ledger.add(_CLOSED, date=copied[spot.at(copied) == earlier])  # else the file is stale
        return {side: take(rows, ~np.isin(rows["date"], copied)) for side, rows in sides.items()}

    def _note(self, reason: str, causes: dict[np.datetime64, str], dates: Days) -> None:
        for date, cause in causes.items():
            self._tally.count(reason, own := dates[dates == date])
            self._record.add_day(date, reason, f"the whole day, {len(own):,} quotes: {cause}")

    def next_days(self, first: np.datetime64, last: np.datetime64) -> tuple[Days, Days, Floats]:
        """The dates from `first` to `last`, the next of each if any, and the days between."""
        dates = self.observed
        after = np.append(dates[1:], np.datetime64("NaT", "D"))
        waits = np.append(np.diff(dates.view(np.int64)), np.nan)
        chosen = (dates >= first) & (dates <= last)
        return dates[chosen], after[chosen], waits[chosen]

    def holding_days(self) -> int:
        """The trading days for which a hedge is usually held: 1, or 5 in a weekly file."""
        dates, after, waits = self.next_days(*self.observed[[0, -1]])
        hedged = waits <= contracts.LONGEST_CLOSURE
        held = np.sort(np.busday_count(dates[hedged], after[hedged]))
        return max(int(held[(len(held) - 1) // 2]), 1) if len(held) else 1

    def closes(self) -> Curves:
        """Every trading day's close, with or without quotes, but for the bad and the excluded."""
        closes = self.on_trading_days(self.spot)
        return closes.where(~np.isin(closes.dates, np.append(self._excluded, self.bad.dates)))

    def on_trading_days(self, series: Curves) -> Curves:
        return without_closures(series, self._ledger.dates(_CLOSED), self.observed)

    def gaps(self) -> list[str]:
        """Sentences on New York's sessions that have no quotes."""
        if len(observed := self.observed) == 1:
            return []
        sessions = sessions_around(observed)
        sessions = sessions[(sessions >= observed[0]) & (sessions <= observed[-1])]
        absent = ~np.isin(sessions, observed)
        stretches = [sessions[rows] for rows in runs(absent) if absent[rows.start]]
        return [
            f"no quotes on {days[0]}"
            if len(days) == 1
            else f"no quotes from {days[0]} to {days[-1]} ({len(days)} trading days)"
            for days in stretches
        ]
