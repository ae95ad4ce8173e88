"""The layout of a study's output folder, and the fits that it is meant to hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import read_manifest
from skinns_cli.execution.store import Status, Unit
from skinns_cli.study.schedule import by_block
from skinns_cli.study.settings import parse_windows

EXPERIMENT = "run"


class Entry(BaseModel):
    """One model under one set of settings, as the manifest lists it."""

    model: str
    base: str
    family: str
    custom: bool
    information: str
    prices: bool
    hedges: bool
    knowledge: str
    network: dict[str, str | float]
    cost: float
    key: str
    version: int = 1  # of the model, when it was fitted
    windows: str  # all that were ever asked for, as ranges
    sweep: tuple[str, str] | None = None  # the setting that was changed, and its value
    knowledge_hash: str = ""  # of the user's file

    @property
    def label(self) -> str:
        return f"{self.model} [{'='.join(self.sweep)}]" if self.sweep else self.model

    @property
    def folder(self) -> str:
        # Entries that differ only in name share their fits.
        return f"{self.base}-{self.key}"

    @property
    def window_numbers(self) -> set[int]:
        return parse_windows(self.windows)


@dataclass(frozen=True)
class StudyFolder:
    root: Path

    @property
    def panel(self) -> Path:
        return self.root / "panel"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def report(self) -> Path:
        return self.root / "report"

    def manifest(self) -> dict[str, Any]:
        if (manifest := read_manifest(self.root, EXPERIMENT)) is None:
            raise UserError(
                f"{self.root} holds no study yet. Start one with `skinns run --config NAME`, "
                "or name its folder with --output."
            )
        return manifest

    def entries(self) -> list[Entry]:
        manifest = read_manifest(self.root, EXPERIMENT) or {"models": []}
        return [Entry(**entry) for entry in manifest["models"]]

    def unit(self, fits: str, block: int) -> Unit:
        return Unit(self.root / "fits" / fits, block)

    def units(self, entry: Entry) -> Iterator[tuple[Unit, list[int]]]:
        """Each of the entry's units, with the windows that were asked of it."""
        for block, windows in by_block(entry.window_numbers).items():
            yield self.unit(entry.folder, block), windows

    def statuses(self, entry: Entry) -> dict[int, Status | None]:
        """By window; None where the fit is missing."""
        found: dict[int, Status | None] = {}
        for unit, windows in self.units(entry):
            stored = unit.statuses()
            found |= {window: stored.get(window) for window in windows}
        return found

    @property
    def gradients(self) -> Unit:
        return self.unit("gradient-experiment", 1)
