"""Each refusal names the file, the column, a value and the remedy."""

import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from pydantic import ValidationError

from skinns_cli.common.errors import UserError
from skinns_cli.market.settings import DataSettings
from tests.market.vendor_files import market, run, save


def refused(tmp_path, tables, words, **settings):
    with pytest.raises(UserError) as refusal:
        run(tmp_path, tables, **settings)
    assert [word for word in words if word not in str(refusal.value)] == []


def times(column, factor):
    return lambda table: table.assign(**{column: table[column] * factor})


def without(*columns):
    return lambda table: table.drop(columns=list(columns))


def cell(column, value):
    return lambda table: table.assign(**{column: [value, *table[column].astype(str)[1:]]})


def conflict(column):
    return lambda table: pd.concat([table, times(column, 2)(table.head(1))])


FAULTS = [
    ("opprcd", times("strike_price", 0.01), ["strike_price", "13000", "thousandths"]),
    ("opprcd", times("best_offer", 100), ["best_bid", "index points"]),
    ("opprcd", without("best_offer"), ["best_offer", "data.columns.ask"]),
    ("opprcd", without("exdate"), ["exdate", "data.columns.expiry"]),
    ("opprcd", without("cp_flag"), ["data.side"]),
    ("opprcd", cell("cp_flag", "X"), ["cp_flag", "'X'"]),
    ("opprcd", cell("best_bid", "1.2.3"), ["best_bid", "'1.2.3'"]),
    ("opprcd", cell("best_bid", "1,5"), ["best_bid", "is not a number"]),
    ("opprcd", cell("date", "2008-02-30"), ["date", "'2008-02-30'"]),
    ("opprcd", cell("date", "March 2008"), ["date", "'March 2008'"]),
    ("opprcd", cell("date", "39525"), ["date", "'39525'"]),
    ("opprcd", cell("date", ""), ["date", "no date"]),
    ("opprcd", cell("secid", 5), ["secid", "108105, 5", "data.secid"]),
    ("opprcd", conflict("best_offer"), ["best_offer", "2008-03-18", "1200", "conflicting"]),
    ("opprcd", lambda table: table.head(0), ["empty"]),
    ("secprd", lambda table: table.drop(index=1), ["2008-03-19", "data.spot"]),
    ("secprd", lambda table: table.assign(secid=5), ["secid", "108105"]),
    ("secprd", conflict("close"), ["2008-03-18", "1300.25", "conflicting"]),
    ("zerocd", times("rate", 0.01), ["'rate'", "0.03", "data.rate_unit"]),
    ("zerocd", times("rate", 100), ["'rate'", "300", "percent"]),
    ("zerocd", times("rate", 5), ["15.00%", "parity"]),
    ("zerocd", lambda table: table.head(2), ["stale", "2008-03-18", "2008-03-31"]),
    ("zerocd", lambda table: table[2:], ["no date before", "2008-03-18"]),
    ("idxdvd", times("rate", 0.01), ["'rate'", "0.02", "data.dividend_unit"]),
    ("vix", times("vix", 0.01), ["'vix'", "0.255", "points"]),
]


@pytest.mark.parametrize(("name", "spoil", "words"), FAULTS)
def test_faulty_table(tmp_path, name, spoil, words):
    tables = market()
    refused(tmp_path, tables | {name: spoil(tables[name])}, [f"{name}.csv", *words])


@pytest.mark.parametrize(
    ("column", "need"),
    [
        ("strike_price", "a strike"),
        ("exdate", "an expiry"),
        ("cp_flag", "a side"),
        ("best_offer", "a mid, or both a bid and an ask"),
    ],
)
def test_an_empty_column_is_named(tmp_path, column, need):
    tables = market()
    tables["opprcd"][column] = None
    refused(tmp_path, tables, ["opprcd.csv", f"no row has {need}"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"secid": 7}, ["data.secid is 7", "108105"]),
        ({"columns": {"bid": "Geld"}}, ["'Geld'", "data.columns.bid"]),
        ({"rates": "absent.csv"}, ["data.rates", "absent.csv"]),
        ({"source": "absent"}, ["absent", "does not exist"]),
        ({"filters": {"min_days": 300}}, ["No call", "270 maturity", "data.filters"]),
    ],
)
def test_faulty_setting(tmp_path, settings, words):
    refused(tmp_path, market(), words, **settings)


@pytest.mark.parametrize(
    ("name", "key"),
    [("opprcd", "quotes"), ("secprd", "spot"), ("zerocd", "rates"), ("idxdvd", "dividends")],
)
def test_missing_table_is_never_replaced_by_a_default(tmp_path, name, key):
    tables = market()
    del tables[name]
    refused(tmp_path, tables, [name, f"data.{key}"])


@pytest.mark.parametrize("kept", [0, 0.55])
@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".csv.zip", ".parquet", ".dta", ".xlsx"])
def test_empty_or_truncated_file(tmp_path, suffix, kept):
    tables = market(["2008-03-18"])
    quotes, path = tables.pop("opprcd"), save(tables, tmp_path / "data") / f"opprcd{suffix}"
    writers = {".parquet": quotes.to_parquet, ".dta": quotes.to_stata, ".xlsx": quotes.to_excel}
    writers.get(suffix, quotes.to_csv)(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    refused(tmp_path, {}, [path.name, "truncated" if kept else "empty"])


def test_unsettled_day_order_needs_the_setting(tmp_path):
    tables = market(["2021-02-01"], ["2021-06-04"])
    save(tables, tmp_path / "data", write=lambda t, path: t.to_csv(path, date_format="%d/%m/%Y"))
    refused(tmp_path, {}, ["'01/02/2021'", "data.date_order"])
    assert run(tmp_path, date_order="day-first")[0].first_date == "2021-02-01"


def test_comma_that_may_mark_thousands(tmp_path):
    tables = market()
    tables["secprd"]["close"] = "1,300"
    refused(tmp_path, tables, ["secprd.csv", "'1,300'", "thousands"])


def test_wrong_side_for_a_file_without_one(tmp_path):
    tables = market()
    tables["opprcd"] = tables["opprcd"].query("cp_flag == 'C'").drop(columns="cp_flag")
    refused(tmp_path, tables, ["data.side"], side="put")


def test_low_rates_are_believed_if_the_prices_or_the_user_say_so(tmp_path):
    tables = market(rate=0.001)
    assert run(tmp_path, tables)[1].rate[0] == 0.001
    tables["opprcd"] = tables["opprcd"].query("cp_flag == 'C'")
    refused(tmp_path, tables, ["data.rate_unit"])
    assert run(tmp_path, rate_unit="percent")[1].rate[0] == 0.001


def test_filter_without_its_column(tmp_path):
    tables = market()
    tables["opprcd"] = tables["opprcd"].drop(columns="volume")
    assert "min_volume is skipped" in run(tmp_path, tables, filters="liquid")[0].describe()
    refused(tmp_path, {}, ["volume", "data.filters.min_volume"], filters={"min_volume": 5})


def test_constant_in_percent():
    with pytest.raises(ValidationError, match=r"write 0\.05 for 5%"):
        DataSettings(rates=5)


def test_refusal_early_in_a_long_archive_lets_python_exit_cleanly(tmp_path):
    path = tmp_path / "long.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("long.csv", "price\n1.5\nabc\n" + "2.5\n" * 10**7)
    code = (
        "import pathlib, sys; from skinns_cli.market.reading.tables import Column, open_tables; "
        "open_tables(pathlib.Path(sys.argv[1]), {'price': Column('number')})[0].frame()"
    )
    ended = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert (ended.returncode, "'abc' is not a number" in ended.stderr) == (1, True)
