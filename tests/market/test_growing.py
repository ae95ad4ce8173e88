"""When the data grows or is corrected, ingest reads little and gives what a fresh start would."""

import numpy as np
import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.market.calendar import trading_days
from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading import chains
from skinns_cli.market.settings import DataSettings
from tests.market.vendor_files import market

DAYS = pd.to_datetime(trading_days("2008-02-25", "2008-04-03"))
PRICES = ["best_bid", "best_offer"]


@pytest.fixture
def opened(monkeypatch):
    """The names of the quote files that are read."""
    names, open_quotes = [], chains.open_quotes
    monkeypatch.setattr(
        chains, "open_quotes", lambda path, *a: names.append(path.stem) or open_quotes(path, *a)
    )
    return names


def save(folder, **tables):
    (folder / "data").mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_parquet(folder / "data" / f"{name}.parquet")


def through(tables, day):
    return {name: table[table.date <= day] for name, table in tables.items()}


def made(folder, name="panel", **settings):
    ingest(DataSettings(source=folder / "data", **settings), folder / name)
    return Panel(folder / name)


def assert_as_if_fresh(folder, **settings):
    made(folder, "fresh", **settings)
    names = [{path.name for path in (folder / name).iterdir()} for name in ("panel", "fresh")]
    assert names[0] == names[1]
    for name in names[0] - {"_state.json", "_checkpoint.npz"}:
        assert (folder / "panel" / name).read_bytes() == (folder / "fresh" / name).read_bytes(), (
            name
        )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"side": "put", "dividends": "implied", "weekdays": "Mon,Tue"},
        {"side": "otm", "forward": "parity", "rates": "implied", "exercise": "american"},
    ],
)
def test_each_new_day_reads_only_its_own_file(tmp_path, opened, settings):
    tables = market(DAYS)
    quotes = tables.pop("opprcd")
    quotes.loc[quotes.index % 400 == 21, PRICES] *= 3
    save(tmp_path, opprcd0=quotes[quotes.date < "2008-03-31"], **through(tables, "2008-03-28"))
    before = made(tmp_path, **settings).hash_of(DAYS[0], "2008-03-28")
    for day in ("2008-03-31", "2008-04-01"):
        save(tmp_path, **{f"opprcd{day}": quotes[quotes.date == day]}, **through(tables, day))
        panel = made(tmp_path, **settings)
    assert opened == ["opprcd0", "opprcd2008-03-31", "opprcd2008-04-01"]
    assert panel.hash_of(DAYS[0], "2008-03-28") == before
    assert_as_if_fresh(tmp_path, **settings)


def test_a_file_that_grew_is_read_once_and_old_months_stay(tmp_path, opened):
    tables = market(DAYS)
    save(tmp_path, **through(tables, "2008-04-01"))
    old = made(tmp_path)
    hashes = [old.hash_of("2008-04-01", "2008-04-01", hedges=hedges) for hedges in (False, True)]
    written = (tmp_path / "panel" / "2008-03.parquet").stat().st_mtime_ns
    save(tmp_path, **tables | {"opprcd": tables["opprcd"][::-1]})
    new = made(tmp_path)
    assert opened == ["opprcd"] * 2
    assert (tmp_path / "panel" / "2008-03.parquet").stat().st_mtime_ns == written
    assert new.hash_of("2008-04-01", "2008-04-01") == hashes[0]
    assert new.hash_of("2008-04-01", "2008-04-01", hedges=True) != hashes[1]
    assert_as_if_fresh(tmp_path)


@pytest.mark.parametrize("change", ["quote", "swap", "close", "rate", "removed day", "copied day"])
def test_a_correction_starts_again_from_the_day_before(tmp_path, opened, change):
    tables, day = market(DAYS), pd.Timestamp("2008-03-24")
    quotes = tables.pop("opprcd")
    early, late = quotes[quotes.date < "2008-03-10"], quotes[quotes.date >= "2008-03-10"].copy()
    save(tmp_path, opprcd1=early, opprcd2=late, **tables)
    before = made(tmp_path).days
    rows = late.index[late.date == day]
    if change == "quote":
        late.loc[rows[4], "best_bid"] += 0.05
    elif change == "swap":
        late.loc[rows[[4, 5]], PRICES] = late.loc[rows[[5, 4]], PRICES].to_numpy()
    elif change == "removed day":
        late = late.drop(rows)
    elif change == "copied day":
        late.loc[rows, PRICES] = late.loc[late.date == "2008-03-20", PRICES].to_numpy()
    else:
        table = tables["secprd" if change == "close" else "zerocd"]
        table.loc[table.date == day, change] += 0.1
    save(tmp_path, opprcd2=late, **tables)
    after = made(tmp_path).days
    assert opened.count("opprcd1") == 1
    assert list(before["date"][~np.isin(before["prices"], after["prices"])]) == [day]
    assert_as_if_fresh(tmp_path)


def test_a_new_file_is_checked_against_the_old_ones(tmp_path):
    tables = market(DAYS)
    quotes = tables.pop("opprcd")
    old, new = quotes[quotes.date < DAYS[-1]], quotes[quotes.date == DAYS[-1]]
    save(tmp_path, opprcd1=old, **tables)
    made(tmp_path)
    save(tmp_path, opprcd2=new.assign(secid=5))
    with pytest.raises(UserError, match="several underlyings"):
        made(tmp_path)
    save(tmp_path, opprcd2=old[old.date == DAYS[-2]].assign(date=DAYS[-1]))
    assert made(tmp_path).dates[-1] == DAYS[-2]
    save(tmp_path, opprcd2=new)
    assert made(tmp_path).dates[-1] == DAYS[-1]
    assert_as_if_fresh(tmp_path)


def test_bad_days_are_skipped_with_their_reasons(tmp_path):
    tables, skipping = market(DAYS), {"bad_days": "skip", "side": "otm", "forward": "parity"}
    quotes, closes = tables["opprcd"], tables["secprd"]
    quotes.loc[quotes.date == DAYS[3], PRICES] *= 100
    closes.loc[6, "close"] *= 1.08
    quotes.loc[quotes.date == DAYS[15], "exdate"] = DAYS[15]
    twin = quotes[quotes.date == DAYS[12]].head(1).assign(best_offer=500.0)
    tables = tables | {"opprcd": pd.concat([quotes, twin]), "secprd": closes.drop(9)}
    save(tmp_path, **through(tables, DAYS[6]))
    made(tmp_path, **skipping)
    save(tmp_path, **tables)
    panel = made(tmp_path, **skipping)
    reasons = {3: "index points", 6: "contradict", 9: "no spot", 12: "duplicates", 15: "expired"}
    assert len(panel.summary.bad_days) == len(DAYS) - len(panel.dates) == len(reasons)
    for at, words in reasons.items():
        assert words in panel.summary.bad_days[str(DAYS[at].date())]
    assert_as_if_fresh(tmp_path, **skipping)


def test_a_style_that_a_new_day_shows_applies_to_the_old_ones(tmp_path):
    tables = {
        name: t.drop(columns="secid", errors="ignore") for name, t in market(DAYS[3:7]).items()
    }
    quotes = tables.pop("opprcd").query("exdate < '2008-05'")
    del tables["idxdvd"]
    save(tmp_path, opprcd1=quotes[quotes.date < DAYS[6]], **tables)
    assert made(tmp_path, dividends=0.02).summary.exercise == "european"
    save(tmp_path, opprcd2=quotes[quotes.date == DAYS[6]].assign(exercise_style="A"))
    assert made(tmp_path, dividends=0.02).summary.exercise == "american"
    assert_as_if_fresh(tmp_path, dividends=0.02)
