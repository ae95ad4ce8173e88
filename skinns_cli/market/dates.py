"""Which dates enter the panel, each one's index close, and the date that follows it."""

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market import contracts
from skinns_cli.market.calendar import sessions_around
from skinns_cli.market.cleaning.closures import Closures, Copies, without_closures
from skinns_cli.market.cleaning.set_aside import SetAside
from skinns_cli.market.curves import Curves, runs
from skinns_cli.market.daily import by_date
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.reading.chains import Tally, is_other_side, year_of
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import DataSettings, Side
from skinns_cli.market.sources import Sources, named

NO_TRADING, EXCLUDED, OUTSIDE = "no trading", "excluded date", "outside dates"
_EARLIEST = np.datetime64("1970-01-01")


class QuoteDates:
    """Takes the months in order, and counts and names the dates that it leaves out."""

    def __init__(
        self, settings: DataSettings, sources: Sources, spot: Curves, tally: Tally, record: SetAside
    ) -> None:
        self._settings, self._tally, self._record = settings, tally, record
        self._quote_files, self._spot_is_quoted = sources.quotes, not sources.spot
        self.source = named(sources.spot or sources.quotes)  # of the closes
        self.spot = spot
        self.observed = np.empty(0, "M8[D]")  # the trading days with any quote, so far
        self._excluded = np.array(settings.exclude_dates, "M8[D]")
        self._closed: list[np.datetime64] = []
        self._closures, self._copies = Closures(official=bool(sources.spot)), Copies()

    def admitted(self, month: np.datetime64, rows: Rows) -> Rows:
        """A month's rows, in any order, on the trading days asked for and with their `spot`."""
        day = (rows["date"] - month).view(np.int64)
        dates = month.astype("M8[D]") + np.flatnonzero(np.bincount(day))
        if dates[0] < _EARLIEST:
            raise UserError(
                f"{named(self._quote_files)}: the date {dates[0]} is before options were listed. "
                "Correct it or remove its row."
            )
        if self._spot_is_quoted:
            self._add_quoted_spot(rows, dates)
        excluded = np.isin(dates, self._excluded)
        left_out = {EXCLUDED: dict.fromkeys(dates[excluded], "listed in data.exclude_dates")}
        left_out[NO_TRADING] = dict(self._closures.among(dates[~excluded], self.spot))
        self._closed += left_out[NO_TRADING]
        if not self._is_in_period(dates).all():
            outside = ~self._is_in_period(self._studied_dates(rows))
            self._tally[year_of(month), OUTSIDE] += int(outside.sum())
            rows = take(rows, self._is_in_period(rows["date"]))
            dates = dates[self._is_in_period(dates)]
        for reason, causes in left_out.items():
            if causes := {date: cause for date, cause in causes.items() if date in dates}:
                self._note(reason, causes, self._studied_dates(rows))
                rows = take(rows, ~np.isin(rows["date"], list(causes)))
                dates = dates[~np.isin(dates, list(causes))]
        closes = self.spot.at(dates)
        if len(lacking := dates[np.isnan(closes)]):
            raise UserError(
                f"{self.source} has no spot for the quotes of "
                f"{', '.join(map(str, lacking[:3]))}{' and later days' * (len(lacking) > 3)}. "
                "Download the index closes for every quote date and name them in data.spot, or "
                "leave those days out with data.exclude_dates."
            )
        rows["spot"] = by_date(dates, closes, rows["date"])
        self.observed = np.append(self.observed, dates)
        return rows

    def _is_in_period(self, dates: Days) -> np.ndarray:
        start, end = (np.datetime64(day, "D") for day in (self._settings.start, self._settings.end))
        return ~((dates < start) | (dates > end))

    def _studied_dates(self, rows: Rows) -> Days:
        return rows["date"][~is_other_side(rows["put"], self._settings)]

    def _add_quoted_spot(self, rows: Rows, dates: Days) -> None:
        levels = [rows["spot"][(rows["date"] == date) & (rows["spot"] > 0)] for date in dates]
        closes = [np.median(level) if len(level) else np.nan for level in levels]
        self.spot = self.spot.extended(dates, np.zeros(len(dates)), np.array(closes))

    def without_copies(self, sides: dict[Side, Rows]) -> dict[Side, Rows]:
        """Each side's ordered rows, less the days that only repeat the quotes of the day before."""
        studied = [sides[side] for side in self._settings.studied]
        copied = self._copies.among(studied[0])
        if not len(copied):
            return sides
        causes = dict.fromkeys(copied, "the previous day's quotes again")
        self._note(NO_TRADING, causes, np.concatenate([rows["date"] for rows in studied]))
        self.observed = self.observed[~np.isin(self.observed, copied)]
        earlier = self.spot.values[np.searchsorted(self.spot.dates, copied) - 1]
        self._closed += list(copied[self.spot.at(copied) == earlier])  # else only the file is stale
        return {side: take(rows, ~np.isin(rows["date"], copied)) for side, rows in sides.items()}

    def _note(self, reason: str, causes: dict[np.datetime64, str], dates: Days) -> None:
        for date, cause in causes.items():
            count = int(np.count_nonzero(dates == date))
            self._tally[year_of(date), reason] += count
            self._record.add(date, reason, f"the whole day, {count:,} quotes: {cause}")

    def next_days(self, month: np.datetime64) -> tuple[Days, Days, Floats]:
        """The dates from `month` on, the next of each if within a week, and the days between."""
        dates = self.observed[self.observed >= month]
        after = np.append(dates[1:], np.datetime64("NaT", "D"))
        waits = np.append(np.diff(dates.view(np.int64)), np.nan)
        missed = waits > contracts.LONGEST_CLOSURE
        after[missed], waits[missed] = np.datetime64("NaT", "D"), np.nan
        return dates, after, waits

    def holding_days(self) -> int:
        """The trading days for which a hedge is usually held: 1, or 5 in a weekly file."""
        dates, after, waits = self.next_days(self.observed[0])
        hedged = ~np.isnan(waits)
        held = np.sort(np.busday_count(dates[hedged], after[hedged]))
        return max(int(held[(len(held) - 1) // 2]), 1) if len(held) else 1

    def closes(self) -> Curves:
        """Every trading day's close, with or without quotes, but for the dates excluded."""
        closes = self.on_trading_days(self.spot)
        return closes.where(~np.isin(closes.dates, self._excluded))

    def on_trading_days(self, series: Curves) -> Curves:
        return without_closures(series, np.array(self._closed, "M8[D]"), self.observed)

    def gaps(self) -> list[str]:
        """Sentences on New York's sessions that have no quotes."""
        sessions = sessions_around(self.observed)
        sessions = sessions[(sessions >= self.observed[0]) & (sessions <= self.observed[-1])]
        absent = ~np.isin(sessions, self.observed)
        stretches = [sessions[rows] for rows in runs(absent) if absent[rows.start]]
        return [
            f"no quotes on {days[0]}"
            if len(days) == 1
            else f"no quotes from {days[0]} to {days[-1]} ({len(days)} trading days)"
            for days in stretches
        ]
