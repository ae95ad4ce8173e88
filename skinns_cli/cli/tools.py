"""The commands beside the study's stages."""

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
    """List the models, with those of a config's knowledge files."""
    from skinns_cli.pipeline.configuration import open_study
    from skinns_cli.pipeline.options import OptionStudy
    from skinns_cli.study.catalogue import Catalogue

    files = open_study(OptionStudy, config, None, {}).settings.knowledge if config else ()
    print(f"{'model':18}{'family':12}{'may know':16}{'phi':>5}  what it is")
    for model in Catalogue(files).models.values():
        columns = f"{model.family:12}{model.needs.information:16}{model.parameter_count:5}"
        print(f"{model.name:17} {columns}  {model.summary}")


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
    simulation.simulate(folder, size.value, seed=seed, first=first, last=last, truth=known)
    print(f"Wrote a simulated market to {folder}. Use it with --data {folder}")
