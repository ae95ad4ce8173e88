"""A split makes no false next-day price and no false return, and a real gap stays one."""

import numpy as np
import pandas as pd
import pytest

from skinns_cli.market.ingest import panel_of
from skinns_cli.market.settings import DataSettings
from tests.market.test_one_day import DAY, chain, listed

NEXT = DAY + pd.Timedelta(days=1)
STRIKES = np.arange(40, 181, 5.0)


def two_days(spot, strikes, factors=None):
    first = chain((30, 91), 120.0, STRIKES, 0.4)
    second = chain((29, 90), spot, strikes, 0.4, NEXT)
    if factors:
        first["cfadj"], second["cfadj"] = factors
    return listed(pd.concat([first, second]))


def cleaned(table, **settings):
    return panel_of(table, DataSettings(exercise="european", **settings).for_one_day())


@pytest.mark.parametrize(
    ("ratio", "strikes"),
    [
        (2, STRIKES / 2),
        (2, np.arange(20, 111, 5.0)),  # most are yesterday's strikes too, and some are newly listed
        (1.5, np.arange(30, 131, 5.0)),  # the vendor leaves out the adjusted contracts
        (0.5, STRIKES * 2),
        (1.25, STRIKES / 1.25),
    ],
)
def test_a_split_is_recognised(ratio, strikes):
    panel = cleaned(two_days(121.2 / ratio, strikes))
    before = panel.between(DAY, DAY)
    assert np.isnan(before.next_mid).all()
    np.testing.assert_allclose(before.next_spot, 121.2)
    np.testing.assert_allclose(panel.series("closes")[1], np.array([120, 121.2]) / ratio)
    assert list(panel.series("closes", DAY)[1]) == [120]
    assert panel.market([DAY], [30])[0] == 120


@pytest.mark.parametrize("side", ["call", "put", "both"])
def test_contracts_left_at_their_old_prices_do_not_hide_a_split(side):
    stale = chain((29, 90), 120.0, STRIKES[STRIKES > 90], 0.4, NEXT).assign(spot=60.0)
    table = pd.concat([two_days(60.0, np.arange(20, 91, 1.25)), listed(stale)])
    assert list(cleaned(table, side=side).series("closes")[1]) == [60, 60]


@pytest.mark.parametrize("strikes", [STRIKES, np.union1d(STRIKES, STRIKES / 2)])
@pytest.mark.parametrize("spot", [96.0, 150.0, 70.0, 80.0, 60.0, 48.0, 178.0])
def test_a_gap_on_earnings_a_crash_or_a_takeover_is_a_return(spot, strikes):
    panel = cleaned(two_days(spot, strikes))
    assert not np.isnan(panel.between(DAY, DAY).next_mid).any()
    assert list(panel.series("closes")[1]) == [120, spot]


def test_the_contracts_factors_show_a_small_split():
    before = cleaned(two_days(110.0, STRIKES, (1.0, 1.1))).between(DAY, DAY)
    assert np.isnan(before.next_mid).all()


@pytest.mark.parametrize(("spot", "factor"), [(60.0, 1), (110.0, 1.1)])
def test_the_factors_beside_the_closes_decide(tmp_path, spot, factor):
    closes = pd.DataFrame({"date": [DAY, NEXT], "close": [120, spot], "cfadj": [3, 3 * factor]})
    closes.to_csv(tmp_path / "secprd.csv")
    panel = cleaned(two_days(spot, STRIKES), spot=tmp_path / "secprd.csv")
    assert np.isnan(panel.between(DAY, DAY).next_mid).all() == (factor != 1)
    np.testing.assert_allclose(panel.series("closes")[1], [120 / factor, spot])
