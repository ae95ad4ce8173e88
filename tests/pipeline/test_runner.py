"""What holds for both studies, as one runner does it."""

import shutil
from dataclasses import dataclass

import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.market.simulation import simulate
from skinns_cli.pipeline import runner, study
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")


@dataclass
class Commands:
    words: list
    result: str  # a file in results/ that differs with the steps

    def __call__(self, output, steps=5, *more):
        return skinns(*self.words, "--output", output, "--set", f"training.steps={steps}", *more)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")
    simulate(folder, first="2005-01-03", last="2005-05-31")
    return folder


@pytest.fixture(params=["options", "portfolio"])
def run(request, market, monkeypatch):
    """Drawing a report takes seconds, so a line of text stands in for it."""

    def report(self, results, into):
        (into / "index.html").write_text("page")
        return into / "index.html"

    for kind in ("options.OptionStudy", "portfolio.PortfolioStudy"):
        monkeypatch.setattr(f"skinns_cli.pipeline.{kind}.report", report)
    if request.param == "options":
        return Commands(["run", "--config=heston", "--data", market, "--models=NN"], "losses.csv")
    small = ["simulation={months: 13, stocks: 10}", "seeds=1", "layers=1", "eta=0"]
    settings = [f"--set={setting}" for setting in small]
    return Commands(["portfolio", "--config=portfolio", *settings], "weights.parquet")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def save(path, text="mine"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("name", ["panel/firms.dta", "results/losses.csv", "report/index.html"])
@pytest.mark.parametrize("option", [[], ["--overwrite"], ["--slurm"]])
def test_a_folder_of_the_users_files_is_refused_untouched(run, tmp_path, name, option):
    save(tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=f"{name} was not written by skinns"):
        run(tmp_path, 5, *option)
    assert contents(tmp_path) == before


def test_vendor_files_in_a_folder_called_panel_survive(tmp_path, monkeypatch):
    simulate(tmp_path / "panel", first="2005-01-03", last="2005-01-07")
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="nothing was changed"):
        skinns("ingest", "--data", "panel", "--output", ".")
    assert contents(tmp_path) == before


def test_notes_are_kept_everywhere_even_without_the_manifest(run, tmp_path, without_workers):
    notes = [save(tmp_path / "README.md")]
    run(tmp_path)
    folders = [path for path in tmp_path.rglob("*") if path.is_dir()]
    notes += [save(folder / "note.txt") for folder in folders]
    run(tmp_path, 6, "--overwrite")
    (tmp_path / "manifest.json").unlink()
    without_workers.ran.clear()
    run(tmp_path)
    assert not without_workers.ran
    assert {note.read_text() for note in notes} == {"mine"}


def test_the_run_whose_settings_were_replaced_fails(run, tmp_path, monkeypatch):
    run(tmp_path / "alone", 5)
    output, fit = tmp_path / "shared", study.run_tasks

    def overtaken(*arguments):
        monkeypatch.setattr(study, "run_tasks", fit)
        run(output, 5)
        fit(*arguments)

    monkeypatch.setattr(study, "run_tasks", overtaken)
    with pytest.raises(UserError, match="Another command changed the settings"):
        run(output, 9)
    alone, shared = (folder / "results" / run.result for folder in (tmp_path / "alone", output))
    assert shared.read_bytes() == alone.read_bytes()


def test_zeroed_weights_are_fitted_again(run, tmp_path):
    run(tmp_path)
    weights = next(tmp_path.glob("fits/NN-*/*.safetensors"))
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-16] + bytes(16))
    assert "1 missing" in skinns("status", "--output", tmp_path)
    run(tmp_path)
    assert weights.read_bytes() == whole


def test_a_finished_study_is_not_planned_or_published_again(run, tmp_path, monkeypatch):
    said = run(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(runner, "_prepare")
        patch.delattr("skinns_cli.pipeline.publishing.rewriting")
        assert said.endswith(run(tmp_path))
    (tmp_path / "results" / run.result).write_text("damaged")
    (tmp_path / "report" / "index.html").unlink()
    run(tmp_path)
    assert (tmp_path / "results" / run.result).read_bytes() != b"damaged"
    assert (tmp_path / "report" / "index.html").exists()
    assert (tmp_path / "skinns.log").read_text().count(" done on") == 3


def test_changed_data_is_noticed_after_a_finished_run(market, tmp_path):
    data = shutil.copytree(market, tmp_path / "data")
    command = ["roll", "--config=heston", "--models=BSM", "--data", data, "--output", tmp_path]
    skinns(*command)
    rates = pd.read_parquet(data / "zerocd.parquet")
    rates.assign(rate=rates["rate"] + 0.01).to_parquet(data / "zerocd.parquet")
    with pytest.raises(UserError, match="other quotes"):
        skinns(*command)
    assert "Error: " in (tmp_path / "skinns.log").read_text()


def test_a_fit_that_raises_is_recorded_and_tried_again(run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"window 1: .*Zero"):
        patch.setattr("skinns_cli.estimation.adam.Adam.step", lambda *_: 1 / 0)
        run(tmp_path)
    assert "ZeroDivisionError" in skinns("status", "--output", tmp_path)
    run(tmp_path)
    assert "0 missing, 0 failed" in skinns("status", "--output", tmp_path)


def test_a_broken_knowledge_file_leaves_the_manifest_alone(market, tmp_path):
    knowledge, output = save(tmp_path / "mine.py", KNOWLEDGE), tmp_path / "output"
    helper = save(tmp_path / "helper.py", "from parts.level import LEVEL\n")
    level = save(tmp_path / "parts" / "level.py", "LEVEL = 1.0\n")
    given = ["--config=heston", "--data", market, "--set", f"knowledge={knowledge}"]
    book = save(tmp_path / "book.csv", "date,maturity,strike,side\n2005-04-11,0.5,1200,call\n")
    price = ["price", "--output", output, "--model=Mine", "--window=1", book]

    def sigma():
        skinns("roll", *given, "--output", output, "--models=Mine")
        skinns("evaluate", "--output", output)
        return pd.read_csv(output / "results" / "parameters.csv")["value"].item()

    before = sigma()
    skinns(*price)
    level.write_text("LEVEL = 2.0\n")
    with pytest.raises(UserError, match="or a module that it imports, has changed"):
        skinns(*price)
    assert sigma() == pytest.approx(before / 2, rel=1e-3)

    manifest = (output / "manifest.json").read_bytes()
    for path in (helper, knowledge):
        path.write_text("def broken(:\n")
        with pytest.raises(UserError, match=f"SyntaxError.*{path.name}"):
            skinns("ingest", "--output", output)
        assert (output / "manifest.json").read_bytes() == manifest


KNOWLEDGE = """
import helper
from skinns_cli.estimation.parameters import Parameter
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.black_scholes import black_scholes_call

class Mine(Knowledge):
    name = "Mine"
    parameters = (Parameter("sigma", 0.2, 0.01, 3.0),)

    def price(self, contracts, phi):
        return black_scholes_call(contracts, helper.LEVEL * phi["sigma"])
"""
