"""From a folder's fits to its results and its report, unless those are up to date."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from skinns_cli.common.config import validated
from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import Manifest
from skinns_cli.common.ownership import recorded, rewriting
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.status import StudyStatus
from skinns_cli.pipeline.freshness import code_stamp, folder_stamp, read_stamps, write_stamps
from skinns_cli.pipeline.study import Study

SOURCE = "_source.json"  # says what a folder's files were made from


def is_evaluated(study: Study, manifest: Manifest) -> bool:
    """Whether the results are of today's fits, under whatever evaluation settings."""
    return read_stamps(study.root / "results" / SOURCE).get("fits") == _fits_stamp(study, manifest)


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

    source = {"fits": _fits_stamp(study, manifest), "settings": fingerprint(own)}
    progress.say(f"Results: {results} ({_made(results, source, write)})")


def write_report(study: Study, progress: Progress) -> None:
    results, report = study.root / "results", study.root / "report"
    source = {"results": folder_stamp(results, recorded(results)), "code": code_stamp()}
    page = _made(report, source, lambda into: study.report(results, into).name)
    progress.say(f"Report: {report / page}")


def _made(folder: Path, source: dict[str, str], write: Callable[[Path], str]) -> str:
    """What `write` says of `folder`. It is not called again while source and files are the same."""
    stamps = read_stamps(folder / SOURCE)
    now = source | {"files": folder_stamp(folder, recorded(folder) - {SOURCE})}
    if not now.items() <= stamps.items():
        with rewriting(folder, SOURCE) as fresh:
            stamps = source | {"outcome": write(fresh)}
            names = [path.relative_to(fresh).as_posix() for path in fresh.rglob("*")]
            write_stamps(fresh / SOURCE, stamps | {"files": folder_stamp(fresh, names)})
    return stamps["outcome"]


def _fits_stamp(study: Study, manifest: Manifest) -> str:
    return fingerprint(manifest, study.stamp("fits/*/block_*"), code_stamp())
