"""Running `skinns` as a user does, for the tests of whole commands."""

import pandas as pd
from typer.testing import CliRunner

from skinns_cli.cli.app import app

QUICK = ("--config", "heston.yaml", "--set", "training.steps=20")


def skinns(*arguments):
    """In this process. A user's mistake is raised as the UserError that would be printed."""
    result = CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def results(output):
    """The losses and parameters as `evaluate` writes them, in a fixed order."""
    skinns("evaluate", "--output", output)
    tables = (pd.read_csv(output / "results" / f"{name}.csv") for name in ("losses", "parameters"))
    return [sorted(table.to_csv(index=False).splitlines()) for table in tables]
