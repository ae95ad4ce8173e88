"""Installs skinns from its checkout into the running Python's environment, for `make setup`.

It uses only the standard library, since nothing else is installed yet.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
TORCH_INDEXES = "https://download.pytorch.org/whl"
PYPI_BUILD = "cuda"  # PyPI's torch has no label. On Linux it is a CUDA build.
_SOURCES = ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS")
_IMPATIENT = ("--retries", "1", "--timeout", "10")


def declared() -> dict[str, str]:
    """Each package that skinns needs to run, and its lower bound."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    return dict(requirement.split(">=") for requirement in project["dependencies"])


def locked() -> dict[str, str]:
    return dict(line.split("==") for line in (CHECKOUT / "requirements.lock").read_text().split())


def installed_torch() -> str | None:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return None


def pip_installs(*arguments: str, index: str | None = None, quietly: bool = False) -> bool:
    """Takes only wheels, because few machines can compile SciPy or Arrow."""
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *arguments]
    environment = dict(os.environ)
    if index:
        # With --index-url alone, pip would take a newer torch of any build from its other sources.
        environment |= {f"PIP_{source}": index for source in _SOURCES}
        command += _IMPATIENT
    return subprocess.run(command, capture_output=quietly, env=environment).returncode == 0


def install_torch(build: str | None, indexes: str) -> None:
    """The locked release, or else the newest that this platform has, without its dependencies.

    With no `build`, an environment keeps the one that it has, and a new one gets `cpu`.
    """
    present, version = installed_torch(), locked()["torch"]
    present_build = present and (present.partition("+")[2] or PYPI_BUILD)
    build = build or present_build or "cpu"
    options = ["--no-deps", *([] if build == present_build else ["--force-reinstall"])]
    exact, allowed = f"torch=={version}", f"torch>={declared()['torch']}"
    print(f"Installing torch{'' if sys.platform == 'darwin' else f' ({build})'}.", flush=True)

    if sys.platform != "darwin" and build != PYPI_BUILD:
        index = f"{indexes.rstrip('/')}/{build}"
        # A site that has no way to PyTorch's index may keep the wheel where pip looks anyway.
        attempts = [(f"{exact}+{build}", None), (f"{exact}+{build}", index), (allowed, index)]
        if any(pip_installs(*options, torch, index=at, quietly=True) for torch, at in attempts):
            return
        problem = f"{index} cannot be reached, or has no torch for this machine."
        if build != "cpu":
            sys.exit(f"{problem} See 'Choosing a build of torch' in docs/install.md.")
        print(problem)
    if sys.platform == "linux" and present_build != PYPI_BUILD:
        print("Taking PyPI's torch, which brings about 3 GB of CUDA libraries.", flush=True)
    if not (pip_installs(*options, exact, quietly=True) or pip_installs(*options, allowed)):
        sys.exit("torch could not be installed. See 'Supported platforms' in docs/install.md.")


def install_skinns(extra: str | None) -> None:
    """The lock only constrains, so the tools that it lists come only with their extra."""
    package = ("--editable", f"{CHECKOUT}[{extra}]" if extra else str(CHECKOUT))
    pins = [f"{name}=={version}" for name, version in locked().items() if name != "torch"]
    print(f"Installing {f'the {extra} tools' if extra else 'skinns'}.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("\n".join(pins))
        if pip_installs("--constraint", str(constraints), *package, quietly=True):
            return
    print("The locked versions cannot be installed here. Taking the newest that can.", flush=True)
    if not pip_installs(*package):
        sys.exit("skinns could not be installed. See 'Supported platforms' in docs/install.md.")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", help="cpu, cuda, or the name of an index such as cu126")
    parser.add_argument("--indexes", default=TORCH_INDEXES, help="a mirror of PyTorch's indexes")
    parser.add_argument("--extra", help="add this extra of pyproject.toml, and leave torch alone")
    asked = parser.parse_args(arguments)
    if asked.torch and not re.fullmatch(r"cpu|cuda|cu\d+", asked.torch):
        sys.exit(f"TORCH is '{asked.torch}'. Use cpu, cuda, or a CUDA release such as cu126.")
    if not asked.extra:
        install_torch(asked.torch, asked.indexes)
    install_skinns(asked.extra)


if __name__ == "__main__":
    main(sys.argv[1:])
