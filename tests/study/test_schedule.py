from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skinns_cli.execution.status import as_ranges
from skinns_cli.study.schedule import rolling_windows
from skinns_cli.study.settings import ScheduleSettings, parse_windows


def panel(without=()):
    months = np.arange("1996-01", "2023-01", dtype="datetime64[M]").astype(str)
    counts = {month: 1 for month in months if month not in without}
    return SimpleNamespace(first_date="1996-01-04", last_date="2022-12-30", month_quotes=counts)


def test_the_papers_windows():
    assert len(rolling_windows(panel(), ScheduleSettings())) == 320
    windows = rolling_windows(panel(), ScheduleSettings(max_windows=317))
    assert list(windows) == list(range(1, 318))
    spans = {n: f"{windows[n].first_month} {windows[n].last_month}" for n in (1, 152, 290)}
    assert spans == {1: "1996-01 1996-03", 152: "2008-08 2008-10", 290: "2020-02 2020-04"}
    assert str(windows[1].test_month(2)) == "1996-05"


def test_a_missing_month_drops_its_windows_and_renumbers_none():
    assert as_ranges(rolling_windows(panel(["1996-10"]), ScheduleSettings())) == "1-5,11-320"


@given(st.sets(st.integers(1, 40), min_size=1))
def test_ranges_read_back(windows):
    assert parse_windows(as_ranges(windows)) == windows
