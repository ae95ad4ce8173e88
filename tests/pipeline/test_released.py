"""Output folders of every released format open whole.

Commit fb3bdde wrote those of format 1 and e1ebf69 those of format 2, from simulated data. Each
archive holds the data, the configs and their output folders. One quote costs 9999, which the first
release kept. The second archive also holds `prices.csv`, with what that release priced.
"""

import json
import tarfile
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from skinns_cli.api import UserError, load_study, price_contracts, stored_inference
from skinns_cli.market.panel import Panel
from skinns_cli.study.folder import StudyFolder
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")

UNCHANGED = "BSM,NN,SKINN+BSM,Narrow,SKINN+Daily,HullWhite,SKINN+Hedge,Merton,SKINN+Merton"


@pytest.fixture
def unpack(tmp_path, monkeypatch, without_workers):
    def released(number, moved=False):
        with tarfile.open(Path(__file__).with_name(f"format-{number}.tar.xz")) as archive:
            archive.extractall(tmp_path, filter="data")
        for manifest in () if moved else tmp_path.glob("*/manifest.json"):
            manifest.write_text(manifest.read_text().replace("/tmp/released", str(tmp_path)))
        monkeypatch.chdir(tmp_path)
        without_workers.ran.clear()

    return released


@pytest.fixture
def format_1(unpack):
    unpack(1)


@pytest.fixture
def format_2(unpack):
    unpack(2)


def tables(*names, output="options"):
    return [pd.read_csv(f"{output}/results/{name}.csv") for name in names]


def assert_kept(before, after):
    for was, now in zip(before, after, strict=True):
        pd.testing.assert_frame_equal(now[was.columns], was)


def assert_prices_as_stored(predictions):
    for model, rows in predictions.groupby("model"):
        rows.tail(12).to_parquet("rows.parquet")
        priced = price_contracts("options", model, 1, "rows.parquet")
        for column, tolerance in (("price", 1e-3), ("delta", 1e-5)):
            expected = rows[column].tail(12).astype(float)
            np.testing.assert_allclose(priced[column], expected, atol=tolerance, err_msg=model)
    assert stored_inference("options", "SKINN+BSM", 1).covariance.item() > 0


def test_it_reports_and_prices_as_it_stands(format_1):
    before = tables("losses", "parameters")
    assert_prices_as_stored(pd.read_parquet("options/results/predictions.parquet"))
    assert "Results" in skinns("report", "--output", "options")
    assert_kept(before, tables("losses", "parameters"))
    assert "SKINN+Hedge" in Path("options/report/index.html").read_text()


def test_it_resumes_with_its_panel_and_nothing_refitted(unpack, without_workers):
    unpack(1, moved=True)
    before, panel = tables("losses", "parameters"), Panel(Path("options/panel")).summary
    predictions = pd.read_parquet("options/results/predictions.parquet")
    study = ("roll", "--config", "study.yaml", "--output", "options")
    assert "changed" not in skinns(*study, "--models", UNCHANGED, "--windows", 1)
    assert not without_workers.ran
    assert Panel(Path("options/panel")).summary == panel
    skinns("evaluate", "--output", "options")
    assert_kept(before, tables("losses", "parameters"))
    assert_prices_as_stored(predictions)

    skinns("roll", "--output", "options", "--models", "NN")
    assert len(without_workers.ran) == 1
    assert "11 done, 0 missing" in skinns("status", "--output", "options")


def test_a_config_without_a_recipe_means_the_papers_until_another_is_named(format_1):
    Path("plain.yaml").write_text("data: data\nmodels: [BSM]\n")

    def recipe(output, *more):
        skinns("ingest", "--config", "plain.yaml", "--output", output, *more)
        return json.loads(Path(output, "manifest.json").read_text())["settings"]["training"][
            "recipe"
        ]

    assert [recipe("sweep"), recipe("sweep"), recipe("new")] == ["paper", "paper", "solved"]
    assert recipe("sweep", "--set", "training.recipe=solved") == "solved"


def test_a_sweep_keeps_its_panels_and_fits(unpack, without_workers):
    unpack(1, moved=True)
    assert "12 fits done" in skinns("roll", "--config", "sweep.yaml", "--output", "sweep")
    assert not without_workers.ran
    assert len(list(Path("sweep/sweep-panels").iterdir())) == 1


def test_a_portfolio_study_resumes(format_1, without_workers):
    before = tables("portfolio", output="portfolio")
    skinns("portfolio", "--config", "portfolio.yaml", "--output", "portfolio")
    assert not without_workers.ran
    assert_kept(before, tables("portfolio", output="portfolio"))


def test_a_fit_that_this_version_cannot_read_is_refused(format_1):
    manifest = Path("options/manifest.json")
    content = json.loads(manifest.read_text())
    for listed in content["models"]:
        listed["version"] = {"NN": 99, "SKINN+Hedge": 1}.get(listed["model"], listed["version"])
    manifest.write_text(json.dumps(content))
    for model in ("NN", "SKINN+Hedge"):
        with pytest.raises(UserError, match="skinns has changed since"):
            price_contracts("options", model, 1, "options/results/predictions.parquet")


def assert_prices_as_released():
    expected = pd.read_csv("prices.csv", dtype={"window": str})
    for (output, model, window), rows in expected.groupby(["output", "model", "window"]):
        priced = price_contracts(output, model, window, rows.iloc[:, :6])
        for column in ("price", "delta"):
            np.testing.assert_allclose(priced[column], rows[column], rtol=1e-5, err_msg=model)


def test_spans_a_sweep_and_solved_fits_report_and_price_as_they_did(format_2):
    before = tables("losses", "parameters", "training", "windows")
    assert "33 done, 0 missing" in skinns("status", "--output", "options")
    skinns("evaluate", "--output", "options")
    assert_kept(before, tables("losses", "parameters", "training", "windows"))
    assert_prices_as_released()
    assert json.loads(Path("options/manifest.json").read_text())["format_version"] == 3


def test_only_a_model_of_a_newer_version_is_fitted_again(format_2, without_workers):
    study = ("roll", "--config", "study.yaml", "--output", "options")
    assert "changed" not in skinns(*study, "--models", "BSM,Narrow,Paper,PriorSurface")
    assert not without_workers.ran
    assert_prices_as_released()
    assert "newer version of NN" in skinns(*study, "--models", "NN", "--windows", 1)
    assert {name.partition("-")[0] for name in without_workers.ran} == {"NN"}


def test_an_interrupted_migration_goes_on(format_2, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "skinns_cli.study.migration.write_manifest", Mock(side_effect=KeyboardInterrupt)
        )
        load_study("options")
    assert "33 done, 0 missing" in skinns("status", "--output", "options")


def test_a_new_day_keeps_the_fits_that_it_does_not_touch(format_2):
    for name in ("opprcd2005", "secprd"):
        table = pd.read_parquet(path := f"data/{name}.parquet")
        last = table[table["date"] == table["date"].max()]
        later = last.assign(date=last["date"] + timedelta(days=1))
        prices = later.columns.intersection(["best_bid", "best_offer", "close"])
        pd.concat([table, later.assign(**later[prices] * 1.001)]).to_parquet(path)
    assert "2005-07-01" in skinns("ingest", "--output", "options")
    folder = StudyFolder.open("options")
    done = {m.label: [w for w, s in folder.fits(m).statuses().items() if s] for m in folder.listed}
    assert done["NN"] == [1]  # the hedges of window 2 now close
    assert done["BSM [2005-06-14 to 2005-06-30]"] == [6]
