"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[
    str | None,
    Option(
        metavar="YAML",
        help="A config file, or a shipped one: demo, solved, paper, heston, daily, frontier, "
        "robustness, sensitivity.",
    ),
]
Data = Annotated[str | None, Option(metavar="DIR", help="The folder of vendor files.")]
Output = Annotated[
    Path | None, Option(metavar="DIR", help="The output folder. [default: outputs/CONFIG]")
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, by dotted key. Repeatable."),
]
Models = Annotated[str | None, Option(metavar="A,B", help="Only these models.")]
Windows = Annotated[str | None, Option(metavar="1-24", help="Only these windows.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Workers. [default: one a core]")]
Shard = Annotated[str | None, Option(metavar="K/N", help="Only the Kth of N parts, K from 1.")]
Device = Annotated[str | None, Option(metavar="cpu|cuda", help="Where the networks train.")]
Slurm = Annotated[bool, Option("--slurm", help="Submit the work to Slurm and return.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the data of a folder that already holds fits.")
]
