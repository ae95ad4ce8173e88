import numpy as np
import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.execution import slurm
from tests.command import skinns
from tests.portfolio.stocks import market, yahoo_table

QUICK = ["portfolio", "--config", "portfolio.yaml"]
for setting in ("seeds=2", "layers=1", "eta=10", "training.steps=10"):
    QUICK += ["--set", setting]


pytestmark = pytest.mark.usefixtures("without_workers")


@pytest.fixture(scope="module")
def table():
    table = yahoo_table(market({"simulation": {"months": 16, "stocks": 20}})[1])
    return table.drop(index=[500, 5301, 5321])


@pytest.fixture(scope="module")
def study(table, tmp_path_factory, without_workers):
    folder = tmp_path_factory.mktemp("study")
    table.to_csv(folder / "prices.csv", index=False)
    assert "missing" in skinns(*QUICK, "--data", folder / "prices.csv", "--output", folder)
    return folder


def positions(folder):
    return pd.read_parquet(folder / "results" / "positions.parquet").astype({"date": "M8[s]"})


def test_the_table_follows_from_the_positions_and_the_file(study, table):
    later = table.groupby("Ticker")["Adj Close"].shift(-1)
    earned = table.assign(earned=later / table["Adj Close"] - 1)
    held = positions(study).merge(earned, left_on=["date", "ticker"], right_on=["Date", "Ticker"])
    assert len(held) == len(positions(study))
    daily = held.groupby(["model", "group", "seed", "date"])["earned"].mean()
    seeds = daily.groupby(["model", "group", "seed"]).agg(["mean", "std"])
    expected = seeds.groupby(["model", "group"]).mean() * [252, 252**0.5]
    results = pd.read_csv(study / "results" / "portfolio.csv")
    assert list(results)[:6] == ["model", "layers", "group", "mean", "sd", "sharpe"]
    found = results.set_index(["model", "group"]).loc[expected.index]
    np.testing.assert_allclose(found[["mean", "sd"]], expected)
    np.testing.assert_allclose(found["sharpe"], found["mean"] / found["sd"])
    np.testing.assert_allclose(found["mean_net"], found["mean"] - 252 * 2e-3 * found["turnover"])
    assert "imulated data" not in (study / "report" / "index.html").read_text()


def test_altering_the_future_changes_no_earlier_position(study, table, tmp_path):
    altered, future = table.copy(), table["Date"] > "2011-02-15"
    noise = np.random.default_rng(0).uniform(0.5, 2, (future.sum(), 5))
    altered.loc[future, altered.columns[2:]] *= noise
    listed = altered[future & (altered["Ticker"] == "SIM0001")].assign(Ticker="NEW")
    delisted = future & (altered["Ticker"] == "SIM0002")
    altered = pd.concat([altered[~delisted], listed]).query("Date < '2011-03-20'")
    altered.to_csv(tmp_path / "prices.csv", index=False)
    skinns(*QUICK, "--data", tmp_path / "prices.csv", "--output", tmp_path)
    for last, same in (("2011-02-15", True), ("2011-02-16", False)):
        was, now = (positions(folder).query(f"date <= '{last}'") for folder in (study, tmp_path))
        assert (was.to_numpy().tolist() == now.to_numpy().tolist()) == same


def test_shards_resume_and_add_up_to_the_whole(study, tmp_path, without_workers):
    options = [*QUICK, "--data", study / "prices.csv", "--output", tmp_path]
    assert "unfinished" in skinns(*options, "--shard", "2/2")
    assert "8 done, 8 missing, 0 failed" in skinns("status", "--output", tmp_path)
    without_workers.ran.clear()
    skinns("portfolio", "--output", tmp_path)
    assert len(without_workers.ran) == 2
    assert positions(tmp_path).equals(positions(study))


def test_a_wider_cap_adds_the_windows_that_had_too_few_stocks(tmp_path):
    table = yahoo_table(market({"simulation": {"months": 18, "stocks": 24}})[1])
    table[(table["Ticker"] <= "SIM0012") | (table["Date"] >= "2010-06")].to_csv(tmp_path / "p.csv")
    options = [*QUICK, "--data", tmp_path / "p.csv", "--output", tmp_path, "--set", "seeds=1"]
    for cap, windows in ((0.05, 3), (0.2, 6), (0.05, 3)):
        skinns(*options, "--set", f"knowledge.max_weight={cap}")
        assert f"{2 * windows} done, 0 missing" in skinns("status", "--output", tmp_path)


def test_other_prices_need_overwrite(study):
    with pytest.raises(UserError, match="--overwrite"):
        skinns(*QUICK, "--output", study)
    with pytest.raises(UserError, match="skinns portfolio --output"):
        skinns("report", "--output", study, "--set", "seeds=3")


def test_failures_are_recorded_and_simulated_results_say_so(tmp_path):
    changes = ["simulation={months: 13, stocks: 10}", "knowledge.weight=1e300"]
    with pytest.raises(UserError, match=r"2 fits failed.\n  SKINN \(eta=10\).*window 1"):
        skinns(*QUICK, "--output", tmp_path, *(f"--set={change}" for change in changes))
    assert "2 done, 0 missing, 2 failed" in skinns("status", "--output", tmp_path)
    assert set(pd.read_csv(tmp_path / "results" / "portfolio.csv")["model"]) == {"NN"}
    (tmp_path / "report" / "index.html").unlink()
    skinns("report", "--output", tmp_path)
    assert "failed or did not run: 2" in (tmp_path / "report" / "index.html").read_text()
    for pattern in ("results/*.csv", "report/tables/table_17.*", "report/*.html"):
        assert {"simulated" in path.read_text() for path in tmp_path.glob(pattern)} == {True}


def test_slurm_gets_commands_that_finish_the_study(study, tmp_path, monkeypatch):
    queued = {}
    monkeypatch.setattr(slurm, "check", bool)
    monkeypatch.setattr(slurm, "submit", lambda *_, **commands: queued.update(commands) or {})
    skinns(*QUICK, "--data", study / "prices.csv", "--output", tmp_path, "--slurm")
    for command in (queued["prepare"], [*queued["shard"], "--shard", "1/2"], queued["finish"]):
        skinns(*command[3:])
    assert positions(tmp_path).equals(positions(study).query("model == 'NN'"))


@pytest.mark.slow
def test_workers_give_the_same_positions(study, tmp_path, without_workers, monkeypatch):
    monkeypatch.setattr("skinns_cli.pipeline.study.run_tasks", without_workers.original)
    skinns(*QUICK, "--data", study / "prices.csv", "--output", tmp_path, "--jobs", 2)
    assert positions(tmp_path).equals(positions(study))
