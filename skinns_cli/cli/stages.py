"""The commands that make up a study."""

from collections.abc import Callable

from skinns_cli.cli import options, portfolio
from skinns_cli.cli.progress import ConsoleProgress


def ingest(
    config: options.Config = None,
    data: options.Data = None,
    output: options.Output = None,
    assignments: options.Set = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Clean the vendor's files into one panel, and count what each filter removed."""
    from skinns_cli.cli.configuration import changes_from
    from skinns_cli.cli.experiment import open_study
    from skinns_cli.study.prepare import prepare_panel

    if config is None and data is not None and not (output and (output / "manifest.json").exists()):
        config = "paper.yaml"
    settings, folder = open_study(config, output, changes_from(data, assignments))
    print(prepare_panel(settings, folder, overwrite, ConsoleProgress()).describe())
    print(f"Panel: {folder.panel}")


def train_surrogate(
    config: options.Config = None,
    data: options.Data = None,
    output: options.Output = None,
    assignments: options.Set = None,
    models: options.Models = None,
    jobs: options.Jobs = None,
) -> None:
    """Pre-train the networks that the models need, once for all experiments."""
    from skinns_cli.cli import pipeline
    from skinns_cli.cli.configuration import changes_from
    from skinns_cli.cli.experiment import open_study

    config = "paper.yaml" if config is None and output is None else config
    settings, _ = open_study(config, output, changes_from(data, assignments))
    pipeline.train_surrogates(settings, models, jobs)


def _fitting_command(name: str, summary: str, then_report: bool) -> Callable[..., None]:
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
        from skinns_cli.cli import pipeline
        from skinns_cli.cli.configuration import changes_from
        from skinns_cli.cli.experiment import open_study

        changes = changes_from(data, assignments, device=device)
        settings, folder = open_study(config, output, changes)
        request = pipeline.request_from(settings, models, windows, shard, jobs, overwrite)
        (pipeline.submit if slurm else pipeline.fit)(settings, folder, request, then_report)

    command.__name__, command.__doc__ = name, summary
    return command


run = _fitting_command("run", "Do all five stages, from the data to the report.", True)
roll = _fitting_command("roll", "Fit, price and hedge every window that is still missing.", False)


def evaluate(
    config: options.Config = None,
    data: options.Data = None,
    output: options.Output = None,
    assignments: options.Set = None,
) -> None:
    """Write losses, tests and regressions to results/."""
    if portfolio.published(config, data, output, assignments):
        return
    from skinns_cli.cli import publishing
    from skinns_cli.cli.configuration import changes_from
    from skinns_cli.cli.experiment import open_fitted_study

    publishing.evaluate(*open_fitted_study(config, output, changes_from(data, assignments)))


def report(
    config: options.Config = None,
    data: options.Data = None,
    output: options.Output = None,
    assignments: options.Set = None,
) -> None:
    """Write the tables, the figures and index.html to report/."""
    if portfolio.published(config, data, output, assignments):
        return
    from skinns_cli.cli import publishing
    from skinns_cli.cli.configuration import changes_from
    from skinns_cli.cli.experiment import open_fitted_study

    settings, folder = open_fitted_study(config, output, changes_from(data, assignments))
    if assignments or not publishing.is_evaluated(folder):
        publishing.evaluate(settings, folder)
    publishing.report(folder)


def prepare(
    config: options.Config = None,
    output: options.Output = None,
    models: options.Models = None,
    windows: options.Windows = None,
    jobs: options.Jobs = None,
    overwrite: options.Overwrite = False,
) -> None:
    """All that `roll` does before it fits. This is the first Slurm job."""
    from skinns_cli.cli import pipeline
    from skinns_cli.cli.experiment import open_study
    from skinns_cli.study.roll import prepare

    settings, folder = open_study(config, output, {})
    request = pipeline.request_from(settings, models, windows, None, jobs, overwrite)
    prepare(settings, folder, request, ConsoleProgress())
