"""Checks every `skinns` line of the manual against the command line, and fits nothing."""

import re
import shlex
from importlib.util import find_spec

import pytest
from typer.main import get_command

from skinns_cli.cli.app import app
from skinns_cli.common.config import parse_assignments
from skinns_cli.execution.tasks import Shard
from skinns_cli.pipeline.configuration import STUDIES, changes_from, open_study
from skinns_cli.pipeline.study import Request
from skinns_cli.study.windows.span import Span
from tests.test_docs import PAGES, ROOT

SKINNS = get_command(app)


def command_lines():
    for page in sorted(PAGES):
        for block in re.findall(r"^ *```sh\n(.*?)^ *```$", page.read_text(), re.S | re.M):
            for line in re.findall(r"^ *skinns (.*)", block.replace("\\\n", ""), re.M):
                yield pytest.param(line, id=f"{page.relative_to(ROOT)}: {line}")


@pytest.mark.parametrize("line", list(command_lines()))
def test_options_settings_and_models_exist(line, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    name, *words = shlex.split(line.replace("$SGE_TASK_ID", "1"), comments=True)
    given = SKINNS.commands[name].make_context(name, words).params
    Shard.parse(given.get("shard"))
    if name == "fit":
        Span.parse(given["first"], given["last"])
    if "config" not in given:
        return
    if "boosting" in line and not find_spec("sklearn"):
        pytest.skip("the example needs scikit-learn")

    # An empty folder with the default settings stands in for one that the reader has made.
    kind = STUDIES["portfolio" if name == "portfolio" else "run"]
    data = given.get("data") or (None if given["config"] else "simulated")
    assignments = parse_assignments(given.get("assignments") or ())
    changes = changes_from(data, assignments, device=given.get("device"))
    study = open_study(kind, given["config"], tmp_path, changes)
    if name != "portfolio":
        models = study.model_names(given.get("models") or given.get("model"))
        if given["config"] or models:
            study.check(Request(models, given.get("windows")))
