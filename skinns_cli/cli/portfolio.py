"""The `portfolio` command, and how other commands recognise its folder."""

from pathlib import Path
from typing import Annotated

from typer import Option

from skinns_cli.cli import options


def portfolio_folder(config: str | None, output: Path | None) -> Path | None:
    """The folder that another command was given, if it holds a portfolio study."""
    from skinns_cli.cli.configuration import output_folder
    from skinns_cli.common.manifest import belongs_to

    root = output_folder(config, output)
    return root if belongs_to(root, "portfolio") else None


def published(
    config: str | None, data: str | None, output: Path | None, assignments: list[str] | None
) -> bool:
    """Do the work of `evaluate` and `report`, if the folder holds a portfolio study."""
    if root := portfolio_folder(config, output):
        from skinns_cli.cli.configuration import changes_from
        from skinns_cli.cli.portfolio_pipeline import publish

        publish(root, changes_from(data, assignments))
    return root is not None


def portfolio(
    config: Annotated[
        str | None, Option(metavar="YAML", help="A config file. [default: portfolio.yaml]")
    ] = None,
    data: Annotated[
        str | None, Option(metavar="PATH", help="A long table of prices, or a folder of files.")
    ] = None,
    output: options.Output = None,
    assignments: options.Set = None,
    jobs: options.Jobs = None,
    shard: options.Shard = None,
    device: options.Device = None,
    slurm: options.Slurm = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Run the paper's section 6: stock portfolios from networks with a mean-variance loss."""
    from skinns_cli.cli import portfolio_pipeline
    from skinns_cli.cli.configuration import changes_from
    from skinns_cli.execution.tasks import Shard

    if config is None and not (output and (output / "manifest.json").exists()):
        config = "portfolio.yaml"
    changes = changes_from(data, assignments, device=device)
    settings, folder = portfolio_pipeline.open_portfolio(config, output, changes)
    run = portfolio_pipeline.submit if slurm else portfolio_pipeline.fit
    run(settings, folder, Shard.parse(shard), jobs, overwrite)
