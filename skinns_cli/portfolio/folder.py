"""The layout of a portfolio study's output folder, and the fits that it is meant to hold."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import read_manifest
from skinns_cli.execution.store import Unit

EXPERIMENT = "portfolio"
BLOCK_SIZE = 48


@dataclass(frozen=True)
class Series:
    """One network through all the windows. NN has no `eta`."""

    eta: float | None
    layers: int
    seed: int
    key: str

    @property
    def model(self) -> str:
        return "NN" if self.eta is None else f"SKINN (eta={self.eta:.12g})"


class DataSummary(BaseModel):
    hash: str
    simulated: bool
    stocks: int
    first_date: str
    last_date: str
    notes: list[str]  # on what was missing or set aside


class Plan(BaseModel):
    """What the manifest holds beside the settings."""

    data: DataSummary
    windows: list[int]
    series: list[Series]

    @property
    def blocks(self) -> list[int]:
        return sorted(set(map(block_of, self.windows)))


@dataclass
class Census:
    done: int = 0
    missing: int = 0
    seconds: float = 0.0  # spent on those done
    failures: dict[tuple[Series, int], str] = field(default_factory=dict)  # by window
    finished_series: int = 0


def block_of(window: int) -> int:
    return (window - 1) // BLOCK_SIZE + 1


@dataclass(frozen=True)
class PortfolioFolder:
    root: Path

    def prices(self, plan: Plan) -> Path:
        return self.root / "panel" / f"prices-{plan.data.hash}.parquet"

    def unit(self, series: Series, block: int) -> Unit:
        name = "NN" if series.eta is None else "SKINN"
        return Unit(self.root / "fits" / f"{name}-{series.key}", block)

    def plan(self) -> Plan:
        manifest = read_manifest(self.root, EXPERIMENT)
        if manifest is None:
            raise UserError(f"{self.root} holds no study yet. Start one with `skinns portfolio`.")
        return Plan(**manifest)

    def census(self, plan: Plan) -> Census:
        census = Census()
        for series in plan.series:
            units = (self.unit(series, block).statuses() for block in plan.blocks)
            stored = {window: status for unit in units for window, status in unit.items()}
            done = [status.seconds for status in stored.values() if not status.failure]
            census.done += len(done)
            census.seconds += sum(done)
            census.missing += len(plan.windows) - len(stored)
            census.failures |= {(series, w): s.failure for w, s in stored.items() if s.failure}
            census.finished_series += len(done) == len(plan.windows)
        return census
