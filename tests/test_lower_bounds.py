"""The commands work with the oldest release of each dependency that pyproject.toml allows."""

import site
import subprocess
import sys
import venv

import pandas as pd
import pytest

from tools.install import CHECKOUT, declared

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info >= (3, 12), reason="the oldest wheels are for Python 3.11"),
]


def oldest_python(folder):
    """Its packages' own dependencies are the newest that they allow, as pip would leave them."""
    venv.create(folder)
    python = folder / "bin" / "python"
    pins = [f"{name}=={bound}" for name, bound in declared().items() if name != "torch"]
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
    subprocess.run([*pip, "--only-binary=:all:", "--no-compile", *pins], check=True)
    # An older torch can be gigabytes, so this environment's is borrowed. These paths come last.
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join([str(CHECKOUT), *site.getsitepackages()]))
    return python


def test_both_studies_run_and_price(short_market, tmp_path):
    python = oldest_python(tmp_path / "env")

    def run(*arguments):
        done = subprocess.run([python, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def skinns(line, *more):
        return run("-m", "skinns_cli", *line.split(), *more)

    assert run("-c", "import pandas; print(pandas.__version__)").startswith(declared()["pandas"])
    assert "--config" in skinns("run --help")

    study = "--output options --models BSM,NN,SKINN+BSM --windows 1-16 --jobs 1"
    assert "Report:" in skinns(f"run --config demo.yaml {study} --data", short_market)
    contract = {"strike": [99], "maturity": 0.25, "spot": 100, "rate": 0.03, "dividend_yield": 0}
    pd.DataFrame(contract).to_excel(tmp_path / "book.xlsx", index=False)
    priced = skinns("price book.xlsx --output options --model SKINN+BSM --window 1")
    assert "implied_volatility" in priced

    assert "Report:" in skinns(
        "surface --from 2006-12-20 --output days --jobs 1 --data", short_market
    )

    small = "--set seeds=1 --set layers=1 --set simulation.months=14 --set training.steps=10"
    assert "Report:" in skinns(f"portfolio --output stocks --jobs 1 {small}")
