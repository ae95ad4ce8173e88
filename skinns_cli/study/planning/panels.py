"""Bringing a folder's panels up to date. Data may grow, but a correction must be asked for."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.status import as_ranges
from skinns_cli.market.ingest import has_earlier_cleaning, ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.study.folder import MAIN_PANEL, StudyFolder, StudyModel, panel_name
from skinns_cli.study.windows.schedule import splits_of


@dataclass(frozen=True)
class Panels:
    """Called with data settings, it makes their panel once, and gives its name in the folder."""

    folder: StudyFolder  # as it was before this command
    main: DataSettings | None  # the settings of `panel/`, unless that is to be left alone
    overwrite: bool
    progress: Progress
    _made: set[str] = field(default_factory=set, init=False)

    def __call__(self, data: DataSettings, name: str | None = None) -> str:
        name = name or panel_name(data, self.main)
        if name in self._made:
            return name
        path = self.folder.root / name
        if self.overwrite or not self.folder.manifest:
            ingest(data, path)
        else:
            is_alike = name != MAIN_PANEL or _alike(data, self.folder.settings.panel_data)
            ingest(data, path, accept=partial(self._accept, name, data), keep_cleaning=is_alike)
            if name == MAIN_PANEL and has_earlier_cleaning(path):
                self.progress.say(
                    "The panel keeps an earlier skinns's cleaning. --overwrite cleans it anew."
                )
        self._made.add(name)
        return name

    def _accept(self, name: str, data: DataSettings, old: Panel, new: Panel) -> None:
        """Refuse `new` if it changes a quote that a stored fit has read."""
        spreads = not has_earlier_cleaning(self.folder.root / name)
        windows, spans, seen = set[int](), set[str](), set[object]()
        for model in self.folder.listed:
            reads = (model.reads, model.schedule, model.span, model.windows)
            is_fitted = (self.folder.root / model.fits_folder).exists()
            if is_fitted and reads not in seen and name in model.reads.panels:
                seen.add(reads)
                corrected = self._corrected(model, old, new, spreads)
                if model.span and corrected:
                    spans.add(f"the fit through {model.span.last}")
                elif not model.span:
                    windows |= corrected
        if touched := [f"windows {as_ranges(windows)}"] if windows else sorted(spans)[:3]:
            raise UserError(
                f"{self.folder.root} holds fits to other quotes than `data` now gives "
                f"({data.source or data.quotes}), in {', '.join(touched)}. Choose another "
                "--output, or add --overwrite to replace its panel and those fits."
            )

    def _corrected(self, model: StudyModel, old: Panel, new: Panel, spreads: bool) -> set[int]:
        """The model's windows whose quotes differ, other than by days after the last of `old`."""
        end, corrected = old.dates[-1], set()
        splits = self.folder.splits(model)
        now = splits if model.span else splits_of(new, model.schedule)
        for number, split in splits.items():
            days = model.reads.first_day(split, old), min(split.last_day, end)
            hedges = bool(split.tests) and split.last_day < end
            hashes = {panel.hash_of(*days, hedges=hedges, spreads=spreads) for panel in (old, new)}
            if len(hashes) > 1 or number not in now or now[number].train != split.train:
                corrected.add(number)
        return corrected


def _alike(data: DataSettings, earlier: DataSettings) -> bool:
    """The files may have moved. Ingest compares their content in their place."""
    now, then = (
        [None if isinstance(value, Path | list) else value for _, value in one]
        for one in (data, earlier)
    )
    return now == then
