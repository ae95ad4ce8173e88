"""The fits that a portfolio study's output folder is meant to hold."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from skinns_cli.execution.store import RollingFits

BLOCK_SIZE = 48


@dataclass(frozen=True)
class PortfolioNetwork:
    """One network, which is fitted on every window. NN has no `eta`."""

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


class PortfolioPlan(BaseModel):
    """What the manifest holds beside the settings."""

    data: DataSummary
    windows: list[int]
    series: list[PortfolioNetwork]

    def prices(self, root: Path) -> Path:
        return root / "panel" / f"prices-{self.data.hash}.parquet"

    def fits(self, root: Path, network: PortfolioNetwork) -> RollingFits:
        label = f"{network.model}, {network.layers} layers"
        folder = root / "fits" / f"{'NN' if network.eta is None else 'SKINN'}-{network.key}"
        windows = tuple(self.windows)
        return RollingFits(label, folder, windows, BLOCK_SIZE, network.layers + 1, network.seed)
