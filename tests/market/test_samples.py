"""Dates, weekdays, both sides and forwards by parity."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from skinns_cli.common.errors import UserError
from skinns_cli.market.calendar import trading_days
from skinns_cli.market.filter_settings import Filters, TrainingFilters
from skinns_cli.market.panel import Panel
from skinns_cli.market.parity import puts_as_calls
from skinns_cli.market.settings import DataSettings
from skinns_cli.models.hedging import scaled_gains
from tests.market.vendor_files import YIELD, counts, market, run

DAYS = pd.to_datetime(trading_days("2008-03-03", "2008-04-11"))


def forwards(panel):
    return panel.spot * np.exp((panel.rate - panel.dividend_yield) * panel.maturity)


def test_start_and_end_give_the_panel_of_a_shorter_file_and_keep_the_closes(tmp_path):
    tables = market(DAYS)
    tables["secprd"].loc[2, "close"] *= 1.1  # a fault outside the dates is no reason to refuse
    summary, _ = run(tmp_path, tables, start="2008-03-12", end=20080402)
    assert len(Panel(tmp_path / "panel").series("closes")[0]) == len(DAYS)
    assert counts(summary)["outside dates"] == 27 * 14
    quotes = tables["opprcd"]
    shorter = {"opprcd": quotes[quotes.date.between("2008-03-12", "2008-04-02")]}
    assert summary.hash == run(tmp_path, shorter)[0].hash


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"start": "2009-01-01", "end": "2008-01-01"}, "comes before"),
        ({"start": "12/03/2008"}, "2005-04-12"),
        ({"weekdays": [3]}, "Wed"),
    ],
)
def test_faulty_dates(settings, words):
    with pytest.raises(ValidationError, match=words):
        DataSettings(**settings)


@pytest.mark.parametrize("weekdays", ["Wed", "wednesdays", ["WEDNESDAY"]])
def test_a_wednesdays_hedge_closes_on_thursday(tmp_path, weekdays):
    _, whole = run(tmp_path, market(DAYS))
    summary, panel = run(tmp_path, weekdays=weekdays)
    wednesdays = whole[pd.to_datetime(whole.date).dt.day_name() == "Wednesday"]
    pd.testing.assert_frame_equal(panel, wednesdays.reset_index(drop=True))
    assert (set(panel.next_days), summary.holding_days, summary.gaps) == ({1}, 1, [])


def test_a_file_of_wednesdays_reports_its_holding_period(tmp_path):
    summary, panel = run(tmp_path, market(DAYS[DAYS.day_of_week == 2]))
    assert (summary.holding_days, set(panel.next_days.dropna())) == (5, {7})
    assert "held for 5 trading days" in summary.describe()


def test_both_and_otm_are_made_of_the_two_sides(tmp_path):
    tables = market()
    sides = pd.concat([run(tmp_path, tables, side=side)[1] for side in ("call", "put")])
    sides = sides.sort_values(["date", "maturity", "strike"], kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(run(tmp_path, side="both")[1], sides)
    summary, otm = run(tmp_path, side="otm")
    expected = sides[(sides.strike < forwards(sides)) == (sides.side == "put")]
    pd.testing.assert_frame_equal(otm, expected.reset_index(drop=True))
    assert counts(summary) == {"read": 540, "in the money": 270, "kept": 270}


@pytest.mark.parametrize("settings", [{"side": "both"}, {"side": "otm"}, {"rates": "implied"}])
def test_a_file_of_calls_cannot_give_what_needs_puts(tmp_path, settings):
    tables = market()
    tables["opprcd"] = tables["opprcd"].query("cp_flag == 'C'")
    with pytest.raises(UserError, match=rf"opprcd\.csv.*data\.{next(iter(settings))}"):
        run(tmp_path, tables, **settings)


def test_puts_become_the_calls_of_their_strikes_with_the_same_hedging_error(tmp_path):
    run(tmp_path, market(), side="both")
    panel, march = Panel(tmp_path / "panel"), np.datetime64("2008-03")
    quoted = panel.month(march)
    calls, is_put = puts_as_calls(quoted), quoted.is_put
    for name in ("mid", "next_mid"):
        np.testing.assert_allclose(
            getattr(calls, name)[is_put], getattr(quoted, name)[~is_put], atol=0.011
        )
    put_delta = 0.4 - is_put * np.exp(-quoted.dividend_yield * quoted.maturity)
    errors = scaled_gains(calls).error(0.4), scaled_gains(quoted).error(put_delta)
    np.testing.assert_allclose(*errors, atol=1e-12)


def test_parity_finds_the_forward_despite_a_late_close_and_a_wrong_yield(tmp_path):
    tables = market()
    _, true = run(tmp_path, tables)
    tables["secprd"].loc[3, "close"] *= 1.004
    summary, panel = run(tmp_path, tables, forward="parity", dividends=0)
    np.testing.assert_allclose(forwards(panel), forwards(true), atol=0.01)
    assert summary.forward == "parity"
    assert "not out of sample" in summary.describe()
    found = Panel(tmp_path / "panel").market(panel.date, (365 * panel.maturity).round())[2]
    np.testing.assert_allclose(found, panel.dividend_yield)


def test_an_expiry_without_puts_follows_its_neighbours_and_a_day_without_any_takes_carry(tmp_path):
    tables = market()
    _, true = run(tmp_path, tables)
    tables["secprd"].loc[3, "close"] *= 1.004
    quotes = tables["opprcd"]
    unpaired = (quotes.exdate == "2008-12-20") | (quotes.date == "2008-03-26")
    tables["opprcd"] = quotes[(quotes.cp_flag == "C") | ~unpaired]
    _, panel = run(tmp_path, tables, forward="parity")
    np.testing.assert_allclose(forwards(panel), forwards(true), atol=0.02)
    assert set(panel.dividend_yield[panel.date == "2008-03-26"]) == {YIELD}


def test_later_days_do_not_reach_a_parity_forward(tmp_path):
    tables = market()
    _, before = run(tmp_path, tables, forward="parity", side="otm")
    quotes = tables["opprcd"]
    quotes.loc[(quotes.date > "2008-03-25") & (quotes.cp_flag == "P"), "best_offer"] += 2
    _, after = run(tmp_path, tables, forward="parity", side="otm")
    early = [panel.loc[panel.date <= "2008-03-25", :"mid"] for panel in (before, after)]
    pd.testing.assert_frame_equal(*early)
    assert not np.allclose(before.dividend_yield.iloc[-1], after.dividend_yield.iloc[-1])


def test_training_filters_only_narrow_the_panels():
    panel = Filters(max_days=700, min_price=1, max_moneyness=1.1)
    assert TrainingFilters().within(panel) == panel
    narrowed = TrainingFilters(preset="liquid", min_days=14, min_volume=0).within(panel)
    assert (narrowed.min_days, narrowed.max_days) == (14, 700)
    expected = Filters(preset="liquid", min_price=1, max_moneyness=1.1, min_volume=0)
    assert narrowed.in_force() == expected.in_force()
    assert "min_bid" not in narrowed.chosen()
