"""The layout of an option study's output folder, and the fits that it is meant to hold."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from skinns_cli.common.config import validated
from skinns_cli.common.manifest import Manifest, existing_manifest
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.store import RollingFits
from skinns_cli.market.settings import DataSettings
from skinns_cli.study.schedule import BLOCK_SIZE
from skinns_cli.study.settings import StudySettings, parse_windows
from skinns_cli.study.span import Span

EXPERIMENT = "run"


class StudyModel(BaseModel):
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
    first_test_month: str = ""  # window 1's, as YYYY-MM; format 1 does not have it
    span: Span | None = None  # the days of a fit that has no test months
    knowledge_hash: str = ""  # of the user's files

    @property
    def label(self) -> str:
        if self.span:
            return f"{self.model} [{self.span.first} to {self.span.last}]"
        return f"{self.model} [{'='.join(self.sweep)}]" if self.sweep else self.model

    @property
    def window_numbers(self) -> set[int]:
        return parse_windows(self.windows)

    def fits(self, root: Path) -> RollingFits:
        # Models that differ only in name share a folder.
        folder, windows = root / "fits" / f"{self.base}-{self.key}", sorted(self.window_numbers)
        return RollingFits(self.label, folder, tuple(windows), BLOCK_SIZE, self.cost)


def gradient_fits(root: Path) -> RollingFits:
    folder = root / "fits" / "gradient-experiment"
    return RollingFits("the gradient experiment", folder, (1,), 1, cost=80, is_listed=False)


@dataclass(frozen=True)
class StudyFolder:
    """An output folder, with its manifest as it was read at one moment."""

    root: Path
    manifest: Manifest  # empty for a new folder

    @staticmethod
    def open(root: Path | str) -> "StudyFolder":
        return StudyFolder(Path(root), existing_manifest(Path(root), EXPERIMENT))

    @property
    def panel(self) -> Path:
        return self.root / "panel"

    def sweep_panel(self, point: DataSettings, base: DataSettings) -> Path:
        """Named by what the sweep changes, so that it is found after the data has moved."""
        own, shared = (
            data.model_dump(mode="json", exclude_defaults=True) for data in (point, base)
        )
        changes = {key: own.get(key) for key in own | shared if own.get(key) != shared.get(key)}
        return self.root / "sweep-panels" / fingerprint(changes)

    @property
    def listed(self) -> list[StudyModel]:
        return [StudyModel(**listed) for listed in self.manifest.get("models", [])]

    @property
    def models(self) -> list[StudyModel]:
        """Those that are fitted on the rolling windows, and so have scores."""
        return [model for model in self.listed if not model.span]

    @property
    def settings(self) -> StudySettings:
        own = {
            k: v for k, v in self.manifest["settings"].items() if k in StudySettings.model_fields
        }
        return validated(StudySettings, own, str(self.root / "manifest.json"))
