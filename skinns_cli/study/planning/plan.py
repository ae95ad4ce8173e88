"""From settings to the keyed fits that they ask for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from skinns_cli.common.errors import UserError
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.status import as_ranges
from skinns_cli.extensions.external import PredictionFile
from skinns_cli.market.settings import DataSettings
from skinns_cli.study.folder import StudyFolder, StudyModel
from skinns_cli.study.planning.catalogue import ModelSpec, chosen_specs
from skinns_cli.study.reads import Reads
from skinns_cli.study.settings import StudySettings, Sweep, parse_windows, sweep_points
from skinns_cli.study.windows.span import Span, last_day_split, span_split
from skinns_cli.study.windows.split import Split

_SCORING_VERSION = 1  # raise it when the same fit would get other scores

PanelSource = Callable[[DataSettings], str]  # makes the panel, and gives its name in the folder


@dataclass(frozen=True)
class PlannedModel:
    """A model of the manifest, and what builds it."""

    listing: StudyModel
    spec: ModelSpec
    parents: Mapping[str, "PlannedModel"]

    @property
    def ancestors(self) -> list["PlannedModel"]:
        """The models whose fits it starts from, each after those that it needs in turn."""
        return [found for parent in self.parents.values() for found in (*parent.ancestors, parent)]


@dataclass(frozen=True)
class Planner:
    """In every plan, parents come before their dependents."""

    folder: StudyFolder
    panel_of: PanelSource

    def study(
        self, settings: StudySettings, names: Sequence[str] | None, windows: str | None = None
    ) -> list[PlannedModel]:
        """The named models, or the config's, in every run of the sweep."""
        planned = []
        for sweep, point in sweep_points(settings):
            with _naming(sweep):
                planned += self.run(point, names, windows, sweep)
        return planned

    def run(
        self,
        settings: StudySettings,
        names: Sequence[str] | None,
        windows: str | None = None,
        sweep: Sweep = None,
    ) -> list[PlannedModel]:
        """One run of a study."""
        numbers = self._chosen_windows(settings, windows or settings.windows, sweep)
        return self._models(settings, names, as_ranges(numbers), sweep=sweep)

    def today(
        self, settings: StudySettings, names: Sequence[str] | None, span: Span
    ) -> list[PlannedModel]:
        """What `skinns fit` asks for. A model that needs no history gets the last day alone."""
        specs, is_open = chosen_specs(settings, names), span.first in (None, span.last)
        one_day, longer = list[str](), list[str]()
        for name in names or specs:
            spec = specs[name]
            if isinstance(spec.source, PredictionFile):
                raise UserError(f"{name} is a file of predictions, which cannot be fitted.")
            is_day = spec.model().fits_last_day or (is_open and not spec.needs_more_than_a_day())
            (one_day if is_day else longer).append(name)
        planned = []
        if longer:
            panel = self.folder.panel(self.panel_of(settings.data))
            split = span_split(span, panel, settings.schedule.train_months)
            planned += self.span(settings, longer, split)
        if one_day:
            settings = settings.for_one_day()
            split = last_day_split(span, self.folder.panel(self.panel_of(settings.data)))
            planned += self.span(settings, one_day, split)
        return planned

    def span(
        self, settings: StudySettings, names: Sequence[str], split: Split
    ) -> list[PlannedModel]:
        span = Span(str(split.train.first), str(split.train.last))
        return self._models(settings, names, str(split.number), span=span)

    def again(self, settings: StudySettings, stored: Sequence[StudyModel]) -> list[PlannedModel]:
        """The study's stored models as `settings` would plan them, on every window."""
        every_window, planned = settings.model_copy(update={"windows": None}), []
        for name in dict.fromkeys(model.model for model in stored):
            with suppress(UserError):  # a variant or a user's model that the config no longer names
                planned += self.study(every_window, [name])
        return planned

    def _models(
        self,
        settings: StudySettings,
        names: Sequence[str] | None,
        windows: str,
        sweep: Sweep = None,
        span: Span | None = None,
    ) -> list[PlannedModel]:
        panel = self.panel_of(settings.panel_data)
        summary, planned = self.folder.panel(panel).summary, dict[str, PlannedModel]()
        for name, spec in chosen_specs(settings, names, summary.fitted_side).items():
            if sweep and isinstance(spec.source, PredictionFile):
                continue  # it was made under the config's own settings, and cannot be refitted
            model = spec.model()
            parents = {parent: planned[parent] for parent in model.needs.parents}
            earlier = [parent.listing for parent in parents.values()]
            series = {*model.needs.series, *(s for parent in earlier for s in parent.reads.series)}
            reads = Reads(
                panel=panel,
                training_panel=self._training_panel(name, spec, settings.panel_data),
                series=tuple(sorted(series)),
                history_months=model.needs.history_months,
                lookback_days=model.needs.lookback_days,
            )
            # The data is no part of a key. Each stored window has a hash of what it read.
            design = (span, summary.underlying) if span else (settings.schedule.identity, panel)
            narrowed = reads.training_panel != panel and spec.settings.training.filters
            settings_key = fingerprint(
                spec.key(), design, narrowed, [parent.settings_key for parent in earlier]
            )
            versions = _SCORING_VERSION, model.version, model.knowledge and model.knowledge.version
            listing = StudyModel(
                model=name,
                base=spec.base,
                family=model.family,
                custom=name != spec.base or spec.source is not None,
                information=model.needs.information,
                prices=model.prices,
                hedges=model.hedges,
                knowledge=model.knowledge.name if model.knowledge else "",
                network=model.network,
                cost=model.cost,
                settings=spec.settings.model_dump(mode="json"),
                settings_key=settings_key,
                key=fingerprint(settings_key, versions, [parent.key for parent in earlier]),
                version=model.version,
                reads=reads,
                schedule=settings.schedule,
                windows=windows,
                sweep=sweep,
                span=span,
                underlying=summary.underlying,
                names=summary.names,
                source=spec.source.path if spec.source else None,
                knowledge_hash=spec.source.hash if spec.source else "",
                date_order=settings.data.date_order,
            )
            planned[name] = PlannedModel(listing, spec, parents)
            for series_name in series:
                self.folder.panel(panel).series(series_name)  # an unknown one is refused now
        return list(planned.values())

    def _training_panel(self, name: str, spec: ModelSpec, data: DataSettings) -> str:
        """A second, narrower panel if `training.filters` asks for one."""
        filters = spec.settings.training.filters.within(data.filters)
        if filters == data.filters or isinstance(spec.source, PredictionFile):
            return self.panel_of(data)
        try:
            return self.panel_of(data.model_copy(update={"filters": filters}))
        except UserError as error:
            problem = str(error).replace("data.filters", "training.filters")
            raise UserError(f"{name}, under training.filters: {problem}") from None

    def _chosen_windows(self, settings: StudySettings, text: str | None, sweep: Sweep) -> set[int]:
        panel = self.panel_of(settings.panel_data)
        if not (schedule := self.folder.schedule(panel, settings.schedule)):
            summary = self.folder.panel(panel).summary
            missing = summary.missing_months()
            gap = f", with none in {', '.join(missing[:12])}{' and more' * (len(missing) > 12)}"
            raise UserError(
                f"The quotes run from {summary.first_date} to {summary.last_date}"
                f"{gap * bool(missing)}, and a window needs {settings.schedule.train_months + 2} "
                f"months of them in a row. Add {'the missing months' if missing else 'data'}, or "
                "lower schedule.train_months."
            )
        if text is None:
            return set(schedule)
        asked = parse_windows(text)
        # A run of a sweep may have fewer windows than the study, as longer training leaves fewer.
        if (sweep is None and max(asked) > max(schedule)) or asked.isdisjoint(schedule):
            raise UserError(f"windows is '{text}', but this study has {as_ranges(schedule)}.")
        return asked & set(schedule)


@contextmanager
def _naming(sweep: Sweep) -> Iterator[None]:
    """Says which run of a sweep the data cannot support, and how to go on without it."""
    try:
        yield
    except UserError as error:
        if sweep is None:
            raise
        key, value = sweep
        raise UserError(
            f"In the sweep's run with {key}={value}: {error} To go on without it, remove that "
            f"value from `sweep`, or its whole line with --set 'sweep.{key}=[]'."
        ) from error
