"""From stored fits to results/ and report/."""

import json
from itertools import chain
from pathlib import Path

import pyarrow.parquet as pq

from skinns_cli.cli.experiment import Experiment
from skinns_cli.common.config import described
from skinns_cli.common.errors import UserError
from skinns_cli.common.files import atomic, lock, write_text
from skinns_cli.common.ownership import rewriting
from skinns_cli.common.settings import fingerprint
from skinns_cli.study.folder import StudyFolder

_SOURCE = "_source.json"


def evaluate(settings: Experiment, folder: StudyFolder) -> None:
    from skinns_cli.evaluation.evaluate import evaluate
    from skinns_cli.study.results import collect

    if not folder.entries():
        raise UserError(f"{folder.root} holds no fits yet. Run `skinns roll` first.")
    with lock(folder.root / ".results.lock"):
        source = _state_of_fits(folder)
        study = collect(folder.root, described(settings))
        counts = study.fits.status.value_counts()
        if study.losses.empty:
            raise UserError(f"{folder.root} holds no finished fit. See `skinns status`.")
        with rewriting(folder.results, _SOURCE, [_SOURCE]) as fresh:
            evaluate(study, fresh, settings.evaluation)
            _write_predictions(folder, fresh, settings.predictions)
            write_text(fresh / _SOURCE, source)
    print(f"Results: {folder.results} ({', '.join(f'{n} fits {s}' for s, n in counts.items())})")


def is_evaluated(folder: StudyFolder) -> bool:
    """Whether results/ was made from the fits as they are now."""
    path = folder.results / _SOURCE
    return path.exists() and path.read_text() == _state_of_fits(folder)


def report(folder: StudyFolder) -> None:
    from skinns_cli.report.build import build_report

    with lock(folder.root / ".results.lock"):
        with rewriting(folder.report) as fresh:
            page = build_report(folder.results, fresh)
        print(f"Report: {folder.report / page.name}")


def _state_of_fits(folder: StudyFolder) -> str:
    fits = folder.root / "fits"
    files = sorted((str(path.relative_to(fits)), path.stat().st_size) for path in fits.glob("*/b*"))
    return json.dumps({"fits": fingerprint(folder.manifest(), files)})


def _write_predictions(folder: StudyFolder, into: Path, wanted: bool) -> None:
    from skinns_cli.study.results import stored_predictions

    path, blocks = into / "predictions.parquet", stored_predictions(folder)
    if not wanted or (first := next(blocks, None)) is None:
        return
    with atomic(path) as scratch, pq.ParquetWriter(scratch, first.schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(block)
