import numpy as np
import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.market.panel import Panel
from skinns_cli.valuation.contract_list import read_contracts
from tests.market.vendor_files import market, run

DATED = "2019-05-01,2019-06-21"


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """On 1 May the spot is 1300.25, the rate 3% and the yield 2%. June's options are AM."""
    folder, tables = tmp_path_factory.mktemp("panel"), market(["2019-05-01"], ["2019-06-21"])
    tables["opprcd"]["am_settlement"] = 1
    run(folder, tables)
    return Panel(folder / "panel")


@pytest.fixture
def read(tmp_path, panel):
    def contracts(text, **options):
        (tmp_path / "book.csv").write_text(text.replace("|", "\n"))
        return read_contracts(tmp_path / "book.csv", "call", panel, **options)

    return contracts


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        *((name, "P") for name in ("right", "C/P", "cp", "Put/Call", "cp_flag", "OPTION TYPE")),
        ("side", " pe"),
        ("Art", "Put"),
        ("side,type,right", "BUY,OPT,P"),
        ("type,side", "European,put"),
        ("description", "SPXW  190621P01200000"),
    ],
)
def test_a_put_is_a_put_however_it_is_written(read, columns, cells):
    table = read(f"date,expiry,strike,{columns}|{DATED},1200,{cells}")
    assert table["side"].tolist() == ["put"]
    assert not any("fitted side" in note for note in table.attrs["notes"])


def test_what_was_assumed_ignored_and_taken_is_said(read):
    table = read(f"date,expiry,strike,spot,intrest|{DATED},1200,,0.05|{DATED},1210,1290,0.05")
    assert table.attrs["notes"] == [
        "Columns ignored: 'intrest'.",
        "No column gives the side, so each contract is a call, the fitted side.",
        "Taken from the fit's market data: spot for 1, rate for 2, dividend_yield for 2, "
        "AM settlement for 1 of 2 contracts.",
    ]
    assert table["spot"].tolist() == [1300.25, 1290]
    assert (table["maturity"] * 365).round(6).tolist() == [50, 51]


@pytest.mark.parametrize(
    "text",
    [
        "strike_price,T,cp,underlying_price,r,div_yield|1200,0.2,P,1180,0.0025,0.01",
        "strike_price,dte,cp,S,r,q|1200000,73,P,1180,0.25%,1 %",
        "K;maturity;cp;spot;Rate (%);q|1.200;0,2;P;1.180;0,25;1,0%",
        "date,id,spot,rate,q|2019-05-09,SPXW190721P01200000,1180,.0025,.01",
        "date,id,spot,rate,q|2019-05-09,.SPXW190721P1200,1180,.0025,.01",
    ],
)
def test_other_names_and_units(read, text):
    table = read(text)
    row = table[["strike", "maturity", "spot", "rate", "dividend_yield"]].iloc[0]
    assert row.tolist() == pytest.approx([1200, 0.2, 1180, 0.0025, 0.01])
    assert not any("ignored" in note or "panel" in note for note in table.attrs["notes"])


def test_a_root_or_a_flag_gives_the_settlement(read):
    by_root = read("date,symbol|2019-05-01,SPX190621C01210000|2019-05-01,SPXW190621C01210000")
    by_flag = read(f"date,expiry,strike,am_settlement|{DATED},1210,1|{DATED},1210,0")
    for table in (by_root, by_flag):
        assert (table["maturity"] * 365).round(6).tolist() == [50, 51]


def test_the_panels_mid_serves_its_own_side_only(read, panel):
    table = read(f"date,expiry,strike,cp|{DATED},1200,C|{DATED},1200,P", needs_mid=True)
    np.testing.assert_equal(table["mid"].to_numpy(), [panel.month("2019-05").mid[0], np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"date,expiry,strike,right|{DATED},1200,P|{DATED},1250,", "contract 2: right is missing"),
        (f"date,expiry,strike,side|{DATED},1200,buy", "contract 1: side is 'buy'"),
        (f"date,expiry,strike,desk|{DATED},1200,P", "'desk': 'P' may be a side"),
        ("date,cp,id|2019-05-01,C,SPX190621P01200000", "'id' says the opposite"),
        ("date;expiry;strike|01.05.2019;21.06.2019;1.200", "'1.200' may mark decimals or thou"),
        ("date\texpiry\tstrike|01/05/2019\t21/06/2019\t1.200", "'1.200' may mark decimals"),
        ("date,id|2019-06-20,SPX190621P01200000", "settles that morning"),
    ],
)
def test_doubtful_contracts_are_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_a_dataframe_needs_no_panel_and_is_left_as_it_was():
    given = pd.DataFrame(
        {
            "Expiry": pd.to_datetime(["2019-06-21", "2019-07-19"]),
            "strike": [1200, "1,250.5"],
            "right": pd.Categorical(["P", "C"]),
            "spot": 1300.0,
            "rate": [0.03, np.nan],
            "q": np.float32(0.02),
            "bid": 1.0,
            "ask": 2,
        },
        pd.DatetimeIndex(["2019-05-01 23:00"] * 2, tz="America/New_York", name="date"),
    )
    with pytest.raises(UserError, match="The DataFrame, contract 2: rate is missing"):
        read_contracts(given, "call")
    given = given.fillna({"rate": 0.03})
    before, table = given.copy(), read_contracts(given, "call")
    assert given.equals(before)
    assert table[["strike", "side", "dividend_yield", "mid"]].to_numpy().tolist() == [
        [1200, "put", 0.02, 1.5],
        [1250.5, "call", 0.02, 1.5],
    ]
    assert (table["maturity"] * 365).round(6).tolist() == [51, 79]
