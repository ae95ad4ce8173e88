"""`skinns surface` on two small stocks with flat smiles, whose every number is known."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from skinns_cli.api import load_study, price_contracts
from skinns_cli.common.errors import UserError
from skinns_cli.execution import slurm
from skinns_cli.execution.store import StoredBlock
from skinns_cli.market.reading import division
from tests.command import skinns

DAYS = ["2024-03-04", "2024-03-05", "2024-03-06"]
MIDDLE = pd.Timestamp(DAYS[1])
STOCKS = {"AAA": (100, 0.2), "BBB": (101, 0.4)}  # the spot, and the first day's volatility
RATE, DAILY_RISE = 0.04, 0.02
FILES = ("surfaces.parquet", "moments.csv", "forwards.csv", "quality.csv")


def volatility_of(table):
    first = table["underlying"].map(lambda name: STOCKS[name][1])
    return first + DAILY_RISE * table["date"].astype(str).map(DAYS.index)


def chain(date, ticker):
    spot = STOCKS[ticker][0]
    levels = [["2024-03-28", "2024-06-28", "2025-03-28"], ["C", "P"], np.arange(70, 141, 5)]
    rows = pd.MultiIndex.from_product(levels).to_frame(False, ["expiry", "right", "strike"])
    rows = rows.assign(date=date, underlying=ticker, spot=spot, style="E")
    years = (pd.to_datetime(rows.expiry) - pd.Timestamp(date)).dt.days / 365
    cash, deviation = rows.strike * np.exp(-RATE * years), volatility_of(rows) * np.sqrt(years)
    d1 = np.log(spot / cash) / deviation + deviation / 2
    price = spot * ndtr(d1) - cash * ndtr(d1 - deviation) + (rows.right == "P") * (cash - spot)
    return rows.assign(bid=price - 0.01, ask=price + 0.01).query("bid > 0")


def save(folder, days=DAYS, spoil=lambda rows: rows):
    folder.mkdir(exist_ok=True)
    for date in days:
        rows = spoil(pd.concat(chain(date, ticker) for ticker in STOCKS))
        rows.to_csv(folder / f"{date}.csv", index=False)
    return folder


def surface(data, output, *more):
    return skinns("surface", "--data", data, "--output", output, *more)


def files(output):
    return [(output / "results" / name).read_bytes() for name in FILES]


@pytest.fixture(scope="module", autouse=True)
def without_pages(without_workers):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("skinns_cli.pipeline.runner.write_report", lambda *_: None)
        yield


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    root = tmp_path_factory.mktemp("surfaces")
    surface(save(root / "data"), root / "out")
    return root / "out"


def test_the_files_hold_each_days_own_market(whole):
    study = load_study(whole)
    grid, moments, forwards, quality = (getattr(study, name.split(".")[0]) for name in FILES)
    assert list(grid)[:8] == [
        *("underlying", "date", "days", "delta", "cp_flag"),
        *("impl_volatility", "impl_strike", "impl_premium"),
    ]
    assert len(grid) == 2 * 3 * 11 * 34
    quoted = grid[~grid.extrapolated]
    np.testing.assert_allclose(quoted.impl_volatility, volatility_of(quoted), atol=1e-3)
    assert grid.extrapolated[grid.days == 730].all()
    np.testing.assert_allclose(moments.vix, 100 * volatility_of(moments), rtol=0.01)
    spots = forwards.underlying.map(lambda name: STOCKS[name][0])
    np.testing.assert_allclose(forwards.forward, spots * np.exp(RATE * forwards.maturity), 1e-4)
    assert set(zip(quality.inside, quality.arbitrage, quality.status, strict=True)) == {
        (1, 0, "ok")
    }


def test_any_day_of_any_underlying_can_be_priced(whole, tmp_path):
    book = pd.DataFrame({"date": DAYS[::-1] * 2, "underlying": ["BBB", "AAA"] * 3}, list("abcdef"))
    book = book.assign(expiry="2024-05-17", strike=103, side="put")
    priced = price_contracts(whole, "Surface", "latest", book)
    np.testing.assert_allclose(priced.implied_volatility, volatility_of(book), atol=1e-3)
    assert priced.underlying.equals(book.underlying)

    book.drop(columns=["date", "underlying"]).to_csv(path := tmp_path / "book.csv")
    named = ("--underlying", "bbb", "--date", DAYS[1], "--to", tmp_path / "priced.csv")
    skinns("price", "--output", whole, path, *named)
    fit = load_study(whole).model("Surface", DAYS[1], "BBB")
    for table in (pd.read_csv(named[-1]), fit.price(path)):
        np.testing.assert_allclose(table.implied_volatility, 0.42, atol=1e-3)
    stored = load_study(whole).surfaces.query("underlying == 'BBB' and date == @MIDDLE")
    np.testing.assert_array_equal(fit.grid().impl_premium, stored.impl_premium)

    for change, message in (
        ({"date": "2024-03-01"}, "contract 2: .* no surface of AAA on 2024-03-01"),
        ({"underlying": "CCC"}, "no fits of Surface to 'CCC'"),
        ({"underlying": ""}, "2 underlyings"),
        ({"strike": [1, 1, 1, -1, 1, 1]}, "contract 4: strike"),
    ):
        with pytest.raises(UserError, match=message):
            price_contracts(whole, "Surface", "latest", book.assign(**change))


def test_an_evening_reads_and_fits_only_the_new_day(whole, tmp_path, monkeypatch):
    data, output = save(tmp_path / "data", DAYS[:2]), tmp_path / "out"
    surface(data, output)
    read, fitted, partition, add = [], [], division.partition, StoredBlock.add
    monkeypatch.setattr(division, "partition", lambda *a: read.append(1) or partition(*a))
    monkeypatch.setattr(StoredBlock, "add", lambda *a: fitted.extend(a[1]) or add(*a))
    save(data, DAYS[2:])
    skinns("surface", "--output", output)
    assert (len(read), [record.window for record in fitted]) == (1, [3, 3])
    assert files(output) == files(whole)

    save(data, DAYS[:1], lambda rows: rows.assign(ask=rows.ask + 0.01 * (rows.underlying == "BBB")))
    with pytest.raises(UserError, match=r"BBB: .* add --overwrite"):
        skinns("surface", "--output", output)
    skinns("surface", "--output", output, "--overwrite")
    assert [record.window for record in fitted[2:]] == [1]


@pytest.mark.slow
def test_shards_spans_and_an_interrupted_run_give_the_same_files(whole, tmp_path):
    data, output = whole.parent / "data", tmp_path / "out"
    assert "Other shards" in surface(data, output, "--shard", "2/2", "--through", DAYS[1])
    surface(data, output, "--shard", "1/2", "--through", DAYS[1])
    assert set(load_study(output).quality.date.astype(str)) == set(DAYS[:2])
    next(output.glob("fits/*/block_01.parquet")).write_bytes(b"cut off")
    shutil.rmtree(output / "_underlyings" / "AAA")
    surface(data, output, "--from", DAYS[2])
    assert files(output) == files(whole)


def test_what_is_bad_is_named_and_the_rest_is_as_before(whole, tmp_path):
    def spoil(rows):
        is_bad = (rows.underlying == "BBB") & (rows.date == DAYS[1])
        lone = rows.tail(1).assign(underlying="=ZZZ", bid="n.a.")
        return pd.concat([rows.assign(spot=rows.spot * (1 + 0.2 * is_bad)), lone])

    data, output = save(tmp_path / "data", spoil=spoil), tmp_path / "out"
    (data / "2024-03-07.csv").write_text("")
    with pytest.raises(UserError) as error:
        surface(data, output)
    lines = str(error.value).splitlines()[1:]
    assert len(lines) == 3
    assert "2024-03-07.csv is empty" in lines[0]
    assert f"=ZZZ: {data / DAYS[0]}.csv, column 'bid': 'n.a.'" in lines[1]
    assert lines[2].startswith(f"  BBB, {DAYS[1]}: ")
    quality = pd.read_csv(output / "results" / "quality.csv")
    assert quality.underlying[quality.status != "ok"].tolist()[1:] == ["'=ZZZ", "BBB"]
    assert quality.quotes.isna().equals(quality.status != "ok")
    sound = load_study(whole).surfaces.query("underlying != 'BBB' or date != @MIDDLE")
    pd.testing.assert_frame_equal(load_study(output).surfaces, sound.reset_index(drop=True))


def test_underlyings_are_chosen_by_name_and_take_their_own_closes(whole, tmp_path):
    data = save(tmp_path / "data", DAYS[:1], lambda rows: rows.drop(columns="spot"))
    closes = {"date": DAYS[0], "ticker": ["BBB", "AAA"], "close": [101, 100]}
    pd.DataFrame(closes).to_csv(data / "secprd.csv")
    with pytest.raises(UserError, match="CCC: The quotes are of AAA, BBB"):
        surface(data, tmp_path / "out", "--set", "data.secid=[bbb, CCC]")
    own = load_study(whole).moments.query("underlying == 'BBB'").head(4)
    assert load_study(tmp_path / "out").moments.vix.tolist() == own.vix.tolist()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--set", "schedule.train_months=2"], "takes no `schedule`"),
        (["--set", "models=[Surface, SVI]"], "takes one model"),
        (["--from", "2025-01"], "runs from 2024-03-04 to 2024-03-06"),
    ],
)
def test_what_cannot_be_done_is_refused(whole, tmp_path, more, message):
    with pytest.raises(UserError, match=message):
        surface(whole.parent / "data", tmp_path / "out", *more)


@pytest.mark.slow
def test_slurms_jobs_give_the_same_files(whole, tmp_path, monkeypatch):
    """The jobs' commands are run here, in the order that Slurm would keep."""
    jobs = {}
    monkeypatch.setattr(slurm, "check", lambda _: None)
    monkeypatch.setattr(slurm, "submit", lambda *_, **commands: jobs.update(commands) or {})
    output = tmp_path / "out"
    surface(whole.parent / "data", output, "--slurm", "--from", DAYS[0])
    skinns(*jobs["prepare"][3:])
    for shard in ("1/2", "2/2"):
        skinns(*jobs["shard"][3:], "--shard", shard)
    skinns(*jobs["finish"][3:])
    assert files(output) == files(whole)
