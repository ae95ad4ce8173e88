"""A study's progress, in words."""

from collections.abc import Iterator, Sequence

from skinns_cli.cli.progress import clock
from skinns_cli.execution.local import available_cores
from skinns_cli.study.schedule import as_ranges
from skinns_cli.study.status import ModelStatus, core_seconds_left

_REASONS_SHOWN = 5


def status_lines(rows: Sequence[ModelStatus]) -> Iterator[str]:
    width = max(len("model"), *(len(row.entry.label) for row in rows))
    yield f"{'model':{width}}   done  missing  failed  seconds a fit"
    for row in rows:
        pace = f"{row.seconds / row.done:.2f}" if row.done else "-"
        counts = f"{row.done:6} {len(row.missing):8} {len(row.failures):7}"
        yield f"{row.entry.label:{width}} {counts} {pace:>14}"
    done, missing = sum(row.done for row in rows), sum(len(row.missing) for row in rows)
    yield f"{done} done, {missing} missing, {sum(len(row.failures) for row in rows)} failed."
    yield from failure_lines(rows)
    if missing and (seconds := core_seconds_left(rows)) is not None:
        cores = available_cores()
        yield f"Time left: about {clock(seconds / cores)} on {cores} cores."


def failure_lines(rows: Sequence[ModelStatus]) -> Iterator[str]:
    for row in rows:
        windows: dict[str, list[int]] = {}
        for window, reason in row.failures.items():
            windows.setdefault(reason, []).append(window)
        reasons = list(windows)
        for reason in reasons[:_REASONS_SHOWN]:
            yield f"  {row.entry.label}, window {as_ranges(windows[reason])}: {reason}"
        if others := [window for reason in reasons[_REASONS_SHOWN:] for window in windows[reason]]:
            yield f"  {row.entry.label}, also window {as_ranges(others)}"
