"""What a folder of surfaces remembers beside its fits: the days asked for, and what was refused."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skinns_cli.common.manifest import Manifest
from skinns_cli.execution.store import RollingFits
from skinns_cli.market.quotes import Days
from skinns_cli.study.folder import StudyFolder, StudyModel
from skinns_cli.study.windows.span import Span

FITTED = "ok"


class LeftOut(NamedTuple):
    """A day, a whole underlying (with no date), or a file (with neither)."""

    underlying: str
    date: str
    reason: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (", ".join(filter(None, self[:2])), self.reason)))


def asked_spans(manifest: Manifest) -> list[Span]:
    return [Span(*span) for span in manifest.get("spans", [])]


def is_asked(spans: list[Span], dates: Days) -> np.ndarray:
    outside = [
        (dates < np.datetime64(first or "NaT")) | (dates > np.datetime64(last or "NaT"))
        for first, last in spans
    ]
    return ~np.logical_and.reduce(outside)


def refused(manifest: Manifest) -> list[LeftOut]:
    """What never reached a fit."""
    return [LeftOut(*one) for one in manifest.get("left_out", [])]


def unfitted(folder: StudyFolder, model: StudyModel, fits: RollingFits) -> Iterator[LeftOut]:
    """The model's days whose fits failed or have yet to be made."""
    for number, status in fits.statuses().items():
        if status is None or status.failure:
            date = folder.panel(model.reads.panel).dates[number - 1]
            why = status.failure.removeprefix("ArithmeticError: ") if status else "not yet fitted"
            yield LeftOut(model.swept_value, str(date), why)
