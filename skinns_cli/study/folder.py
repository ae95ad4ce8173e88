"""The layout of an option study's output folder, and the fits that it is meant to hold."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from skinns_cli.common.config import validated
from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import MANIFEST, Manifest, existing_manifest
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.store import RollingFits
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings, DateOrder
from skinns_cli.market.underlying import canonical
from skinns_cli.study.reads import Reads
from skinns_cli.study.settings import ScheduleSettings, StudySettings, parse_windows
from skinns_cli.study.windows.schedule import BLOCK_SIZE, splits_of
from skinns_cli.study.windows.span import Span
from skinns_cli.study.windows.split import Split

EXPERIMENT, SURFACES = "run", "surface"  # the commands that write such folders
MAIN_PANEL, OTHER_PANELS = "panel", "sweep-panels"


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
    settings: dict[str, Any]  # its own `ModelSettings`
    settings_key: str  # a hash of those that it depends on, of its design and of its parents'
    key: str  # that and the versions of the code; it names the folder of the fits
    version: int  # of the model, when it was fitted
    reads: Reads
    schedule: ScheduleSettings
    windows: str  # all that were ever asked for, as ranges
    sweep: tuple[str, str] | None = None  # the setting that was changed, and its value
    span: Span | None = None  # the days of a fit that holds nothing back
    underlying: str = ""
    names: list[str] = []  # every id and ticker of it
    source: Path | None = None  # the user's file
    knowledge_hash: str = ""  # of that file and its helpers
    date_order: DateOrder | None = None

    @property
    def label(self) -> str:
        if self.span:
            return f"{self.model} [{self.span.first} to {self.span.last}]"
        return f"{self.model} [{'='.join(self.sweep)}]" if self.sweep else self.model

    @property
    def swept_value(self) -> str:
        return self.sweep[1] if self.sweep else ""

    def is_of(self, underlying: str) -> bool:
        own = (*self.names, self.underlying, self.swept_value)
        return bool(underlying) and canonical(underlying) in map(canonical, own)

    @property
    def window_numbers(self) -> set[int]:
        return parse_windows(self.windows)

    @property
    def fits_folder(self) -> Path:
        """Within the output folder. Models that differ only in name share it."""
        return Path("fits", f"{self.base}-{self.key}")


def gradient_fits(root: Path) -> RollingFits:
    folder = root / "fits" / "gradient-experiment"
    return RollingFits("the gradient experiment", folder, (1,), 1, cost=80, is_listed=False)


def panel_name(data: DataSettings, base: DataSettings | None = None) -> str:
    """Named by how it differs from the study's, so that it is found after the data has moved."""
    if data == base:
        return MAIN_PANEL
    own, shared = (
        one.model_dump(mode="json", exclude_defaults=True) if one else {} for one in (data, base)
    )
    changes = {key: own.get(key) for key in own | shared if own.get(key) != shared.get(key)}
    return f"{OTHER_PANELS}/{fingerprint(changes)}"


@dataclass(frozen=True)
class StudyFolder:
    """An output folder, with its manifest and its panels as they were when first read."""

    root: Path
    manifest: Manifest  # empty for a new folder
    _panels: dict[str, Panel] = field(default_factory=dict, init=False)
    _splits: dict[object, dict[int, Split]] = field(default_factory=dict, init=False)
    _hashes: dict[object, list[str]] = field(default_factory=dict, init=False)

    @staticmethod
    def open(root: Path | str) -> "StudyFolder":
        from skinns_cli.study.migration import migrate  # which builds on this module

        migrate(root := Path(root))
        is_surfaces = existing_manifest(root)["experiment"] == SURFACES
        return StudyFolder(root, existing_manifest(root, SURFACES if is_surfaces else EXPERIMENT))

    @property
    def holds_surfaces(self) -> bool:
        return self.manifest.get("experiment") == SURFACES

    def anew(self) -> "StudyFolder":
        """With nothing read yet, for when the panels are about to change."""
        return StudyFolder(self.root, self.manifest)

    @cached_property
    def listed(self) -> list[StudyModel]:
        return [StudyModel(**listed) for listed in self.manifest.get("models", [])]

    @property
    def models(self) -> list[StudyModel]:
        """Those of the study, as opposed to the spans of `skinns fit`."""
        return [model for model in self.listed if not model.span]

    @property
    def settings(self) -> StudySettings:
        own = {
            k: v for k, v in self.manifest["settings"].items() if k in StudySettings.model_fields
        }
        return validated(StudySettings, own, str(self.root / MANIFEST))

    def only_model(self) -> str:
        """The model's name, for a user who gave none."""
        if len(names := list(dict.fromkeys(model.model for model in self.listed))) != 1:
            held = f"the models {', '.join(names)}. Name one" if names else "no fits. Make some"
            raise UserError(f"{self.root} holds {held}.")
        return names[0]

    def panel(self, name: str | None = None) -> Panel:
        """By default the study's or, in a folder that holds only spans, that of the latest."""
        if name is None:
            is_made = (self.root / MAIN_PANEL).exists() or not self.listed
            name = MAIN_PANEL if is_made else self.listed[-1].reads.panel
        if name not in self._panels:
            self._panels[name] = Panel(self.root / name)
        return self._panels[name]

    def schedule(self, panel: str, settings: ScheduleSettings) -> dict[int, Split]:
        if (panel, settings) not in self._splits:
            self._splits[panel, settings] = splits_of(self.panel(panel), settings)
        return self._splits[panel, settings]

    def splits(self, model: StudyModel) -> dict[int, Split]:
        """Those that were asked for, as far as the panel still has them."""
        numbers = sorted(model.window_numbers)
        if model.span and model.span.first and model.span.last:
            return {numbers[0]: Split.span(model.span.first, model.span.last, numbers[0])}
        schedule = self.schedule(model.reads.panel, model.schedule)
        return {number: schedule[number] for number in numbers if number in schedule}

    def fits(self, model: StudyModel) -> RollingFits:
        """A stored fit counts only if it was made from the data that its window has now."""
        splits = self.splits(model)
        inputs = {number: "".join(self.inputs(model.reads, splits[number])) for number in splits}
        folder = self.root / model.fits_folder
        return RollingFits(
            model.label, folder, tuple(inputs), BLOCK_SIZE, model.cost, inputs=inputs
        )

    def inputs(self, reads: Reads, split: Split) -> list[str]:
        """The hash of the data without its bids and asks, and then with them."""
        # Models and hold-outs that read the same days share the hash.
        days = (reads, *(selector[:2] for selector in (split.train, *split.tests.values())))
        if days not in self._hashes:
            panels = self.panel(reads.panel), self.panel(reads.training_panel)
            self._hashes[days] = [reads.hash(split, *panels, spreads) for spreads in (False, True)]
        return self._hashes[days]
