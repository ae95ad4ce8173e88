"""Before the fits: a panel for each underlying, and the days of each that are to be fitted."""

import re
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_stamps
from skinns_cli.common.freshness import Stamp, code_hash, files_hash
from skinns_cli.common.manifest import Manifest
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.local import run_tasks
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.status import as_ranges
from skinns_cli.execution.tasks import Task
from skinns_cli.market.reading.division import Underlyings, divide
from skinns_cli.market.reading.partition import file_name
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.sources import locate
from skinns_cli.market.summary import LINES_SHOWN, SUMMARY
from skinns_cli.study.folder import OTHER_PANELS, StudyFolder
from skinns_cli.study.planning.panels import Panels
from skinns_cli.study.settings import UNDERLYING, StudySettings
from skinns_cli.study.windows.span import Span, no_quotes
from skinns_cli.surface_study.folder import LeftOut, asked_spans, is_asked

if TYPE_CHECKING:
    from skinns_cli.study.planning.plan import PlannedModel

COPIES = "_underlyings"  # a folder of data skips names that begin so
_INGESTS_HERE = 16  # fewer are done before workers would have started


@dataclass(frozen=True)
class _Ingest:
    """One underlying's, in any process. It records its outcome in a stamp."""

    before: StudyFolder
    data: DataSettings
    panel: str
    overwrite: bool
    inputs: str

    @property
    def refusal(self) -> str:
        return str(Stamp(self._record).recorded.get("refusal", ""))

    def panel_of(self, _: DataSettings) -> str:
        return self.panel

    def is_due(self) -> bool:
        return not Stamp(self._record).holds(self._now()) or bool(self.overwrite and self.refusal)

    def __call__(self) -> None:
        refusal = ""
        try:
            Panels(self.before, None, self.overwrite, Progress())(self.data, self.panel)
        except UserError as error:
            refusal = str(error)
        Stamp.write(self._record, self._now() | {"refusal": refusal})

    @property
    def _record(self) -> Path:
        return self.before.root / COPIES / Path(self.panel).name / "ingested.json"

    def _now(self) -> dict[str, str]:
        folder = self.before.root / self.panel
        names = (path.name for path in folder.glob("*"))
        return {"inputs": self.inputs, "files": files_hash(folder, names)}


def prepare_surfaces(
    settings: StudySettings,
    before: StudyFolder,
    span: Span,
    overwrite: bool,
    jobs: int | None,
    progress: Progress,
) -> tuple[Manifest, "list[PlannedModel]"]:
    """The manifest's content and the fits: those of `span`, and of the days asked for earlier."""
    found = divide(settings.data, before.root / COPIES)
    ingests = _ingests(found, before, overwrite)
    due = [Task(name, ingest) for name, ingest in ingests.items() if ingest.is_due()]
    if len(due) > _INGESTS_HERE and jobs != 1:
        run_tasks(due, jobs, "Reading", progress)
    elif due:
        with progress.track("Reading", len(due)) as advance:
            for task in due:
                task.run()
                advance(1)

    from skinns_cli.study.planning.plan import Planner  # imports torch

    spans, planned, ends = [*asked_spans(before.manifest), span], [], []
    left_out = [LeftOut(name, "", reason) for name, reason in found.refusals]
    for name, ingest in ingests.items():
        if refusal := ingest.refusal:
            left_out.append(LeftOut(name, "", _naming_sources(refusal, found, before.root)))
        if not (before.root / ingest.panel / SUMMARY).exists():
            continue
        folder = before.anew()  # so that only one underlying's panel is in memory
        panel = folder.panel(ingest.panel)
        bad = panel.summary.bad_days
        for date in compress(bad, is_asked(spans, np.array(list(bad), "M8[D]"))):
            left_out.append(LeftOut(name, date, _naming_sources(bad[date], found, before.root)))
        ends += [panel.summary.first_date, panel.summary.last_date, *bad]
        if len(numbers := np.flatnonzero(is_asked(spans, panel.dates)) + 1):
            planner = Planner(folder, ingest.panel_of)
            planned += planner.run(settings, None, as_ranges(numbers), (UNDERLYING, name))
    _refuse_if_empty(bool(planned), left_out, span, ends)
    closed = Span(span.first or min(ends), min(span.last or max(ends), max(ends)))
    return {
        "data": {"simulated": locate(settings.data).simulated},
        "models": [item.listing.model_dump(mode="json") for item in planned],
        "spans": _outermost([*spans[:-1], closed]),
        "left_out": sorted(left_out),
    }, planned


def _ingests(found: Underlyings, before: StudyFolder, overwrite: bool) -> dict[str, _Ingest]:
    listed = {model["reads"]["panel"]: [model] for model in before.manifest.get("models", [])}
    ingests, code = {}, code_hash()
    for name, data in found.settings.items():
        panel = f"{OTHER_PANELS}/{file_name(name)}"
        own = {"models": listed[panel]} if panel in listed else {}
        inputs = fingerprint(data, file_stamps(locate(data).files()), code)
        ingests[name] = _Ingest(StudyFolder(before.root, own), data, panel, overwrite, inputs)
    return ingests


def _naming_sources(message: str, found: Underlyings, root: Path) -> str:
    """With the user's own files in place of their copies."""
    copy = rf"{re.escape(str(root / COPIES))}[/\\]\w+[/\\](\w+-\d+\.parquet)"
    return re.sub(copy, lambda match: str(found.copied_from.get(match[1], match[0])), message)


def _refuse_if_empty(has_fits: bool, left_out: list[LeftOut], span: Span, ends: list[str]) -> None:
    if has_fits:
        return
    if len(left_out) == 1:
        raise UserError(left_out[0].reason)
    if left_out:
        raise UserError("\n  ".join(["Nothing can be fitted.", *map(str, left_out[:LINES_SHOWN])]))
    raise no_quotes(Span(span.first, span.last or "the end"), min(ends), max(ends))


def _outermost(spans: list[Span]) -> list[Span]:
    """Those that lie within no other, so that the list does not grow every evening."""
    kept: list[Span] = []
    for span in sorted(set(spans), key=lambda one: str(one.last), reverse=True):
        if not any(str(other.first) <= str(span.first) for other in kept):
            kept.append(span)
    return sorted(kept)
