import numpy as np
import pytest

from skinns_cli.market.reading.settlement import settles_am
from skinns_cli.market.reading.values import Labels


@pytest.mark.parametrize(
    ("root", "date", "expiry", "is_am"),
    [
        ("SPX", "2019-05-01", "2019-06-21", True),
        ("SPX", "2019-04-01", "2019-04-18", True),  # the day before Good Friday
        ("SPX", "2024-04-01", "2024-04-18", False),  # the eve of a Friday with trading
        ("SPX", "2014-03-03", "2014-03-22", True),  # a Saturday
        ("SPX", "2019-05-01", "2019-06-28", False),  # a weekly under the index's name
        ("SPX", "2019-05-01", "NaT", False),
        ("SPXW", "2019-05-01", "2019-06-21", False),
        ("SPXPM", "2013-03-01", "2013-06-22", False),
        ("SPXQ", "2010-06-01", "2010-09-30", False),
        ("SPXW", "2010-11-29", "2010-12-03", True),  # the last AM weekly
        ("SPXW", "2010-12-02", "2010-12-10", False),  # and the first PM one
        ("JXA", "2008-02-29", "2008-03-07", True),
        ("SXB", "2004-01-02", "2004-03-20", True),
        ("SXB.CT", "2004-01-02", "2004-03-20", True),
        ("SPB", "2019-05-01", "2019-06-21", False),  # by then a company
        ("NDX", "2019-05-01", "2019-06-21", True),
        ("NDXP", "2021-05-03", "2021-06-18", False),
        ("RUT", "2019-05-01", "2019-06-21", True),
        ("RUTW", "2021-05-03", "2021-06-18", False),
        ("XSP", "2012-05-01", "2012-06-16", True),
        ("XSP", "2013-11-05", "2013-12-21", False),
        ("XSPAM", "2013-11-05", "2013-12-21", True),
        ("XEO", "2008-05-01", "2008-06-21", False),
        ("VIXW", "2019-05-01", "2019-05-29", True),
    ],
)
def test_roots(root, date, expiry, is_am):
    days = (np.array([day], "M8[D]") for day in (date, expiry))
    assert settles_am(Labels([root], np.zeros(1, int)), *days).tolist() == [is_am]


def test_any_old_root_of_the_sp500_is_am_but_for_the_quarterlies():
    dates = np.array(["2008-02-01"] * 2, "M8[D]")
    expiries = np.array(["2008-03-22", "2008-03-31"], "M8[D]")
    roots = Labels(["SZV", "QSE"], np.arange(2))
    assert settles_am(roots, dates, expiries, is_sp500=True).tolist() == [True, False]
