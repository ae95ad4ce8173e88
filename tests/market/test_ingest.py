"""The stored panel stays whole, and is rebuilt only when needed."""

import subprocess
import sys

import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_hash
from skinns_cli.market.building import build
from skinns_cli.market.ingest import ingest
from skinns_cli.market.settings import DataSettings
from tests.market.vendor_files import market, run, save


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_unchanged_data_is_not_read_again(tmp_path, monkeypatch):
    summary, _ = run(tmp_path, market())
    assert summary.sources == {str(path): file_hash(path) for path in (tmp_path / "data").iterdir()}
    monkeypatch.delattr(build, "build_panel")
    assert run(tmp_path)[0] == summary


@pytest.mark.parametrize("name", ["2008-03.parquet", "_summary.json", "_market.npz", "_state.json"])
def test_damaged_panel_is_rebuilt(tmp_path, name):
    summary, panel = run(tmp_path, market())
    (tmp_path / "panel" / name).write_bytes(b"\xff")
    again, rebuilt = run(tmp_path)
    assert again == summary
    assert rebuilt.equals(panel)


def test_refusals_leave_the_panel_and_the_inputs_as_they_were(tmp_path):
    tables = market()
    summary, _ = run(tmp_path, tables)
    save({"zerocd": tables["zerocd"].head(2)}, tmp_path / "data")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="stale"):
        run(tmp_path)

    def same(old, new):
        assert old.summary.hash == new.summary.hash

    with pytest.raises(AssertionError):
        other_quotes = DataSettings(source=tmp_path / "data", rates=0.04)
        ingest(other_quotes, tmp_path / "panel", accept=same)
    assert contents(tmp_path) == before
    same_quotes = DataSettings(source=tmp_path / "data", rates=0.03)
    assert ingest(same_quotes, tmp_path / "panel", accept=same).hash == summary.hash


def test_a_note_in_the_panel_is_kept_and_changes_nothing(tmp_path, monkeypatch):
    run(tmp_path, market())
    (tmp_path / "panel" / "note.txt").write_text("mine")
    summary = ingest(DataSettings(source=tmp_path / "data", side="put"), tmp_path / "panel")
    assert (tmp_path / "panel" / "note.txt").read_text() == "mine"
    (tmp_path / "panel" / "another.txt").touch()
    monkeypatch.delattr(build, "build_panel")
    assert ingest(DataSettings(source=tmp_path / "data", side="put"), tmp_path / "panel") == summary


def test_marker_labels_the_panel_simulated(tmp_path):
    assert not run(tmp_path, market())[0].simulated
    (tmp_path / "data" / "simulated.json").write_text("{}")
    assert "SIMULATED" in run(tmp_path)[0].describe()


def test_own_quotes_never_meet_the_simulated_market(tmp_path):
    quotes = save(market(), tmp_path / "data") / "opprcd.csv"
    with pytest.raises(UserError, match="has no spot column"):
        run(tmp_path, source="simulated", quotes=quotes)


@pytest.mark.parametrize(
    "given",
    [
        "simulated",
        {"source": "data", "dividends": 0, "rates": "1e-2", "filters": "liquid", "secid": 108105},
        {"quotes": ["a.csv", "b.csv"], "dividends": "implied", "rates": "r.csv", "secid": "SPX"},
    ],
)
def test_settings_round_trip(given):
    settings = DataSettings.model_validate(given)
    assert DataSettings.model_validate(settings.model_dump(mode="json")) == settings


def test_checking_a_panel_imports_no_heavy_library():
    code = "import sys, skinns_cli.market.ingest; print({'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
