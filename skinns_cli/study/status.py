"""How far a study has come, read from its folder alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from skinns_cli.study.folder import Entry, StudyFolder


@dataclass(frozen=True)
class ModelStatus:
    entry: Entry
    done: int
    seconds: float  # spent on those done
    missing: list[int]
    failures: dict[int, str]


def study_status(folder: StudyFolder, entries: Sequence[Entry]) -> list[ModelStatus]:
    rows = []
    for entry in entries:
        statuses = folder.statuses(entry)
        done = [status.seconds for status in statuses.values() if status and not status.failure]
        missing = [window for window, status in statuses.items() if status is None]
        failures = {
            w: status.failure for w, status in statuses.items() if status and status.failure
        }
        rows.append(ModelStatus(entry, len(done), sum(done), missing, failures))
    return rows


def core_seconds_left(rows: Sequence[ModelStatus]) -> float | None:
    """At each model's pace so far, or by its declared cost if it has not started."""
    cost_done = sum(row.done * row.entry.cost for row in rows)
    if not cost_done:
        return None
    pace = sum(row.seconds for row in rows) / cost_done
    distinct = {row.entry.folder: row for row in rows}.values()
    return sum(
        len(row.missing) * (row.seconds / row.done if row.done else pace * row.entry.cost)
        for row in distinct
    )
