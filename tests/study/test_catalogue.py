import shutil
from pathlib import Path

import pandas as pd
import pytest

from skinns_cli.api import UserError, price_contracts
from skinns_cli.study.planning.catalogue import Catalogue
from tests.command import skinns

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_merton_runs_in_workers_until_its_file_is_edited(short_market, tmp_path):
    for name in ("merton.py", "merton.yaml"):
        shutil.copy(EXAMPLES / name, tmp_path)
    output, own = tmp_path / "output", {"Merton", "SKINN+Merton"}
    study = ("--config", tmp_path / "merton.yaml", "--data", short_market, "--output", output)
    study += ("--windows", "1-3", "--set", "training.steps=30", "--set", "inference=true")
    skinns("run", *study, "--jobs", 2)
    for name in ("losses", "parameters", "levels"):
        assert own <= set(pd.read_csv(output / "results" / f"{name}.csv")["model"])
    rmse = pd.read_csv(output / "results" / "losses.csv").groupby("model")["rmse"].mean()
    assert rmse["Merton"] < rmse["BSM"]
    assert "SKINN+Merton" in (output / "report" / "tables" / "table_02.csv").read_text()
    contracts = tmp_path / "contracts.csv"
    contracts.write_text("date,maturity,strike\n2005-04-11,0.5,1200\n")
    assert price_contracts(output, "Merton", 1, contracts)["gamma"][0] > 0

    before = {path.name for path in (output / "fits").iterdir()}
    source = tmp_path / "merton.py"
    source.write_text(source.read_text().replace("0.001, 10.0", "0.001, 5.0"))
    with pytest.raises(UserError, match=r"merton\.py, or a module that it imports, has changed"):
        price_contracts(output, "Merton", 1, contracts)
    skinns("roll", *study, "--jobs", 1)
    fresh = {path.name for path in (output / "fits").iterdir()} - before
    assert {name.rpartition("-")[0] for name in fresh} == own


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("iu = 1j * u", "iu = = u", r"SyntaxError.*line \d+"),
        ("import torch\n", "import no_such_package\n", r"line \d+: ModuleNotFoundError"),
        ('phi["sigma"]', 'phi["sigam"]', r"line \d+: KeyError: 'sigam'"),
        ("def log_characteristic", "def misspelt", "abstract.*log_characteristic"),
        ("FourierKnowledge", "Knowledge", "no method `price`"),
        ('name = "Merton"', "", "no subclass of Knowledge with a `name`"),
        ('name = "Merton"', 'name = "BSM"', "already a model BSM"),
        ('name = "Merton"', 'name = "../up"', "Use letters"),
        ("parameters = (", "others = (", "tuple of Parameter"),
        ('"jump_deviation", 0.1', '"sigma", 0.1', "same name"),
        ('"sigma", 0.15', '"sigma", 15', "strictly between"),
        ("(jump - compensator)", "jump", "no martingale"),
        ("return maturity *", "return torch.nan *", "not finite"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, old, new, message):
    text = (EXAMPLES / "merton.py").read_text()
    assert old in text
    (tmp_path / "broken.py").write_text(text.replace(old, new))
    with pytest.raises(UserError, match=rf"broken\.py.*{message}"):
        Catalogue((tmp_path / "broken.py",))


def test_a_theorys_surface_runs_only_if_it_is_named():
    catalogue = Catalogue((EXAMPLES / "merton.py",))
    assert catalogue.users_names == ["Merton", "SKINN+Merton"]
    assert catalogue.is_taken("Surface+Merton")
