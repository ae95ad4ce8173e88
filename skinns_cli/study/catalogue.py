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
from skinns_cli.market.panel import PanelSummary
from skinns_cli.market.settings import DateOrder
from skinns_cli.models.base import Context, Model, Side
from skinns_cli.models.registry import REGISTRY, by_name, calibrated, skinn
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.span import Span
from skinns_cli.surrogates.cache import load_surrogate, surrogate_key

_SCORING_VERSION = 1  # raise it when the same fit would get other scores
# Users often have their own versions of these, and no table or other model relies on ours.
_REPLACEABLE = {"Bates", "SSVI", "SKINN+Bates", "SKINN+SSVI"}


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

    def key(
        self,
        panel: PanelSummary,
        training: int | Span,
        parent_keys: Sequence[str],
        version: int | None = None,
    ) -> str:
        """A hash of all that the model is given, at its current version unless one is named.

        `training` is the months of a rolling window, or the days of a fit without test months.
        """
        model = self.model()
        versions = (version or model.version, model.knowledge and model.knowledge.version)
        return fingerprint(
            (self.base, self.source and self.source.hash, *versions, _SCORING_VERSION),
            (model.settings, panel.hash, training),
            [panel.series_hash(name) for name in model.needs.series],
            [surrogate_key(name, self.settings.surrogates) for name in model.needs.surrogates],
            parent_keys,
        )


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
        return [*self._sources, *self._external]

    def is_taken(self, name: str) -> bool:
        """Whether another model of the user's may not have this name."""
        return name in self.users_names or (name in REGISTRY and name not in _REPLACEABLE)

    def every_model(self) -> list[Model]:
        files = (self._prediction_file(name).model() for name in self._external)
        return list(by_name([*self.models.values(), *files]).values())

    def spec(self, base: str, settings: ModelSettings, side: Side) -> ModelSpec:
        if base in self._external:
            return ModelSpec("external", settings, side, self._prediction_file(base))
        if base not in self.models:
            hint = suggestion(base, [*self.models, *self._external])
            raise UserError(f"There is no model '{base}'. {hint}")
        return ModelSpec(base, settings, side, self._sources.get(base))

    def _prediction_file(self, name: str) -> PredictionFile:
        return PredictionFile.read(name, self._external[name], self._date_order)


@cache
def _user_models(source: UserFile) -> dict[str, Model]:
    """The models of each class that has a `name`: two for knowledge, and one for a rival."""
    path, models = source.path, []
    with source.explained():
        for kind in (kind for kind in source.classes() if "name" in vars(kind)):
            if issubclass(kind, Knowledge):
                check_knowledge(theory := kind())
                models += [calibrated(theory, path.name), skinn(theory, path.name)]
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
