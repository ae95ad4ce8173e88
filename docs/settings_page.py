"""Prints docs/settings.md from the settings classes. `make settings` runs it."""

from pydantic import BaseModel

from skinns_cli.common.config import described
from skinns_cli.pipeline.options import OptionConfig
from skinns_cli.pipeline.portfolio import PortfolioConfig

_HEADER = """\
# Settings

A dotted key is a nested one in a config, and is given as it stands to `--set`.
[Running a study](running.md#configs) has the syntax. "paper" marks a default that the paper
states, and "our choice" one that it leaves open. `make settings` writes this page from the code.
"""


def page() -> str:
    study, portfolio = (kind(data="simulated") for kind in (OptionConfig, PortfolioConfig))
    return "\n".join(
        [
            _HEADER,
            "## The option study\n",
            _table(study),
            "## The portfolio study\n\nIt takes the same `slurm` settings.\n",
            _table(portfolio, without="slurm."),
        ]
    )


def _table(settings: BaseModel, without: str | tuple[()] = ()) -> str:
    lines = ["| Key | Default | From | Meaning |", "|---|---|---|---|"]
    for row in described(settings):
        if not row["key"].startswith(without):
            default = "" if row["value"] == "null" or not row["default"] else f"`{row['value']}`"
            cells = (f"`{row['key']}`", default, row["source"], row["description"])
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
