"""The one runner: preparing a study's folder, fitting what is missing, and publishing."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_stamps, lock
from skinns_cli.common.freshness import Stamp, code_hash
from skinns_cli.common.manifest import (
    PREPARE_LOCK,
    Manifest,
    existing_manifest,
    read_manifest,
    write_manifest,
)
from skinns_cli.common.ownership import RECORD, check_unclaimed
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.batch import FitBatch, shard_of
from skinns_cli.execution.device import workers_for
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.status import StudyStatus
from skinns_cli.execution.store import RollingFits
from skinns_cli.market.ingest import STATE
from skinns_cli.pipeline.log import logged
from skinns_cli.pipeline.publishing import is_evaluated, withdraw, write_report, write_results
from skinns_cli.pipeline.study import Request, Study

_FINISHED = ".finished.json"  # the last request that left nothing to do
# Files that show a folder to be a study's, even if its manifest has been lost.
_MARKS = {"panel": (STATE, "prices-*.parquet"), "results": (RECORD,), "report": (RECORD,)}


def check_folder(study: Study) -> None:
    """Refuse a folder of the user's own files, while nothing is touched."""
    if read_manifest(study.root, study.command) is None:
        for name, marks in _MARKS.items():
            check_unclaimed(study.root / name, marks)


def prepare(study: Study, request: Request, progress: Progress) -> None:
    """Bring the panel, the manifest and the pre-trained networks up to date."""
    with logged(study.root, progress) as progress:
        inputs = _inputs(study, request)
        if request.models != () or not _finished(study, request, inputs):
            manifest, _ = _prepare(study, request, progress)
            Stamp.write(study.root / _FINISHED, inputs | {"files": study.stored_hash(manifest)})


def run(study: Study, request: Request, progress: Progress, publish: bool = True) -> None:
    """Fit what is missing, then publish. Raises UserError unless every fit is done."""
    with logged(study.root, progress) as progress:
        selection = fingerprint(request.models, request.windows, request.shard)
        inputs = _inputs(study, request) | {"request": selection}
        if _finished(study, request, inputs):
            with _publishing(study) as manifest:
                if stamp := _finished(study, request, inputs):
                    said = stamp.recorded["outcome"]
                    _conclude(study, request, manifest, said, publish, progress)
                    return
        workers_for(study.settings.device, request.jobs)  # a missing GPU is refused before any work
        planned, batches = _prepare(study, request, progress)
        batches = shard_of(batches, request.shard)
        tasks = {batch.task().name: batch.task() for batch in batches if batch.missing()}
        study.fit(request, list(tasks.values()), progress)
        asked = [fits for batch in batches for fits in batch.fits]
        with _publishing(study) as manifest:
            files = study.stored_hash(planned)
            own = StudyStatus(_still_listed(asked, study.listed(manifest), study.root))
            said = f"{_counted(own.done, 'fit')} done on {_counted(len(own.windows), 'window')}"
            _conclude(study, request, manifest, said, publish and own.done > 0, progress)
        if shortfall := study.shortfall(manifest, request, asked):
            raise UserError(shortfall)
        Stamp.write(study.root / _FINISHED, inputs | {"files": files, "outcome": said})


def status(study: Study) -> StudyStatus:
    return StudyStatus(study.listed(existing_manifest(study.root)))


def evaluate(study: Study, progress: Progress, if_stale: bool = False) -> None:
    """Write the results; with `if_stale`, only if the fits have changed."""
    if if_stale and is_evaluated(study, existing_manifest(study.root)):
        return
    with logged(study.root, progress) as progress, _publishing(study) as manifest:
        write_results(study, manifest, progress)


def report(study: Study, progress: Progress, reevaluate: bool = False) -> None:
    """Write the report, after the results if the fits have changed."""
    with logged(study.root, progress) as progress, _publishing(study) as manifest:
        if reevaluate or not is_evaluated(study, manifest):
            write_results(study, manifest, progress)
        write_report(study, progress)


def _prepare(study: Study, request: Request, progress: Progress) -> tuple[Manifest, list[FitBatch]]:
    study.check(request)
    with lock(study.root / PREPARE_LOCK):
        earlier = read_manifest(study.root, study.command)
        content, batches = study.plan(request, earlier, progress)
        content = _remembered(study) | {"defaults": (earlier or {}).get("defaults", {})} | content
        manifest = write_manifest(study.root, study.command, content)
    if request.overwrite and earlier and earlier.get("data") != manifest.get("data"):
        with _publishing(study):
            withdraw(study)
    study.pretrain(request, progress)
    return manifest, batches


def _remembered(study: Study) -> Manifest:
    """Every setting, and apart from them those that the user chose."""
    dump = partial(study.settings.model_dump, mode="json")
    return {"settings": dump(), "chosen": dump(exclude_unset=True)}


@contextmanager
def _publishing(study: Study) -> Iterator[Manifest]:
    """Yield the manifest, while no other command publishes in the folder."""
    with lock(study.root / ".results.lock"):
        yield existing_manifest(study.root, study.command)


def _conclude(
    study: Study, request: Request, manifest: Manifest, said: str, publish: bool, progress: Progress
) -> None:
    progress.say(f"{said}, in {study.root}")
    if request.shard.count > 1 and StudyStatus(study.listed(manifest)).missing:
        progress.say("Other shards are unfinished. When they are done, run `skinns report`.")
    elif publish:
        write_results(study, manifest, progress)
        write_report(study, progress)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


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


def _inputs(study: Study, request: Request) -> dict[str, str]:
    check_folder(study)
    files = file_stamps(study.inputs(request))
    return {"inputs": fingerprint(_remembered(study), files), "code": code_hash()}


def _finished(study: Study, request: Request, inputs: dict[str, str]) -> Stamp | None:
    """The last request's stamp, if it had these inputs and its work is untouched."""
    stamp, files = Stamp(study.root / _FINISHED), study.stored_hash(read_manifest(study.root))
    return stamp if stamp.holds(inputs | {"files": files}) and not request.overwrite else None
