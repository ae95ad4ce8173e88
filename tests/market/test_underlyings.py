"""One underlying at a time, known from an id, a ticker or a root."""

import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.division import divide
from skinns_cli.market.reading.stock_tables import cash_dividends
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.underlying import Underlying, is_adjusted, underlying_of
from skinns_cli.valuation.contract_list import read_contracts
from tests.market.test_layouts import read, symbols
from tests.market.vendor_files import counts, market, save


def chain(name, scale=1.0):
    """A day whose prices are `scale` times those of a market at 1300."""
    tables = market(["2019-05-01"], ["2019-06-28", "2019-09-30"])
    quotes = tables["opprcd"].merge(tables["secprd"]).rename(columns={"close": "spot"})
    quotes[["best_bid", "best_offer", "spot"]] *= scale
    quotes["strike_price"] = (scale * quotes["strike_price"]).round().astype(int)
    quotes = quotes.drop(columns=["secid", "optionid", "am_settlement"])
    return quotes.assign(ticker=name, root=name, occ=symbols(quotes, name), secid=ord(name[-1]))


def named_by(quotes, *columns):
    return quotes.drop(columns=list({"ticker", "root", "occ", "secid"} - set(columns)))


TWO = pd.concat([chain("AAA"), chain("BBB", 1.01)])


@pytest.mark.parametrize(
    ("columns", "secid"),
    [
        (["ticker"], "bbb"),
        (["root"], "BBB"),
        (["occ"], "BBB"),
        (["secid"], ord("B")),
        (["secid", "ticker"], "BBB"),
        (["secid", "occ"], "BBB"),
    ],
)
def test_close_spots_are_never_pooled_and_either_can_be_chosen(tmp_path, columns, secid):
    with pytest.raises(UserError, match=r"several underlyings.*data\.secid"):
        read(tmp_path, named_by(TWO, *columns))
    summary, panel = read(tmp_path, named_by(TWO, *columns), secid=secid)
    assert (counts(summary)["other security"], len(panel)) == (36, 18)
    assert panel.spot.tolist() == pytest.approx([1313.2525] * 18)


def test_a_name_that_nothing_can_match_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"data\.secid is AAA, but .* no column of ids"):
        read(tmp_path, named_by(chain("AAA")), secid="AAA")
    with pytest.raises(UserError, match=r"data\.secid is CCC, but .* holds AAA, BBB"):
        read(tmp_path, named_by(TWO, "occ"), secid="CCC")


@pytest.mark.parametrize("secid", ["SPX", "^SPX", 108105])
def test_xsp_is_not_spx_but_spxw_is(tmp_path, secid):
    both = pd.concat([chain("SPXW"), chain("XSP", 0.1)]).assign(ticker="SPX")
    with pytest.raises(UserError, match=r"\(SPX, XSP\)"):
        read(tmp_path, named_by(both, "occ", "ticker"))
    summary, panel = read(tmp_path, named_by(both, "occ", "ticker"), secid=secid, side="put")
    assert (summary.underlying, len(panel), panel.strike.min()) == ("S&P 500", 18, 1200)


def test_a_table_of_closes_is_selected_by_the_quotes_or_by_the_setting(tmp_path):
    closes = tmp_path / "closes.csv"
    closes.write_text("Date,Ticker,Close\n2019-05-01,AAA,1300.25\n2019-05-01,BBB,1313.25\n")
    quotes = chain("AAA").drop(columns="spot")
    for columns, secid in ((["occ"], None), ([], "AAA")):
        _, panel = read(tmp_path, named_by(quotes, *columns), spot=closes, secid=secid)
        assert set(panel.spot) == {1300.25}
    with pytest.raises(UserError, match=r"closes\.csv.*holds AAA, BBB"):
        read(tmp_path, named_by(quotes), spot=closes)
    closes.write_text("Date,Ticker,Close\n2019-05-01,BBB,1300.25\n")
    with pytest.raises(UserError, match="holds BBB, not the quotes' AAA"):
        read(tmp_path, named_by(quotes, "occ"), spot=closes)
    closes.write_text("Date,Close\n2019-05-01,1300.25\n")
    with pytest.raises(UserError, match="neither the quotes nor the closes"):
        read(tmp_path, named_by(quotes), spot=closes, secid="AAA")


@pytest.mark.parametrize(
    ("root", "columns"),
    [
        ("XYZ1", ["occ"]),
        ("XYZ1", ["root"]),
        ("XYZ1", ["occ", "ticker"]),
        ("ZTEST", ["occ", "ticker"]),
    ],
)
def test_an_adjusted_or_foreign_root_is_left_out_and_counted(tmp_path, root, columns):
    adjusted = chain(root).assign(ticker="XYZ", best_offer=lambda q: q.best_offer + 3)
    summary, panel = read(tmp_path, named_by(pd.concat([adjusted, chain("XYZ")]), *columns))
    assert (counts(summary)["non-standard"], len(panel)) == (18, 18)
    assert summary.hash == read(tmp_path, named_by(chain("XYZ"), *columns))[0].hash


@pytest.mark.parametrize(
    ("root", "underlying", "adjusted"),
    [
        ("SPXW", "SPX", False),
        ("AAPL7", "AAPL", True),
        ("2SPX", "SPX", True),
        ("BRK.B", "BRK.B", False),
        ("NIFTY25JAN26150CE", "NIFTY", False),
        ("SXB.CT", "", False),
        ("150000001", "", False),
    ],
)
def test_roots(root, underlying, adjusted):
    assert (underlying_of(root), is_adjusted(root)) == (underlying, adjusted)


def test_each_underlying_of_a_folder_gets_its_own_quotes_and_dividends(tmp_path):
    quotes = named_by(pd.concat([TWO, chain("CCC")]), "secid", "ticker")
    tables = {
        "opprcd": quotes.assign(date="01/05/2019", exdate=quotes.exdate.dt.strftime("%d/%m/%Y")),
        "idxdvd": pd.DataFrame({"secid": [ord("A")], "date": "2019-05-01", "rate": 2}),
        "distrd": pd.DataFrame({"secid": [ord("B"), 7], "ex_date": "2019-06-03", "amount": [1, 2]}),
    }
    data = save(tables, tmp_path / "data")
    index, stock, neither = divide(DataSettings(source=data), tmp_path / "copies").settings.values()
    assert pd.read_parquet(stock.quotes).ticker.tolist() == ["BBB"] * 36
    assert pd.read_parquet(stock.dividends).amount.tolist() == ["1"]
    assert (index.dividends, neither.dividends) == ([data / "idxdvd.csv"], "implied")
    assert stock.date_order == "day-first"


def test_a_stock_that_never_paid_has_an_empty_table_of_dividends(tmp_path):
    (path := tmp_path / "distrd.csv").write_text("secid,ex_date,amount,distr_type\n")
    assert cash_dividends([path], DataSettings(), Underlying())["amount"].size == 0


def test_a_book_holds_only_the_fits_underlying(tmp_path):
    def book(**columns):
        rows = {"date": "2019-05-01", "expiry": "2019-06-28", "strike": [1300, 1310]} | columns
        return read_contracts(rows, "call", Panel(tmp_path / "panel"))

    read(tmp_path, named_by(chain("AAA"), "occ"))
    assert len(book(ticker=["aaa", ""])) == len(book(secid=5)) == 2
    for other in ({"ticker": ["AAA", "BBB"]}, {"id": ["AAA190628C01300000", "BBB190628C01310000"]}):
        with pytest.raises(UserError, match=r"contract 2: underlying is 'BBB'\. The fit is of AAA"):
            book(**other)
    with pytest.raises(UserError, match=r"contract 1: root is 'AAA1'.*adjusted"):
        book(root="AAA1")
    read(tmp_path, named_by(chain("AAA")))
    with pytest.raises(UserError, match=r"underlying is 'BBB'\. Others are on AAA"):
        book(ticker=["AAA", "BBB"])


def test_a_list_may_name_more_underlyings_than_the_files_hold(tmp_path):
    data = save({"opprcd": named_by(chain("AAA"), "ticker")}, tmp_path / "data")
    found = divide(DataSettings(source=data, secid=["AAA", "BBB"]), tmp_path / "copies")
    assert list(found.settings) == ["AAA"] and [name for name, _ in found.refusals] == ["BBB"]
    assert found.settings["AAA"].quotes
