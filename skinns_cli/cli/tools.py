"""The commands beside the study's stages."""

import textwrap
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from skinns_cli.cli import options
from skinns_cli.common.errors import UserError


class Size(StrEnum):
    SMALL = "small"
    FULL = "full"


def models(config: options.Config = None) -> None:
    """List the models, with those of a config's own files."""
    from skinns_cli.pipeline.configuration import open_study
    from skinns_cli.pipeline.options import OptionStudy
    from skinns_cli.study.planning.catalogue import Catalogue

    catalogue = Catalogue(())
    if config:
        study = open_study(OptionStudy, config, None, {}).settings
        catalogue = Catalogue(study.knowledge, study.external, study.data.date_order)
    print(f"{'model':18}{'family':12}{'may know':16}{'phi':>5}  what it is")
    for model in catalogue.every_model():
        columns = f"{model.family:12}{model.needs.information:16}{model.parameter_count:5}"
        print(f"{model.name:17} {columns}  {model.summary}")


def settings(
    word: Annotated[
        str, Argument(metavar="[WORD]", help="Only the settings that mention this word.")
    ] = "",
) -> None:
    """Explain the settings of a config, with their defaults."""
    from skinns_cli.pipeline.configuration import default_settings

    found = {
        title: [row for row in rows if word.lower() in f"{row['key']} {row['description']}".lower()]
        for title, rows in default_settings().items()
    }
    if not any(found.values()):
        keys = [row["key"] for rows in default_settings().values() for row in rows]
        words = dict.fromkeys([*keys, *(key.rpartition(".")[2] for key in keys)])
        nearest = get_close_matches(word.lower(), words, n=1)
        hint = f"Did you mean '{nearest[0]}'?" if nearest else "`skinns settings` lists them all."
        raise UserError(f"No setting mentions '{word}'. {hint}")
    for title, rows in found.items():
        print(f"{title}\n\n" * bool(rows), end="")
        for row in rows:
            default = f"default {row['value']}, {row['source']}" if row["value"] else "no default"
            print(f"  {row['key']}  ({default})")
            print(textwrap.indent(textwrap.fill(row["description"], 74), " " * 6), end="\n\n")


def simulate(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write the files.")],
    size: Annotated[Size, Option(help="`full` has about 14 million calls.")] = Size.SMALL,
    seed: Annotated[int, Option(min=0)] = 0,
    first: Annotated[str, Option(metavar="DATE", help="The first day.")] = "1996-01-04",
    last: Annotated[str, Option(metavar="DATE", help="The last day.")] = "2022-12-30",
    truth: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE",
            help="Draw from a known model: sigma alone, or v0, theta, kappa, sigma and rho.",
        ),
    ] = None,
    american: Annotated[
        bool, Option("--american", help="American options on a stock that pays cash dividends.")
    ] = False,
) -> None:
    """Write a simulated market as OptionMetrics files."""
    from skinns_cli.market import simulation

    known = None
    if truth:
        try:
            pairs = (pair.split("=") for listed in truth for pair in listed.split(","))
            known = {name.strip(): float(value) for name, value in pairs}
        except ValueError:
            raise UserError(f"--truth is {truth}. Write name=number, such as sigma=0.2.") from None
    simulation.simulate(
        folder, size.value, seed=seed, first=first, last=last, truth=known, american=american
    )
    print(f"Wrote a simulated market to {folder}. Use it with --data {folder}")
