"""The one runner: preparing a study's folder, fitting what is missing, and publishing."""

from dataclasses import replace
from pathlib import Path

from skinns_cli.common.config import validated
from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_stamps, lock
from skinns_cli.common.manifest import Manifest, existing_manifest, read_manifest, write_manifest
from skinns_cli.common.ownership import RECORD, check_unclaimed, rewriting
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.batch import FitBatch, shard_of
from skinns_cli.execution.local import run_tasks, workers_for
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.status import StudyStatus
from skinns_cli.execution.store import RollingFits
from skinns_cli.market.ingest import STATE
from skinns_cli.pipeline.study import Request, Study
from skinns_cli.study.upgrade import unrecorded_results

_SOURCE = "_source.json"  # says which fits the results were made from
# Files that show a folder to be a study's, even if its manifest has been lost.
_MARKS = {"panel": (STATE, "prices-*.parquet"), "results": (RECORD,), "report": (RECORD,)}


def check(study: Study, request: Request) -> None:
    """Refuse a mistaken request, or a folder of the user's own files, while nothing is touched."""
    if read_manifest(study.root, study.command) is None:
        for name, marks in _MARKS.items():
            check_unclaimed(study.root / name, marks)
    study.check(request)


def prepare(study: Study, request: Request, progress: Progress) -> list[FitBatch]:
    """Bring the panel, the manifest and the pre-trained networks up to date."""
    check(study, request)
    with lock(study.root / ".prepare.lock"):
        content, batches = study.plan(request, read_manifest(study.root, study.command), progress)
        settings = {"settings": study.settings.model_dump(mode="json")}
        write_manifest(study.root, study.command, settings | content)
    study.pretrain(request, progress)
    return batches


def run(study: Study, request: Request, progress: Progress, publish: bool = True) -> None:
    """Fit what is missing, then publish. Raises UserError unless every fit is done."""
    jobs = workers_for(study.settings.device, request.jobs)
    batches = shard_of(prepare(study, request, progress), request.shard)
    tasks = {batch.task().name: batch.task() for batch in batches if batch.missing()}
    run_tasks(list(tasks.values()), jobs, "Fitting", progress)
    asked = [fits for batch in batches for fits in batch.fits]
    outcome = StudyStatus(asked)
    with lock(study.root / ".results.lock"):
        manifest = existing_manifest(study.root, study.command)
        listed = study.listed(manifest)
        own = StudyStatus(_still_listed(asked, listed, study.root))
        progress.say(f"{own.done} fits done on {len(own.windows)} windows, in {study.root}")
        if request.shard.count > 1 and StudyStatus(listed).missing:
            progress.say("Other shards are unfinished. When they are done, run `skinns report`.")
        elif publish and own.done:
            _evaluate(study, manifest, progress)
            _report(study, progress)
    if outcome.failed or outcome.missing:
        count = outcome.failed + outcome.missing
        raise UserError("\n".join([f"{count} fits failed.", *outcome.failure_lines()]))


def status(study: Study) -> StudyStatus:
    return StudyStatus(study.listed(existing_manifest(study.root)))


def evaluate(study: Study, progress: Progress) -> None:
    with lock(study.root / ".results.lock"):
        _evaluate(study, existing_manifest(study.root), progress)


def report(study: Study, progress: Progress, reevaluate: bool = False) -> None:
    """Write the report, after the results if the fits have changed."""
    with lock(study.root / ".results.lock"):
        manifest, source = existing_manifest(study.root), study.root / "results" / _SOURCE
        if reevaluate or not source.exists() or source.read_text() != _source(study, manifest):
            _evaluate(study, manifest, progress)
        _report(study, progress)


def _still_listed(
    asked: list[RollingFits], listed: list[RollingFits], root: Path
) -> list[RollingFits]:
    """The models' fits among `asked`, all of which the manifest must still list."""
    known = {(fits.label, fits.folder): set(fits.windows) for fits in listed}
    of_models = [fits for fits in asked if fits.is_listed]
    for fits in of_models:
        if not known.get((fits.label, fits.folder), set()).issuperset(fits.windows):
            raise UserError(
                f"Another command changed the settings of {root} while this one ran, so the "
                f"folder's results are not those of this {fits.label}. Its fits are kept: run "
                "it again when the other has ended, or give each its own --output."
            )
    return of_models


def _evaluate(study: Study, manifest: Manifest, progress: Progress) -> None:
    """Under the settings in `manifest`, so that results always match the settings they name."""
    fitted = validated(study.settings_class, manifest["settings"], str(study.root))
    own = {study.evaluation_key: getattr(study.settings, study.evaluation_key)}
    study, results = replace(study, settings=fitted.model_copy(update=own)), study.root / "results"
    source, counts = _source(study, manifest), StudyStatus(study.listed(manifest))
    if not counts.done:
        raise UserError(f"{study.root} holds no finished fit. See `skinns status`.")
    with rewriting(results, _SOURCE, unrecorded_results(results)) as fresh:
        study.evaluate(manifest, fresh)
        (fresh / _SOURCE).write_text(source)
    numbers = {"done": counts.done, "missing": counts.missing, "failed": counts.failed}
    told = ", ".join(f"{number} fits {name}" for name, number in numbers.items() if number)
    progress.say(f"Results: {results} ({told})")


def _report(study: Study, progress: Progress) -> None:
    with rewriting(study.root / "report") as fresh:
        page = study.report(study.root / "results", fresh)
    progress.say(f"Report: {study.root / 'report' / page.name}")


def _source(study: Study, manifest: Manifest) -> str:
    files = sorted(study.root.glob("fits/*/b*"))
    sizes = [(path.relative_to(study.root), size) for path, size, *_ in file_stamps(files)]
    return f'{{"source": "{fingerprint(manifest, sizes)}"}}'
