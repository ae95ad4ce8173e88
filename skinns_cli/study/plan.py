"""From settings to the keyed fits that they ask for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.execution.status import as_ranges
from skinns_cli.extensions.external import PredictionFile
from skinns_cli.market.panel import Panel, PanelSummary
from skinns_cli.market.settings import DataSettings
from skinns_cli.models.base import Side
from skinns_cli.study.catalogue import Catalogue, ModelSpec
from skinns_cli.study.folder import StudyModel
from skinns_cli.study.schedule import Window, first_test_month, rolling_windows
from skinns_cli.study.settings import StudySettings, Sweep, Variant, parse_windows, sweep_points
from skinns_cli.study.span import Span, span_window

PanelSource = Callable[[DataSettings], tuple[Path, PanelSummary]]


@dataclass(frozen=True)
class PlannedModel:
    """A model of the manifest, with all that a worker needs to fit it."""

    listing: StudyModel
    spec: ModelSpec
    panel: Path
    panel_hash: str
    windows: Mapping[int, Window]
    parents: Mapping[str, "PlannedModel"]
    training_panel: Path  # `panel`, unless `training.filters` narrows it
    training_hash: str

    @property
    def ancestors(self) -> list["PlannedModel"]:
        """The models whose fits it starts from, each after those that it needs in turn."""
        return [found for parent in self.parents.values() for found in (*parent.ancestors, parent)]


def chosen_specs(
    settings: StudySettings, names: Sequence[str] | None, side: Side = "call"
) -> dict[str, ModelSpec]:
    """The named models, or the config's, each after the models that it needs."""
    catalogue = Catalogue(settings.knowledge, settings.external, settings.data.date_order)
    variants = {variant.name: variant for variant in settings.models}
    for variant in variants.values():
        if catalogue.is_taken(variant.name) and variant.name != variant.base:
            raise UserError(f"models: '{variant.name}' is a model's name. Rename the variant.")
    specs: dict[str, ModelSpec] = {}

    def add(name: str) -> None:
        variant = variants.get(name) or Variant(name=name, base=name)
        spec = catalogue.spec(variant.base, settings.settings_of(variant), side)
        for parent in spec.model().needs.parents:
            if parent not in catalogue.models:
                raise UserError(
                    f"{name}: training.phi is 'calibrated', but {parent} has no calibrated model. "
                    "Set it in a variant of the models that have one."
                )
            add(parent)
        specs[name] = spec

    for name in [*variants, *catalogue.users_names] if names is None else names:
        add(name)
    if not specs and names is None:
        raise UserError("No models are named. List them under `models`, or give --models.")
    return specs


def requested_specs(settings: StudySettings, names: Sequence[str] | None) -> list[ModelSpec]:
    """The chosen models at every point of the sweep."""
    points = (point for _, point in sweep_points(settings))
    return [spec for point in points for spec in chosen_specs(point, names).values()]


def plan(
    settings: StudySettings,
    names: Sequence[str] | None,
    windows: str | Span | None,
    panel: PanelSource,
    stored: Sequence[StudyModel] = (),
) -> list[PlannedModel]:
    """Parents come before their dependents. Models in `stored` keep the version they had there."""
    planned: list[PlannedModel] = []
    versions = {(model.model, model.sweep, model.span): model.version for model in stored}
    for sweep, point in [(None, settings)] if isinstance(windows, Span) else sweep_points(settings):
        with _naming(sweep):
            folder, summary = panel(point.data)
            if isinstance(windows, Span):
                window = span_window(windows, Panel(folder), point.schedule.train_months)
                schedule, numbers = {window.number: window}, str(window.number)
                span = Span(*map(str, window.training_days))
            else:
                schedule, span = rolling_windows(summary, point.schedule), None
                chosen = _chosen_windows(schedule, windows or point.windows, summary, point, sweep)
                numbers = as_ranges(chosen)
        fits: dict[str, PlannedModel] = {}
        for name, spec in chosen_specs(point, names, summary.fitted_side).items():
            if (sweep or span) and isinstance(spec.source, PredictionFile):
                if span and names:
                    raise UserError(f"{name} is a file of predictions, which cannot be fitted.")
                continue  # it was made under the config's own settings, and cannot be refitted
            model = spec.model()
            parents = {parent: fits[parent] for parent in model.needs.parents}
            knowledge_hash = spec.source.hash if spec.source else ""
            version = min(versions.get((name, sweep, span), model.version), model.version)
            parent_keys = [parent.listing.key for parent in parents.values()]
            narrow_folder, narrow = _training_panel(name, spec, point.data, panel) or (
                folder,
                summary,
            )
            given = parent_keys + [narrow.hash] * (narrow.hash != summary.hash)
            key = spec.key(summary, span or point.schedule.train_months, given, version)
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
                key=key,
                version=version,
                windows=numbers,
                sweep=sweep,
                span=span,
                first_test_month=str(first_test_month(summary, point.schedule)),
                knowledge_hash=knowledge_hash,
            )
            fits[name] = PlannedModel(
                listing, spec, folder, summary.hash, schedule, parents, narrow_folder, narrow.hash
            )
        planned += fits.values()
    return planned


def _training_panel(
    name: str, spec: ModelSpec, data: DataSettings, panel: PanelSource
) -> tuple[Path, PanelSummary] | None:
    """A second, narrower panel if `training.filters` asks for one, as only ingest sees the bids."""
    filters = spec.settings.training.filters.within(data.filters)
    if filters == data.filters or isinstance(spec.source, PredictionFile):
        return None
    try:
        return panel(data.model_copy(update={"filters": filters}))
    except UserError as error:
        problem = str(error).replace("data.filters", "training.filters")
        raise UserError(f"{name}, under training.filters: {problem}") from None


def replanned(
    settings: StudySettings, stored: Sequence[StudyModel], panel: PanelSource
) -> dict[str, StudyModel]:
    """The stored models as `settings` would key them, by label and on every window."""
    every_window = settings.model_copy(update={"windows": None})
    current: dict[str, StudyModel] = {}
    for name, span in dict.fromkeys((model.model, model.span) for model in stored):
        with suppress(UserError):  # a variant or a user's model that the config no longer names
            planned = plan(every_window, [name], span, panel, stored)
            current |= {item.listing.label: item.listing for item in planned}
    return current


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


def _chosen_windows(
    schedule: Mapping[int, Window],
    text: str | None,
    panel: PanelSummary,
    settings: StudySettings,
    sweep: Sweep,
) -> set[int]:
    if not schedule:
        missing = panel.missing_months()
        gap = f", with none in {', '.join(missing[:12])}{' and more' * (len(missing) > 12)}"
        raise UserError(
            f"The quotes run from {panel.first_date} to {panel.last_date}{gap * bool(missing)}, "
            f"and a window needs {settings.schedule.train_months + 2} months of them in a row. "
            f"Add {'the missing months' if missing else 'data'}, or lower schedule.train_months."
        )
    if text is None:
        return set(schedule)
    asked = parse_windows(text)
    # A run of a sweep may have fewer windows than the study, as longer training leaves fewer.
    if (sweep is None and max(asked) > max(schedule)) or asked.isdisjoint(schedule):
        raise UserError(f"windows is '{text}', but this study has {as_ranges(schedule)}.")
    return asked & set(schedule)
