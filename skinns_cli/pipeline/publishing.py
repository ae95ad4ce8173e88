"""From a folder's fits to its results and its report, unless those are up to date."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from skinns_cli.common.config import validated
from skinns_cli.common.errors import UserError
from skinns_cli.common.freshness import Stamp, code_hash, files_hash
from skinns_cli.common.manifest import Manifest
from skinns_cli.common.ownership import recorded, rewriting
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.status import StudyStatus
from skinns_cli.pipeline.study import Study

SOURCE = "_source.json"  # says what a folder's files were made from


def is_evaluated(study: Study, manifest: Manifest) -> bool:
    """Whether the results are of today's fits, under whatever evaluation settings."""
    return Stamp(study.root / "results" / SOURCE).holds(_fits(study, manifest))


def write_results(study: Study, manifest: Manifest, progress: Progress) -> None:
    """Under the settings in `manifest`, so that results always match the settings they name."""
    fitted = validated(study.settings_class, manifest["settings"], str(study.root))
    own = {study.evaluation_key: getattr(study.settings, study.evaluation_key)}
    study, results = replace(study, settings=fitted.model_copy(update=own)), study.root / "results"

    def write(into: Path) -> str:
        status = StudyStatus(study.listed(manifest))
        if not status.done:
            raise UserError(f"{study.root} holds no finished fit. See `skinns status`.")
        study.evaluate(manifest, into)
        counts = {"done": status.done, "missing": status.missing, "failed": status.failed}
        return ", ".join(f"{count} fits {name}" for name, count in counts.items() if count)

    source = _fits(study, manifest) | {"settings": fingerprint(own)}
    progress.say(f"Results: {results} ({_made(results, source, write)})")


def write_report(study: Study, progress: Progress) -> None:
    results, report = study.root / "results", study.root / "report"
    source = {"results": files_hash(results, recorded(results)), "code": code_hash()}
    page = _made(report, source, lambda into: study.report(results, into).name)
    progress.say(f"Report: {report / page}")


def withdraw(study: Study) -> None:
    """Remove our results and report, which must not stay beside other data than theirs."""
    for folder in filter(recorded, (study.root / "results", study.root / "report")):
        with rewriting(folder, SOURCE):
            pass


def _made(folder: Path, source: dict[str, str], write: Callable[[Path], str]) -> str:
    """What `write` says of `folder`. It is not called again while source and files are the same."""
    stamp = Stamp(folder / SOURCE)
    if stamp.holds(source | {"files": files_hash(folder, recorded(folder) - {SOURCE})}):
        return stamp.recorded["outcome"]
    with rewriting(folder, SOURCE) as fresh:
        outcome = write(fresh)
        files = files_hash(fresh, (path.relative_to(fresh).as_posix() for path in fresh.rglob("*")))
        Stamp.write(fresh / SOURCE, source | {"files": files, "outcome": outcome})
    return outcome


def _fits(study: Study, manifest: Manifest) -> dict[str, str]:
    return {"fits": study.stored_hash(manifest), "code": code_hash()}
