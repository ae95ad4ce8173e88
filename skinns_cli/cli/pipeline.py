"""Fitting a study here or on Slurm, and saying how it went."""

from skinns_cli.cli import cluster, publishing
from skinns_cli.cli.experiment import Experiment
from skinns_cli.cli.progress import ConsoleProgress
from skinns_cli.cli.status import failure_lines
from skinns_cli.common.errors import UserError
from skinns_cli.execution.tasks import Shard
from skinns_cli.study.folder import StudyFolder
from skinns_cli.study.plan import chosen_specs, sweep_points
from skinns_cli.study.pretrain import pretrain
from skinns_cli.study.roll import Request, roll
from skinns_cli.study.settings import parse_windows
from skinns_cli.study.status import study_status


def request_from(
    settings: Experiment,
    models: str | None,
    windows: str | None,
    shard: str | None,
    jobs: int | None,
    overwrite: bool,
) -> Request:
    if windows is not None:
        parse_windows(windows)
    return Request(_model_names(settings, models), windows, Shard.parse(shard), jobs, overwrite)


def train_surrogates(settings: Experiment, models: str | None, jobs: int | None) -> None:
    names = _model_names(settings, models)
    points = [point for _, point in sweep_points(settings)]
    specs = [spec for point in points for spec in chosen_specs(point, names).values()]
    trained = pretrain(specs, jobs, ConsoleProgress())
    for name, errors in trained:
        print(f"{name}: {', '.join(f'{key} {value:.3g}' for key, value in errors.items())}")
    if not trained:
        print("These models need no pre-trained network.")


def fit(settings: Experiment, folder: StudyFolder, request: Request, then_report: bool) -> None:
    rows = study_status(folder, roll(settings, folder, request, ConsoleProgress()))
    done, failed = sum(row.done for row in rows), sum(len(row.failures) for row in rows)
    windows = {window for row in rows for window in row.entry.window_numbers}
    print(f"{done} fits done on {len(windows)} windows, in {folder.root}")
    if request.shard.count > 1 and any(r.missing for r in study_status(folder, folder.entries())):
        print("Other shards are unfinished. When they are done, run `skinns report`.")
    elif then_report and done:
        publishing.evaluate(settings, folder)
        publishing.report(folder)
    if failed:
        raise UserError("\n".join([f"{failed} fits failed.", *failure_lines(rows)]))


def submit(settings: Experiment, folder: StudyFolder, request: Request, then_report: bool) -> None:
    settings = cluster.for_cluster(settings, request.shard)
    for _, point in sweep_points(settings):
        chosen_specs(point, request.models)
    selection = ["--jobs", str(request.jobs or settings.slurm.cpus)]
    selection += [f"--models={','.join(request.models)}"] if request.models else []
    selection += ["--windows", request.windows] if request.windows else []
    overwrite = ["--overwrite"] if request.overwrite else []
    cluster.submit(
        settings,
        settings.slurm,
        folder.root,
        prepare=[["prepare", *selection, *overwrite]],
        shard=["roll", *selection],
        finish=[["evaluate"], ["report"]] if then_report else [],
    )


def _model_names(settings: Experiment, text: str | None) -> list[str] | None:
    if text is None:
        return None
    whole = text in (variant.name for variant in settings.models)  # a name may hold a comma
    names = [text] if whole else [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise UserError("--models is empty. Name some, such as --models NN,SKINN+BSM.")
    return names
