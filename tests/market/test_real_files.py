"""Vendors' files as users saved them."""

import numpy as np
import pandas as pd
import pytest

from skinns_cli.market.reading.series import SeriesReader
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.underlying import Underlying
from tests.market.vendor_files import counts, run

EVERY_MATURITY = {"min_days": 0, "max_days": 9999}


@pytest.fixture
def layouts(real_data):
    return real_data / "layouts"


def one_day(tmp_path, quotes, date, close, **settings):
    (tmp_path / "spot.csv").write_text(f"date,close\n{date},{close}\n")
    given = {"source": quotes, "spot": tmp_path / "spot.csv", "rates": 0.02, "dividends": 0}
    return run(tmp_path, **given | settings)


def test_spx_and_spxw_are_different_contracts(tmp_path, layouts):
    day = (tmp_path, layouts / "wrds-web-opprcd.csv.gz", "2023-02-28", 3970.15)
    summary, _ = one_day(*day)
    assert (counts(summary)["read"], summary.quotes) == (18_382, 7_639)
    sides = [one_day(*day, side=side, filters=EVERY_MATURITY)[1] for side in ("call", "put")]
    assert sum(panel.duplicated(["expiry", "strike"]).sum() for panel in sides) == 2_796
    assert not any(p.duplicated(["expiry", "strike", "am_settlement"]).any() for p in sides)


def test_wrds_python_files(tmp_path, layouts):
    rates, dividends = (layouts / f"wrds-python-{name}.csv" for name in ("zerocd", "idxdvd"))
    day = (tmp_path, layouts / "wrds-python-opprcd.csv", "2017-12-19", 2681.47)
    _, panel = one_day(*day, rates=rates, dividends=dividends)
    assert (len(panel), panel.strike.max() < 4000) == (448, True)
    assert panel.rate.between(0.01, 0.02).all()
    assert panel.dividend_yield.between(0.01, 0.02).all()


def test_excel_with_labels_and_strikes_in_points(tmp_path, layouts):
    path = layouts / "wrds-excel-labels.xlsx"
    _, panel = one_day(tmp_path, path, "2020-11-25", 3629.65, side="call", filters=EVERY_MATURITY)
    assert sorted(panel.strike) == sorted(pd.read_excel(path)["Strike"])


@pytest.mark.parametrize(
    ("name", "rates", "bid", "spot"),
    [
        ("cboe-datashop.csv", "treasury-par-curve.csv", "bid_eod", "underlying_bid_eod"),
        ("optionsdx-nvda.csv.gz", "fred-DGS3MO.csv", "C_BID", "UNDERLYING_LAST"),
    ],
)
def test_vendors_with_the_spot_in_the_file(tmp_path, layouts, name, rates, bid, spot):
    files = {"rates": layouts / rates, "vix": layouts / "cboe-VIX_History.csv"}
    summary, panel = run(tmp_path, source=layouts / name, dividends=0, **files)
    raw = pd.read_csv(layouts / name)
    mids = (raw[bid] + raw[bid.replace("bid", "ask").replace("BID", "ASK")]) / 2
    assert set(panel.mid.round(4)) <= set(mids.round(4))
    assert set(panel.spot) == set(raw[spot])
    assert summary.has_vix
    assert panel.rate.between(0.001, 0.02).all()


def test_a_chain_named_by_occ_symbols(tmp_path, real_data):
    summary, panel = run(tmp_path, source=real_data / "spx-chain-2019")
    assert summary.next_day_share > 0.9
    morning = pd.to_datetime(panel.expiry[panel.am_settlement]).dt
    assert (set(morning.day_name()), set((morning.day - 1) // 7)) == ({"Friday"}, {2})


def test_symbols_agree_with_optionmetrics_flag(tmp_path, layouts):
    pd.read_csv(layouts / "wrds-web-opprcd.csv.gz").drop(
        columns=["am_settlement", "optionid"]
    ).to_parquet(tmp_path / "bare.parquet")
    flagged, bare = (
        one_day(tmp_path, path, "2023-02-28", 3970.15, filters=EVERY_MATURITY)[0].hash
        for path in (layouts / "wrds-web-opprcd.csv.gz", tmp_path / "bare.parquet")
    )
    assert bare == flagged


def test_datashops_old_roots_are_am(tmp_path, layouts):
    _, panel = run(tmp_path, source=layouts / "cboe-datashop.csv", rates=0.01, dividends=0.016)
    assert panel.am_settlement.all()
    assert set(panel.maturity[panel.expiry == "2004-01-16"] * 365) == {13}


def test_optionsdx_blank_volumes(tmp_path, layouts):
    source = layouts / "optionsdx-nvda.csv.gz"
    assert run(tmp_path, source=source, rates=0.003, dividends=0, filters="liquid")[0].quotes == 878


def test_cboes_quote_table(tmp_path, layouts):
    source = layouts / "cboe-quote-table.csv.gz"
    _, panel = run(tmp_path, source=source, rates=0.04, dividends=0.017)
    assert (set(panel.date), set(panel.spot.round(2))) == ({"2022-12-12"}, {3990.56})
    raw = pd.read_csv(source, skiprows=3)
    assert set(panel.mid.round(4)) <= set(((raw.Bid + raw.Ask) / 2).round(4))


def test_nse_bhavcopy(tmp_path, layouts):
    source, columns = layouts / "nse-bhavcopy.csv.gz", {"mid": "SttlmPric"}
    found = counts(run(tmp_path, source=source, columns=columns, rates=0.065, dividends=0.01)[0])
    assert (found["read"], found["puts"], found["futures"]) == (775 + 790 + 3, 790, 3)


def test_small_tables(layouts):
    reader = SeriesReader(DataSettings(), [])
    curves = reader.rates([layouts / "wrds-sas-dates-zerocd.csv"])
    assert (str(curves.dates[0]), str(curves.dates[-1])) == ("1996-01-02", "1996-01-16")
    closes = reader.spot([layouts / "yahoo-AAPL.csv"], Underlying()).values
    np.testing.assert_allclose(closes, pd.read_csv(layouts / "yahoo-AAPL.csv")["Close"])


def test_bond_holidays_take_the_previous_curve(tmp_path, real_data):
    summary, panel = run(tmp_path, source=real_data / "spx-2003-2010")
    curves = pd.read_parquet(real_data / "spx-2003-2010" / "zerocd.parquet").astype({"date": str})
    holidays = set(panel.date) - set(curves.date)
    assert (len(holidays), len(summary.month_quotes), summary.gaps) == (15, 96, [])
    for date, quotes in panel[panel.date.isin(holidays)].groupby("date"):
        curve = curves[curves.date == curves.date[curves.date < date].max()]
        expected = np.interp(quotes.maturity * 365, curve.days, curve.rate / 100)
        np.testing.assert_allclose(quotes.rate, expected, atol=1e-10)
