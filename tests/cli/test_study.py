"""The study's commands, end to end on a short simulated market."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.study.folder import StudyFolder
from tests.command import QUICK, results, skinns

MODELS = ("--models", "BSM,NN,SKINN+HSV")


@pytest.fixture(scope="module")
def roll(short_market):
    return lambda output, *more: skinns(
        "roll", *QUICK, *MODELS, "--data", short_market, "--output", output, "--jobs", 1, *more
    )


@pytest.fixture(scope="module")
def finished(roll, tmp_path_factory):
    output = tmp_path_factory.mktemp("finished")
    assert "60 fits done on 20 windows" in roll(output)
    return output


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def fit_files(output):
    return {path: path.stat().st_mtime_ns for path in (output / "fits").glob("*/block*")}


@pytest.mark.slow
def test_jobs_shards_and_part_blocks_change_no_digit(roll, finished, tmp_path):
    roll(tmp_path, "--windows", "3,18")
    assert "6 done, 0 missing" in skinns("status", "--output", tmp_path)
    roll(tmp_path, "--shard", "2/2")
    assert "Time left" in skinns("status", "--output", tmp_path)
    roll(tmp_path, "--shard", "1/2", "--jobs", 2)
    assert results(tmp_path) == results(finished)


def test_running_again_does_only_what_is_missing(roll, finished, copy):
    before = fit_files(copy)
    assert "Fitting" not in roll(copy)
    damaged = next(copy.glob("fits/NN-*/block_02.parquet"))
    damaged.write_bytes(damaged.read_bytes()[:500])
    assert "4 missing" in skinns("status", "--output", copy)
    roll(copy)
    touched = {path for path, time in fit_files(copy).items() if before.get(path) != time}
    assert touched == set(damaged.parent.glob("block_02*"))
    assert results(copy) == results(finished)


def test_changed_settings_are_never_mixed_with_earlier_fits(roll, finished, copy):
    before = fit_files(copy)
    assert "changed for SKINN+HSV." in roll(copy, "--set", "training.lambda=5", "--windows", "1-2")
    skinns("evaluate", "--output", copy)
    counts = pd.read_csv(copy / "results" / "losses.csv").model.value_counts().to_dict()
    assert counts == {"BSM": 40, "NN": 40, "SKINN+HSV": 4}
    assert fit_files(copy).items() >= before.items()
    assert "Fitting" not in roll(copy)
    assert results(copy) == results(finished)


def test_other_data_is_refused_until_asked_for(roll, copy):
    manifest = (copy / "manifest.json").read_text()
    with pytest.raises(UserError, match="--overwrite"):
        roll(copy, "--set", "data.side=put")
    with pytest.raises(UserError, match=r"was fitted with training\.steps=20"):
        skinns("report", "--output", copy, "--set", "training.steps=5")
    assert (copy / "manifest.json").read_text() == manifest
    skinns("ingest", "--output", copy, "--set", "data.side=put", "--overwrite")
    assert StudyFolder.open(copy).models == []


def test_altering_the_test_months_changes_no_fit(roll, finished, short_market, tmp_path):
    data = shutil.copytree(short_market, tmp_path / "data")
    for path in [*data.glob("opprcd*"), *data.glob("secprd*"), *data.glob("vix*")]:
        table = pd.read_parquet(path)
        later = pd.to_datetime(table.date) >= "2005-06-01"
        prices = table.columns.intersection(["best_bid", "best_offer", "close", "vix"])
        table.loc[later, prices] *= 1.02
        table[~later | (table.index % 3 > 0) | ("strike_price" not in table)].to_parquet(path)
    roll(tmp_path / "out", "--data", data, "--windows", "1-16")

    def fits(output, window):
        folder = StudyFolder.open(output)
        stored = [folder.fits(model).arrays()[window] for model in folder.models]
        return [{name: array.tobytes() for name, array in fit.items()} for fit in stored]

    assert fits(tmp_path / "out", 3) == fits(finished, 3)  # trains on March to May
    assert fits(tmp_path / "out", 4) != fits(finished, 4)


@pytest.mark.slow
def test_a_diverging_fit_is_recorded_and_spares_the_rest(short_market, tmp_path):
    config = tmp_path / "wild.yaml"
    wild = {"name": "=1+1", "base": "SKINN+BSM", "training": {"learning_rate": 1e12}}
    config.write_text(json.dumps({"data": str(short_market), "models": ["BSM", "NN", wild]}))
    options = ["--config", config, "--output", tmp_path / "out", "--set", "training.steps=20"]
    command = [sys.executable, "-m", "skinns_cli", "run", *options, "--windows", "1-3"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "3 fits failed" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert "diverged" in skinns("status", "--output", tmp_path / "out")
    assert "diverged" in (tmp_path / "out" / "report" / "index.html").read_text()
    assert set(pd.read_csv(tmp_path / "out" / "results" / "losses.csv").model) == {"BSM", "NN"}


def test_stored_predictions_give_the_stored_losses(roll, copy):
    roll(copy, "--set", "predictions=true", "--windows", "1-2")
    skinns("evaluate", "--output", copy)
    predictions = pd.read_parquet(copy / "results" / "predictions.parquet")
    panel = pd.read_parquet(copy / "panel")
    stored = predictions.query("model == 'NN' and window == 2 and horizon == 2")
    quotes = panel[panel.date.isin(set(stored.date))]
    errors = (stored.price.to_numpy() - quotes.mid) / quotes.spot
    losses = pd.read_csv(copy / "results" / "losses.csv").set_index(["model", "window", "horizon"])
    assert (errors**2).mean() ** 0.5 == pytest.approx(losses.rmse["NN", 2, 2])


@pytest.mark.slow
def test_a_sweep_refits_only_what_a_setting_touches(roll, tmp_path):
    sweep = "sweep={training.lambda: [1, 10], data.filters.preset: [liquid]}"
    roll(tmp_path, "--models", "NN,SKINN+BSM", "--windows", "1-2", "--set", sweep)
    folders = sorted(path.name.split("-")[0] for path in (tmp_path / "fits").iterdir())
    assert folders == ["NN"] * 2 + ["SKINN+BSM"] * 3
    skinns("evaluate", "--output", tmp_path)
    fits = pd.read_csv(tmp_path / "results" / "fits.csv")
    assert fits.status.tolist() == ["done"] * 16
    assert "SKINN+BSM [training.lambda=10]" in set(fits.model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--models", "skinn+hsv"), r"Did you mean 'SKINN\+HSV'"),
        (("--windows", "15-30"), "this study has 1-20"),
        (("--config", "hestn.yaml"), "Did you mean 'heston.yaml'"),
        (("--data", "nowhere"), "nowhere"),
        (("--set", "steps"), "key=value"),
        (("--set", "schedule.train_months=23"), "a window needs 25 months"),
    ],
)
def test_a_mistake_gets_one_message(roll, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        roll(tmp_path, *options)


def test_a_command_with_nothing_to_do_imports_no_torch(roll, copy, short_market):
    roll(copy)
    study = [*QUICK, "--data", str(short_market), "--output", str(copy)]
    code = (
        "import sys; from skinns_cli.cli.app import app\n"
        f"for words in {[['roll', *MODELS, *study], ['ingest', *study]]}:\n"
        "    app(words, standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules or 'pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_help_is_whole_and_settings_are_explained():
    assert "..." not in skinns("--help").partition("Commands:")[2]
    assert skinns("--version").startswith("skinns 0.")
    assert "training.lambda  (default 1.0" in skinns("settings", "LAMBDA")
    with pytest.raises(UserError, match="Did you mean 'lambda'"):
        skinns("settings", "lamda")


def test_the_api_leaves_most_of_scipy_until_it_is_needed():
    code = "import sys, skinns_cli.api; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded.isdisjoint({"scipy.interpolate", "scipy.optimize", "scipy.stats", "matplotlib"})


def test_help_imports_nothing_heavy():
    code = "import sys, skinns_cli.cli.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded.isdisjoint({"torch", "numpy", "pandas", "pydantic", "matplotlib"})
