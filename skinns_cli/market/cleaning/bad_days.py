"""Days whose quotes cannot be used at all, which are refused or left out with their reason."""

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.quotes import Days

BAD_DAY = "bad day"
_TOLERATED_SHARE = 0.1  # of the days; more than this is a fault of the file, not of a day
_DATES_SHOWN = 40


class BadDay(UserError):
    """A refusal that concerns one date, so that `data.bad_days: skip` can go on without it."""

    def __init__(self, message: str, date: np.datetime64 | None = None) -> None:
        super().__init__(message)
        self.date = date


class BadDays:
    def __init__(self, ledger: Ledger, skips: bool) -> None:
        self._ledger, self.skips = ledger, skips

    def note(self, date: np.datetime64, reason: str, *, is_plain: bool = True) -> None:
        """Only a date's first reason is kept."""
        if date not in self.dates:
            row = {"date": date, "reason": reason, "is_plain": is_plain}
            self._ledger.add(BAD_DAY, **{name: np.array([row[name]]) for name in row})

    def refuse_or_note(self, fault: BadDay) -> None:
        if not self.skips or fault.date is None:
            raise fault
        self.note(fault.date, str(fault))

    @property
    def dates(self) -> Days:
        return self._ledger.dates(BAD_DAY)

    @property
    def reasons(self) -> dict[str, str]:
        """By date, in order."""
        reasons = self._ledger[BAD_DAY]["reason"].tolist() if len(self.dates) else []
        return dict(sorted(zip(map(str, self.dates), reasons, strict=True)))

    def fatal(self, sound: Days) -> np.datetime64 | None:
        """The bad day to refuse, if any: a few among the `sound` ones are only left out."""
        dates = np.sort(self.dates)
        if not len(dates) or (self.skips and len(sound)):
            return None
        if len(dates) > _TOLERATED_SHARE * (len(dates) + len(sound)):
            return dates[0]
        return dates[-1] if dates[-1] > sound[-1] else None  # the latest is the one most wanted

    def refusal(self, date: np.datetime64, sound: Days) -> UserError:
        bad, days = len(self.dates), len(self.dates) + len(sound)
        extent = f" Such faults are on {bad:,} of {days:,} days." * (days > 1)
        remedy = f" Or {excluding(self.dates)}." * bool(len(sound))
        return UserError(f"{self.reasons[str(date)]}{extent}{remedy}")

    def is_plain(self, date: np.datetime64) -> bool:
        """Whether the fault showed before the rates and the close were looked at."""
        return bool(self._ledger[BAD_DAY]["is_plain"][self.dates == date][0])


def excluding(dates: Days) -> str:
    """The remedy for a refusal of these dates."""
    listed = ", ".join(map(str, np.sort(dates)[:_DATES_SHOWN]))
    more = ", ..." * (len(dates) > _DATES_SHOWN)
    return f"leave the days out with data.exclude_dates: [{listed}{more}]"
