"""The package works away from its checkout, with the configs and templates that it ships."""

import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def run(*command, **more):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **more).stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_once_installed(source, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{CHECKOUT.as_uri()}"
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / "bin"
    run(scripts / "pip", "install", "--no-deps", package)
    # Borrow the dependencies. Their folder's own .pth files, which name the checkout, stay unread.
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    where = "import skinns_cli; print(skinns_cli.__file__)"
    assert run(scripts / "python", "-c", where, cwd=tmp_path).startswith(str(packages))
    said = run(
        scripts / "skinns", "run", "--config", "demo.yaml", "--windows", "1-16", cwd=tmp_path
    )
    assert said.splitlines()[-1] == "Report: outputs/demo/report/index.html"
    assert "simulated" in (tmp_path / "outputs/demo/report/index.html").read_text().lower()
