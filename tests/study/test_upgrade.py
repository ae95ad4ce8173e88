"""An output folder that skinns 0.1.0 wrote, from simulated quotes, opens in this version."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skinns_cli.api import UserError, price_contracts, stored_inference
from skinns_cli.market.panel import Panel
from tests.command import skinns


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Its `expected` folder holds the results that 0.1.0 wrote."""
    with tarfile.open(Path(__file__).with_name("release-0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path / "study", filter="data")
    # The archive has the panel, but not the files that it was made from.
    monkeypatch.setattr("skinns_cli.study.prepare.ingest", lambda _, at, **__: Panel(at).summary)
    return tmp_path / "study"


def losses(study, folder="results"):
    return pd.read_csv(study / folder / "losses.csv", index_col=["model", "horizon"]).sort_index()


def test_its_results_and_report_are_made_again(study):
    skinns("evaluate", "--output", study)
    skinns("report", "--output", study)
    for name in ("losses.csv", "parameters.csv"):
        found, expected = (pd.read_csv(study / folder / name) for folder in ("results", "expected"))
        pd.testing.assert_frame_equal(found, expected)
    assert "SKINN+Hedge" in (study / "report" / "index.html").read_text()


def test_its_fits_predict_as_they_did(study, tmp_path):
    predictions = pd.read_parquet(study / "expected" / "predictions.parquet")
    for model, rows in predictions.groupby("model"):
        rows.tail(30).to_parquet(tmp_path / "rows.parquet")
        priced = price_contracts(study, model, 1, tmp_path / "rows.parquet")
        for column, tolerance in (("price", 1e-3), ("delta", 1e-5)):
            expected = rows[column].tail(30).astype(float)
            np.testing.assert_allclose(priced[column], expected, atol=tolerance, err_msg=model)
    assert stored_inference(study, "SKINN+BSM", 1).covariance.item() > 0


def test_a_models_earlier_version_stays_until_it_is_asked_for(study):
    before, folders = losses(study, "expected"), set((study / "fits").iterdir())
    said = skinns("run", "--output", study, "--models", "BS-0.9", "--jobs", 1)
    assert "changed" not in said and "newer version" not in said
    pd.testing.assert_frame_equal(losses(study).drop("BS-0.9"), before)

    said = skinns("roll", "--output", study, "--models", "SKINN+Hedge", "--jobs", 1)
    skinns("evaluate", "--output", study)
    assert "newer version of SKINN+Hedge" in said
    differs = losses(study).drop("BS-0.9").compare(before)
    assert set(differs.index.get_level_values("model")) == {"SKINN+Hedge"}
    assert folders < set((study / "fits").iterdir())


def test_a_fit_by_a_later_version_is_refused(study):
    manifest = json.loads((study / "manifest.json").read_text())
    entry = next(entry for entry in manifest["models"] if entry["model"] == "NN")
    (study / "fits" / f"NN-{entry['key']}").rename(study / "fits" / "NN-later")
    entry.update(version=99, key="later")
    (study / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="skinns has changed since NN was fitted"):
        price_contracts(study, "NN", 1, study / "expected" / "predictions.parquet")
