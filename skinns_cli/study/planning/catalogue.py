"""The registry's models together with those made from the user's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.common.settings import fingerprint
from skinns_cli.extensions.external import PredictionFile
from skinns_cli.extensions.settings import ExternalSettings
from skinns_cli.extensions.user_files import UserFile
from skinns_cli.extensions.user_model import UserModel
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.checks import check_knowledge
from skinns_cli.market.settings import DateOrder
from skinns_cli.models.base import Context, Model, Side
from skinns_cli.models.registry import REGISTRY, by_name, calibrated, corrected, skinn
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.settings import StudySettings, Variant, sweep_points
from skinns_cli.surrogates.cache import load_surrogate, surrogate_key

EXTERNAL = "external"  # the base of every file of predictions


@dataclass(frozen=True)
class ModelSpec:
    """Names a model and its settings. It is small enough to send to another process."""

    base: str
    settings: ModelSettings
    side: Side
    source: UserFile | PredictionFile | None = None

    def model(self) -> Model:
        """The model, holding only the settings that it declares."""
        if isinstance(self.source, PredictionFile):
            return self.source.model().configured(self.settings)
        models = _user_models(self.source) if self.source else REGISTRY
        return models[self.base].configured(self.settings)

    def context(self, device: str = "cpu", shared: dict[type, Any] | None = None) -> Context:
        """What the model runs with. Its surrogates must have been trained."""
        names = self.model().needs.surrogates
        weights = {name: load_surrogate(name, self.settings.surrogates) for name in names}
        return Context(self.side, device, weights, {} if shared is None else shared)

    def device_alone(self, device: str) -> str:
        """For a single window. The CPU solves one in less time than a GPU takes to start."""
        return "cpu" if self.settings.training.recipe == "solved" else device

    def key(self) -> str:
        """A hash of all that the model is given, but for its data and its parents' fits."""
        model = self.model()
        return fingerprint(
            (self.base, self.source and self.source.hash, model.settings, self.side),
            [surrogate_key(name, self.settings.surrogates) for name in model.needs.surrogates],
        )

    def needs_more_than_a_day(self) -> str:
        """What the model needs besides one day's quotes, or nothing."""
        needs = self.model().needs
        if isinstance(self.source, PredictionFile):
            return "the windows that its file of predictions was made for"
        if needs.history_months or needs.several_days:
            return "a history of quotes"
        if needs.information != "training" or needs.series:
            return "the market of other days"
        return ""


class Catalogue:
    """Every model that a config can name. A file of predictions is read only when asked for."""

    def __init__(
        self,
        files: tuple[Path, ...],
        external: Mapping[str, ExternalSettings] | None = None,
        date_order: DateOrder | None = None,
    ) -> None:
        self.models = dict(REGISTRY)
        self._sources: dict[str, UserFile] = {}
        self._external: dict[str, ExternalSettings] = {}
        self._date_order = date_order
        for path in files:
            if not path.is_file():
                raise UserError(f"knowledge names {path}, which is not a file. Correct the path.")
            source = UserFile.read(path)
            for name, model in _user_models(source).items():
                if self.is_taken(name):
                    raise UserError(f"{path}: there is already a model {name}. Change `name`.")
                self.models[name], self._sources[name] = model, source
        for name, settings in (external or {}).items():
            if self.is_taken(name):
                raise UserError(f"external: there is already a model {name}. Choose another name.")
            self._external[name] = settings

    @property
    def users_names(self) -> list[str]:
        """Those that run unasked. A theory's `Surface` fits only one day, so it must be named."""
        own = [name for name in self._sources if not self.models[name].fits_last_day]
        return [*own, *self._external]

    def is_taken(self, name: str) -> bool:
        """Whether another model of the user's may not have this name."""
        return name in self.models or name in self._external

    def every_model(self) -> list[Model]:
        files = (self._prediction_file(name).model() for name in self._external)
        return list(by_name([*self.models.values(), *files]).values())

    def spec(self, base: str, settings: ModelSettings, side: Side) -> ModelSpec:
        if base in self._external:
            return ModelSpec(EXTERNAL, settings, side, self._prediction_file(base))
        if base not in self.models:
            hint = suggestion(base, [*self.models, *self._external])
            raise UserError(f"There is no model '{base}'. {hint}")
        return ModelSpec(base, settings, side, self._sources.get(base))

    def _prediction_file(self, name: str) -> PredictionFile:
        return PredictionFile.read(name, self._external[name], self._date_order)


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
    if settings.schedule.design == "daily":
        _refuse_more_than_a_day(specs)
    return specs


def requested_specs(settings: StudySettings, names: Sequence[str] | None) -> list[ModelSpec]:
    """The chosen models at every point of the sweep."""
    points = (point for _, point in sweep_points(settings))
    return [spec for point in points for spec in chosen_specs(point, names).values()]


def models_for_today(settings: StudySettings) -> list[str]:
    """What `skinns fit` fits unless it is told: the config's models, or else `Surface`."""
    users = Catalogue(settings.knowledge).users_names
    names = [variant.name for variant in settings.models if variant.base not in settings.external]
    return list(dict.fromkeys([*names, *users])) or ["Surface"]


def _refuse_more_than_a_day(specs: Mapping[str, ModelSpec]) -> None:
    lacking = {name: spec.needs_more_than_a_day() for name, spec in specs.items()}
    if reasons := [f"{name} needs {what}" for name, what in lacking.items() if what]:
        raise UserError(
            f"schedule.design is daily, which gives a model one day's quotes alone, but "
            f"{'; '.join(reasons)}. Leave {'them' if reasons[1:] else 'it'} out of the models."
        )


@cache
def _user_models(source: UserFile) -> dict[str, Model]:
    """The models of each class that has a `name`: three for knowledge, and one for a rival."""
    path, models = source.path, []
    with source.explained():
        for kind in (kind for kind in source.classes() if "name" in vars(kind)):
            if issubclass(kind, Knowledge):
                check_knowledge(theory := kind())
                models += [make(theory, path.name) for make in (calibrated, skinn, corrected)]
            elif hasattr(kind, "fit") or hasattr(kind, "predict"):
                models.append(UserModel.of(kind, source))
    if not models:
        raise UserError(
            f"{path} defines no subclass of Knowledge with a `name`, and no class with a `name`, "
            "`fit` and `predict`. Add one."
        )
    if len(by_name(models)) < len(models):
        raise UserError(f"{path}: two classes have the same `name`. Change one.")
    return by_name(models)
