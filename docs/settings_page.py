"""Prints docs/settings.md from the settings classes. `make settings` runs it."""

from skinns_cli.pipeline.configuration import default_settings

_HEADER = """\
# Settings

A dotted key is a nested one in a config, and is given as it stands to `--set`.
[Running a study](running.md#configs) has the syntax. "paper" marks a default that the paper
states, and "our choice" one that it leaves open. Both studies take the `slurm` settings.
`skinns settings WORD` prints those that mention a word, and `make settings` writes this page.
"""


def page() -> str:
    lines = [_HEADER]
    for title, rows in default_settings().items():
        lines += [f"## {title}\n", "| Key | Default | From | Meaning |", "|---|---|---|---|"]
        for row in rows:
            default = row["value"] and f"`{row['value']}`"
            cells = (f"`{row['key']}`", default, row["source"], row["description"])
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
