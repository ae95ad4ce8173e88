"""How far some fits have come, read from their folders alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from skinns_cli.execution.local import available_cores
from skinns_cli.execution.progress import clock
from skinns_cli.execution.store import RollingFits

_FAILURES_SHOWN = 5  # for each model


def as_ranges(windows: Iterable[int], separator: str = ",") -> str:
    """Window numbers as `1-24,30`."""
    numbers = np.array(sorted(windows))
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return separator.join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


@dataclass
class _Counts:
    done: int = 0
    missing: int = 0
    failed: int = 0
    seconds: float = 0.0  # spent on those done
    cost: float = 1.0  # of one fit


class StudyStatus:
    def __init__(self, listed: Iterable[RollingFits]) -> None:
        self.windows: set[int] = set()
        self._models: dict[str, _Counts] = defaultdict(_Counts)
        self._failures: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._missing: dict[object, str] = {}  # a fit that several labels share is made once
        for fits in listed:
            counts = self._models[fits.label]
            counts.cost = fits.cost
            self.windows.update(fits.windows)
            for window, status in fits.statuses().items():
                if status is None:
                    counts.missing += 1
                    self._missing[fits.folder, window] = fits.label
                elif status.failure:
                    counts.failed += 1
                    seed = "" if fits.seed is None else f"with seed {fits.seed}, "
                    self._failures[fits.label][seed + status.failure].append(window)
                else:
                    counts.done += 1
                    counts.seconds += status.seconds
        self.done, self.missing, self.failed = (
            sum(getattr(counts, name) for counts in self._models.values())
            for name in ("done", "missing", "failed")
        )

    def lines(self) -> Iterator[str]:
        width = max(map(len, ["model", *self._models]))
        yield f"{'model':{width}}   done  missing  failed  seconds a fit"
        for label, row in self._models.items():
            pace = f"{row.seconds / row.done:.2f}" if row.done else "-"
            yield f"{label:{width}} {row.done:6} {row.missing:8} {row.failed:7} {pace:>14}"
        yield f"{self.done} done, {self.missing} missing, {self.failed} failed."
        yield from self.failure_lines()
        if self.missing and self.done:
            cores = available_cores()
            yield f"Time left: about {clock(self._core_seconds_left() / cores)} on {cores} cores."

    def failure_lines(self) -> Iterator[str]:
        for label, by_reason in self._failures.items():
            reasons = list(by_reason)
            for reason in reasons[:_FAILURES_SHOWN]:
                yield f"  {label}, window {as_ranges(by_reason[reason])}: {reason}"
            if others := {w for reason in reasons[_FAILURES_SHOWN:] for w in by_reason[reason]}:
                yield f"  {label}, also window {as_ranges(others)}"

    def _core_seconds_left(self) -> float:
        """At each model's pace so far, or by its declared cost if it has not started."""
        rows = self._models.values()
        pace = sum(row.seconds for row in rows) / sum(row.done * row.cost for row in rows)
        waiting = (self._models[label] for label in self._missing.values())
        return sum(row.seconds / row.done if row.done else pace * row.cost for row in waiting)
