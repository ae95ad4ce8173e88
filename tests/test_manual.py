"""Runs the examples in the manual's pages on estimating, extending and pricing."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.api.quotes import raw_chain
from tests.command import QUICK, skinns

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


def blocks(page, language):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    assert found
    return found


@pytest.fixture(scope="module")
def reader_folder(short_market, tmp_path_factory):
    """Holds the study that the pages refer to."""
    folder = tmp_path_factory.mktemp("reader")
    study = ("--data", short_market, "--output", folder / "outputs" / "heston", "--windows", 1)
    skinns(
        "roll", *QUICK, *study, "--models", "HSV,SKINN+HSV", "--set", "inference=true", "--jobs", 1
    )
    raw_chain().to_csv(folder / "chain.csv", index=False)
    return folder


@pytest.mark.parametrize("page", ["api", "inference", "fit"])
def test_python_examples_run(page, reader_folder, monkeypatch, capsys):
    monkeypatch.chdir(reader_folder)
    names = {}
    for code in blocks(page, "python"):
        exec(compile(code, f"docs/{page}.md", "exec"), names)
        assert capsys.readouterr().out


def test_the_tutorial_runs_from_top_to_bottom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, text = {}, (ROOT / "docs" / "tutorial.md").read_text()
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        if language == "sh":
            assert skinns(*shlex.split(code)[1:])
        else:
            exec(compile(code, "docs/tutorial.md", "exec"), names)
    assert names["errors"][1].idxmin() == "SKINN+Path"
    assert {path.name for path in tmp_path.glob("*.*")} >= {"fit.png", "today.skinn"}


def test_knowledge_examples_beat_black_scholes(short_market, tmp_path):
    files = []
    for number, code in enumerate(blocks("extending", "python")):
        files.append(tmp_path / f"knowledge_{number}.py")
        files[-1].write_text(code)
    study = ("--data", short_market, "--output", tmp_path / "output", "--windows", 1, "--jobs", 1)
    knowledge = f"knowledge={','.join(map(str, files))}"
    skinns("roll", *QUICK, *study, "--set", knowledge, "--set", "models=BSM")
    skinns("evaluate", "--output", tmp_path / "output")
    losses = pd.read_csv(tmp_path / "output" / "results" / "losses.csv")
    rmse = losses.groupby("model")["rmse"].mean()
    assert set(rmse.index) == {"BSM", "VG", "SKINN+VG", "Skew", "SKINN+Skew", "Neighbours"}
    assert rmse[["VG", "Skew"]].max() < rmse["BSM"]


def test_config_examples_run(short_market, tmp_path):
    shutil.copy(ROOT / "examples" / "merton.py", tmp_path)
    study = ("--data", short_market, "--output", tmp_path / "output", "--windows", 1, "--jobs", 1)
    for text in blocks("extending", "yaml"):
        (tmp_path / "config.yaml").write_text(text)
        skinns("roll", "--config", tmp_path / "config.yaml", *study, "--set", "training.steps=5")
        assert "0 missing, 0 failed" in skinns("status", "--output", tmp_path / "output")
    skinns("evaluate", "--output", tmp_path / "output")
    chosen = pd.read_csv(tmp_path / "output" / "results" / "statistics.csv")
    assert chosen.query("name == 'lambda'")["model"].tolist() == ["Merton, validated"]
