"""Statistics of each day's rows, computed for a whole month at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skinns_cli.market.quotes import Days, Floats

SAMPLED = 256  # rows a day


@dataclass(frozen=True)
class DayIndex:
    """Where each day lies among rows that are sorted by date."""

    dates: Days  # [days]
    starts: np.ndarray  # [days]
    counts: np.ndarray  # [days]

    @staticmethod
    def of(date: Days) -> "DayIndex":
        day = date.view(np.int64)
        starts = np.flatnonzero(np.append(len(day) > 0, day[1:] != day[:-1]))
        return DayIndex(date[starts], starts, np.diff(starts, append=len(day)))

    def day_of(self, rows: np.ndarray) -> np.ndarray:
        """The position in `dates` of each of these row numbers."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def means(self, values: Floats) -> Floats:
        """[days], of values [rows]."""
        return np.add.reduceat(values, self.starts) / self.counts

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spaced row numbers of each day, and their days. No day affects another's."""
        sizes = np.minimum(self.counts, SAMPLED)
        day = np.repeat(np.arange(len(sizes)), sizes)
        return self.starts[day] + places(day) * self.counts[day] // sizes[day], day


def distinct_days(dates: Days) -> tuple[Days, np.ndarray]:
    """The dates in order, and how often each occurs. Rows of one day mostly lie together."""
    runs = DayIndex.of(dates)
    first = runs.dates.min()
    counts = np.bincount((runs.dates - first).view(np.int64), runs.counts)
    return first + np.flatnonzero(counts), counts[counts > 0].astype(int)


def dated(dates: Days, first: np.datetime64, last: np.datetime64) -> slice:
    """The rows of sorted `dates` from one day through another."""
    return slice(*np.searchsorted(dates, [first, last + 1]))


def by_date(dates: Days, values: np.ndarray, wanted: Days) -> np.ndarray:
    """The value of each wanted date, all of which are among the sorted `dates`."""
    if not len(wanted):
        return values[:0]
    table = np.empty((dates[-1] - dates[0]).astype(int) + 1, values.dtype)
    table[(dates - dates[0]).view(np.int64)] = values
    return table.take(wanted.view(np.int64) - dates[0].astype(int))


def places(group: np.ndarray) -> np.ndarray:
    """Each element's position, from 0, among those of its group. `group` is sorted."""
    return np.arange(len(group)) - np.searchsorted(group, group)


def ranges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The numbers from each start up to its end, one range after another."""
    counts = ends - starts
    return np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())


def medians_of_best(
    day: np.ndarray, days: int, rank: Floats, values: list[Floats], most: int, fewest: int
) -> list[Floats]:
    """For each of `values`, every day's median over its `most` elements of lowest `rank`.

    It is NaN on a day with under `fewest` elements.
    """
    order = np.lexsort((rank, day))
    best = order[places(day[order]) < most]
    return [medians(day[best], days, value[best], fewest) for value in values]


def medians(group: np.ndarray, groups: int, values: Floats, fewest: int = 1) -> Floats:
    """[groups]: each one's median, or NaN if it has under `fewest` elements."""
    ordered = np.append(values[np.lexsort((values, group))], np.nan)
    counts = np.bincount(group, minlength=groups)
    starts = counts.cumsum() - counts
    middle = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
    return np.where(counts >= fewest, middle, np.nan)
