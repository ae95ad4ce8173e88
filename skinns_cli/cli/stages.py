"""The commands that make up a study."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from skinns_cli.cli import options
from skinns_cli.cli.imports import uncollected
from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import MANIFEST
from skinns_cli.pipeline.progress import ConsoleProgress

if TYPE_CHECKING:
    from skinns_cli.pipeline.study import Request, Study


def ingest(
    config: options.Config = None,
    data: options.Data = None,
    output: options.Output = None,
    assignments: options.Set = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Clean the vendor's files into one panel, and count what each filter removed."""
    from skinns_cli.market.panel import Panel
    from skinns_cli.pipeline import runner
    from skinns_cli.pipeline.study import Request

    config = config or (_unless_remembered("solved.yaml", output) if data else None)
    study = _open("run", config, data, output, assignments)
    runner.prepare(study, Request(models=(), overwrite=overwrite), ConsoleProgress())
    print(Panel(study.root / "panel").summary.describe())
    print(f"Panel: {study.root / 'panel'}")


def train_surrogate(
    config: options.Config = None,
    data: options.Data = None,
    output: options.Output = None,
    assignments: options.Set = None,
    models: options.Models = None,
    jobs: options.Jobs = None,
) -> None:
    """Pre-train the networks that the models need, once for all experiments."""
    study = _open("run", config or (None if output else "paper.yaml"), data, output, assignments)
    trained = study.pretrain(_request(study, models, jobs=jobs), ConsoleProgress())
    for name, errors in trained:
        print(f"{name}: {', '.join(f'{key} {value:.3g}' for key, value in errors.items())}")
    if not trained:
        print("These models need no pre-trained network.")


def _fitting_command(name: str, summary: str, publish: bool) -> Callable[..., None]:
    def command(
        config: options.Config = None,
        data: options.Data = None,
        output: options.Output = None,
        assignments: options.Set = None,
        models: options.Models = None,
        windows: options.Windows = None,
        jobs: options.Jobs = None,
        shard: options.Shard = None,
        device: options.Device = None,
        slurm: options.Slurm = False,
        overwrite: options.Overwrite = False,
    ) -> None:
        study = _open("run", config, data, output, assignments, device=device)
        _start(study, _request(study, models, windows, shard, jobs, overwrite), slurm, publish)

    command.__name__, command.__doc__ = name, summary
    return command


run = _fitting_command("run", "Do all five stages, from the data to the report.", True)
roll = _fitting_command("roll", "Fit, price and hedge every window that is still missing.", False)


def fit(
    config: options.Config = None,
    data: options.Data = None,
    output: options.Output = None,
    assignments: options.Set = None,
    models: options.Models = None,
    first: Annotated[
        str | None,
        Option(
            "--from", metavar="DATE", help="The first day. [default: the last, for most models]"
        ),
    ] = None,
    last: Annotated[
        str | None,
        Option("--through", metavar="DATE", help="The last day. [default: the data's last]"),
    ] = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit the last day of quotes, or any span of days, ready for `price`."""
    with uncollected():
        from skinns_cli.api.option_fit import OptionFit
        from skinns_cli.pipeline import runner
        from skinns_cli.pipeline.study import Request
        from skinns_cli.study.folder import StudyFolder
        from skinns_cli.study.planning.catalogue import models_for_today
        from skinns_cli.study.stored import stored_fit
        from skinns_cli.study.windows.span import Span

    span = Span.parse(first, last)
    study = _open("run", config, data, output, assignments, device=device)
    names = study.model_names(models) or models_for_today(study.settings)
    request = Request(names, span, jobs=jobs, overwrite=overwrite)
    runner.run(study, request, ConsoleProgress(), publish=False)
    folder = StudyFolder.open(study.root)
    for name in names:
        print(OptionFit.of(stored_fit(folder, name)))
    model = shlex.quote(names[0]) if len(names) == 1 else "NAME"
    print(f"Price with: skinns price --output {shlex.quote(str(study.root))} --model {model} FILE")


def surface(
    data: options.Data = None,
    output: Annotated[
        Path | None, Option(metavar="DIR", help="The output folder. [default: outputs/surfaces]")
    ] = None,
    first: Annotated[
        str | None, Option("--from", metavar="DATE", help="The first day. [default: the data's]")
    ] = None,
    last: Annotated[
        str | None, Option("--through", metavar="DATE", help="The last day. [default: the data's]")
    ] = None,
    assignments: options.Set = None,
    config: Annotated[str | None, Option(metavar="YAML", help="A config file.")] = None,
    jobs: options.Jobs = None,
    shard: options.Shard = None,
    device: options.Device = None,
    slurm: options.Slurm = False,
    overwrite: options.Overwrite = False,
    # The days, as Slurm's jobs get them.
    windows: Annotated[str | None, Option(hidden=True)] = None,
) -> None:
    """Fit each day of each underlying, and write its surface, moments and forwards."""
    output = output or (None if config else Path("outputs", "surfaces"))
    if output and not (config or data or assignments or (output / MANIFEST).exists()):
        raise UserError("Name the quotes with --data, as a file or a folder.")
    study = _open("surface", config, data, output, assignments, device=device)
    days = windows or f"{first or ''}..{last or ''}"
    _start(study, _request(study, None, days, shard, jobs, overwrite), slurm, publish=True)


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
    config = config or _unless_remembered("portfolio.yaml", output)
    study = _open("portfolio", config, data, output, assignments, device=device)
    _start(study, _request(study, None, None, shard, jobs, overwrite), slurm, publish=True)


def evaluate(
    config: options.Config = None,
    data: options.Data = None,
    output: options.Output = None,
    assignments: options.Set = None,
) -> None:
    """Write losses, tests and regressions to results/."""
    from skinns_cli.pipeline import runner

    runner.evaluate(_open(None, config, data, output, assignments), ConsoleProgress())


def report(
    config: options.Config = None,
    data: options.Data = None,
    output: options.Output = None,
    assignments: options.Set = None,
) -> None:
    """Write the tables, the figures and index.html to report/."""
    from skinns_cli.pipeline import runner

    study = _open(None, config, data, output, assignments)
    runner.report(study, ConsoleProgress(), reevaluate=bool(assignments))


def status(config: options.Config = None, output: options.Output = None) -> None:
    """Show the done, missing and failed fits, and the time left."""
    from skinns_cli.pipeline import configuration, runner

    root = configuration.output_folder(config, output)
    logs = root / "slurm"
    if logs.is_dir() and not (root / MANIFEST).exists():
        print(f"Preparation has not finished. Its log is in {logs}.")
    elif (found := runner.status(_open(None, None, None, root, None))).windows:
        print("\n".join(found.lines()))
    else:
        print("The panel is ready, and no fit has been asked for. Run `skinns roll`.")


def prepare(
    command: str,
    config: options.Config = None,
    output: options.Output = None,
    models: options.Models = None,
    windows: options.Windows = None,
    jobs: options.Jobs = None,
    overwrite: options.Overwrite = False,
) -> None:
    """All that COMMAND does before it fits. This is the first Slurm job."""
    from skinns_cli.pipeline import runner

    study = _open(command, config, None, output, None)
    runner.prepare(
        study, _request(study, models, windows, None, jobs, overwrite), ConsoleProgress()
    )


def _unless_remembered(config: str, output: Path | None) -> str | None:
    return None if output and (output / MANIFEST).exists() else config


def _open(
    command: str | None,
    config: str | None,
    data: str | None,
    output: Path | None,
    assignments: list[str] | None,
    **more: Any,
) -> "Study":
    """The study that `command` starts or, without one, the fitted study in the folder."""
    from skinns_cli.common.config import parse_assignments
    from skinns_cli.pipeline import configuration

    changes = configuration.changes_from(data, parse_assignments(assignments or ()), **more)
    if command is None:
        return configuration.open_fitted_study(config, output, changes)
    return configuration.open_study(configuration.STUDIES[command], config, output, changes)


def _request(
    study: "Study",
    models: str | None,
    windows: str | None = None,
    shard: str | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
) -> "Request":
    from skinns_cli.execution.tasks import Shard
    from skinns_cli.pipeline.study import Request

    return Request(study.model_names(models), windows, Shard.parse(shard), jobs, overwrite)


def _start(study: "Study", request: "Request", slurm: bool, publish: bool) -> None:
    from skinns_cli.pipeline import runner

    if not slurm:
        runner.run(study, request, ConsoleProgress(), publish)
        return
    from skinns_cli.pipeline.cluster import submit

    jobs = submit(study, request, publish)
    print(f"Submitted {', '.join(f'{name} as job {job}' for name, job in jobs.items())}.")
    print(f"Logs: {study.root / 'slurm'}")
    print(f"Follow it with: skinns status --output {shlex.quote(str(study.root))}")
