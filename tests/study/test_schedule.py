from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skinns_cli.execution.status import as_ranges
from skinns_cli.study.settings import ScheduleSettings, parse_windows
from skinns_cli.study.windows.schedule import splits_of


def windows(without=(), **settings):
    months = np.arange("1996-01", "2023-01", dtype="datetime64[M]").astype(str)
    counts = {month: 1 for month in months if month not in without}
    summary = SimpleNamespace(first_date="1996-01-04", last_date="2022-12-30", month_quotes=counts)
    return splits_of(SimpleNamespace(summary=summary), ScheduleSettings(**settings))


def days(selector):
    return f"{selector.first} {selector.last}"


def test_the_papers_windows():
    assert len(windows()) == 320
    splits = windows(max_windows=317)
    assert list(splits) == list(range(1, 318))
    assert {number: days(splits[number].train) for number in (1, 152, 290)} == {
        1: "1996-01-01 1996-03-31",
        152: "2008-08-01 2008-10-31",
        290: "2020-02-01 2020-04-30",
    }
    assert days(splits[1].tests[2]) == "1996-05-01 1996-05-31"


def test_a_missing_month_drops_its_windows_and_renumbers_none():
    assert as_ranges(windows(["1996-10"])) == "1-5,11-320"


def test_days_ahead_are_trading_days_whether_or_not_they_have_quotes():
    # Good Friday was 2019-04-19, and the quotes of 04-23 are missing.
    dates = np.array(["2019-04-17", "2019-04-18", "2019-04-22", "2019-04-24"], "M8[D]")
    settings = ScheduleSettings(design="daily", holdout="none", days_ahead=[2, 1])
    splits = splits_of(SimpleNamespace(dates=dates), settings).values()
    assert [{ahead: str(test.first) for ahead, test in s.tests.items()} for s in splits] == [
        {1: "2019-04-18", 2: "2019-04-22"},
        {1: "2019-04-22"},
        {2: "2019-04-24"},
        {},
    ]


@given(st.sets(st.integers(1, 40), min_size=1))
def test_ranges_read_back(windows):
    assert parse_windows(as_ranges(windows)) == windows
