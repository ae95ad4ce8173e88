"""A fit rests only on the data that it read, so data can grow and be corrected."""

import json
import shutil

import pandas as pd
import pytest

from skinns_cli.api import UserError, load_study, price_contracts
from skinns_cli.market.simulation import simulate
from skinns_cli.study import worker
from skinns_cli.study.folder import StudyFolder
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")

BOOK = pd.DataFrame(
    {"strike": [1200], "maturity": 0.3, "spot": 1200, "rate": 0.03, "dividend_yield": 0.02}
)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    simulate(folder := tmp_path_factory.mktemp("market"), first="2005-01-03", last="2005-06-10")
    return {path.name: pd.read_parquet(path) for path in folder.glob("*.parquet")}


@pytest.fixture
def data(market, tmp_path):
    """Writes the market up to a day, with the prices in one table raised on another."""

    def through(last, raised=None, table="opprcd2005.parquet"):
        (folder := tmp_path / "data").mkdir(exist_ok=True)
        for name, rows in market.items():
            rows = rows[pd.to_datetime(rows["date"]) <= last].copy()
            if raised and name == table:
                prices = rows.columns.intersection(["best_bid", "best_offer", "vix"])
                rows.loc[pd.to_datetime(rows["date"]) == raised, prices] *= 1.01
            rows.to_parquet(folder / name)
        return folder

    return through


@pytest.fixture
def fitted(monkeypatch):
    """Gives the windows that each model has fitted since it was last called."""
    seen, fit = {}, worker.fit_histories

    def recording(model, context, histories):
        seen.setdefault(model.name, []).extend(history.window for history in histories)
        return fit(model, context, histories)

    monkeypatch.setattr(worker, "fit_histories", recording)
    return lambda: {name: seen.pop(name) for name in list(seen)}


def roll(data, output, *more, models="BSM"):
    settings = ("--set", f"models={models}", "--set", "schedule.train_months=1")
    return skinns("roll", "--data", data, "--output", output, *settings, *more)


def stored(output):
    """Everything in the folder, but for times."""
    folder = StudyFolder.open(output)
    fits = [folder.fits(model) for model in folder.listed]
    return (
        json.loads((output / "manifest.json").read_text()),
        sorted(path.relative_to(output) for path in output.glob("fits/*/block*")),
        [
            table.to_pandas().to_csv()
            for one in fits
            for name, table in one.tables()
            if name != "fits"
        ],
        load_study(output).panel.to_csv(),
    )


@pytest.mark.parametrize(
    ("before", "after", "refitted"),
    [
        ("2005-05-18", "2005-05-19", [3]),
        ("2005-05-31", "2005-06-10", [3, 4]),  # the hedges of May's last day close in June
    ],
)
def test_new_days_refit_only_what_they_touch(before, after, refitted, data, fitted, tmp_path):
    roll(data(before), tmp_path / "grown")
    assert fitted() == {"BSM": [1, 2, 3]}
    roll(data(after), tmp_path / "grown")
    assert fitted() == {"BSM": refitted}
    roll(tmp_path / "data", tmp_path / "anew")
    assert stored(tmp_path / "grown") == stored(tmp_path / "anew")


def test_a_correction_asks_first_and_refits_the_windows_that_saw_it(data, fitted, tmp_path):
    roll(data("2005-06-10"), output := tmp_path / "corrected")
    before, _ = stored(output), fitted()
    with pytest.raises(UserError, match=r"other quotes.*windows 1-2\..*--overwrite"):
        roll(data("2005-06-10", raised="2005-02-15"), output)
    assert stored(output) == before
    skinns("evaluate", "--output", output)
    roll(tmp_path / "data", output, "--overwrite")
    assert not (output / "results" / "losses.csv").exists()
    assert fitted() == {"BSM": [1, 2]}
    roll(tmp_path / "data", tmp_path / "anew")
    assert stored(output) == stored(tmp_path / "anew")


@pytest.mark.slow
def test_a_series_and_a_history_count_only_for_the_models_that_read_them(data, fitted, tmp_path):
    output, models = tmp_path / "output", "BSM,PriorSurface,HullWhite"
    roll(data("2005-06-10"), output, "--windows=1,4", models=models)
    fitted()
    roll(data("2005-06-10", "2005-05-16", "vix.parquet"), output, "--windows=1,4", models=models)
    assert fitted() == {"PriorSurface": [4]}
    roll(data("2005-06-10", "2005-01-18"), output, "--windows=1,4", "--overwrite", models=models)
    assert fitted() == {"BSM": [1], "PriorSurface": [1, 4], "HullWhite": [1, 4]}


def test_a_new_day_keeps_the_study_and_every_span(data, fitted, tmp_path):
    roll(data("2005-05-18"), output := tmp_path / "output")
    skinns("fit", "--output", output)
    skinns("fit", "--output", output, "--from", "2005-05", "--through", "2005-05-17")
    days, losses = ("2005-05-18", "2005-05-17", 3), load_study(output).losses
    prices, _ = [price_contracts(output, "BSM", day, BOOK) for day in days], fitted()
    data("2005-05-19")
    assert "2005-05-19" in skinns("fit", "--output", output)
    assert fitted() == {"BSM": [5]}
    assert "6 done, 0 missing" in skinns("status", "--output", output)
    pd.testing.assert_frame_equal(load_study(output).losses, losses)
    for day, was in zip(days, prices, strict=True):
        pd.testing.assert_frame_equal(price_contracts(output, "BSM", day, BOOK), was)


def test_a_span_keeps_its_own_settings_and_leaves_the_study_alone(data, fitted, tmp_path):
    roll(data("2005-05-18"), output := tmp_path / "output")
    before = StudyFolder.open(output)
    skinns("fit", "--output", output, "--from=2005-04", "--set=training.loss=vega")
    price, _ = price_contracts(output, "BSM", "latest", BOOK), fitted()
    after = StudyFolder.open(output)
    assert (after.settings, after.models) == (before.settings, before.models)
    assert after.listed[-1].settings["training"]["loss"] == "vega"
    skinns("roll", "--output", output, "--set", "calibration.starts=2", "--windows=1")
    pd.testing.assert_frame_equal(price_contracts(output, "BSM", "latest", BOOK), price)


def test_results_never_rest_on_fits_to_other_data(data, tmp_path):
    roll(data("2005-05-18"), output := tmp_path / "output")
    assert set(load_study(output).losses["window"]) == {1, 2, 3}
    skinns("ingest", "--data", data("2005-05-19"), "--output", output)
    assert set(load_study(output).losses["window"]) == {1, 2}
    with pytest.raises(UserError, match="no whole fit of BSM on window 3"):
        price_contracts(output, "BSM", 3, BOOK)


def test_moved_data_refits_nothing(data, fitted, tmp_path):
    roll(data("2005-04-15"), tmp_path / "output")
    fitted()
    roll(shutil.move(tmp_path / "data", tmp_path / "moved"), tmp_path / "output")
    assert not fitted()


def test_ingest_starts_a_folder_from_the_names_of_files(data, tmp_path):
    files = {"quotes": "opprcd2005", "spot": "secprd", "rates": "zerocd", "dividends": "idxdvd"}
    folder = data("2005-01-07")
    named = [f"--set=data.{key}={folder / name}.parquet" for key, name in files.items()]
    assert "2005-01-07" in skinns("ingest", "--output", tmp_path / "new", *named)
