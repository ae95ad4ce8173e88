"""The registry's models together with those made from the user's knowledge files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.common.settings import fingerprint
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.checks import check_knowledge
from skinns_cli.market.panel import PanelSummary
from skinns_cli.models.base import Context, Model, Side
from skinns_cli.models.registry import REGISTRY, calibrated, skinn
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.user_files import UserFile
from skinns_cli.surrogates.cache import load_surrogate, surrogate_key

_SCORING_VERSION = 1  # raise it when the same fit would get other scores


@dataclass(frozen=True)
class ModelSpec:
    """Names a model and its settings. It is small enough to send to another process."""

    base: str
    settings: ModelSettings
    side: Side
    source: UserFile | None = None

    def model(self) -> Model:
        """The model, holding only the settings that it declares."""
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
        train_months: int,
        parent_keys: Sequence[str],
        version: int | None = None,
    ) -> str:
        """A hash of all that the model is given, at its current version unless one is named."""
        model, series_hashes = self.model(), {"vix": panel.vix_hash}
        versions = (version or model.version, model.knowledge and model.knowledge.version)
        return fingerprint(
            (self.base, self.source and self.source.hash, *versions, _SCORING_VERSION),
            (model.settings, panel.hash, train_months),
            [series_hashes[name] for name in model.needs.series],
            [surrogate_key(name, self.settings.surrogates) for name in model.needs.surrogates],
            parent_keys,
        )


class Catalogue:
    def __init__(self, files: tuple[Path, ...]) -> None:
        self.models = dict(REGISTRY)
        self.sources: dict[str, UserFile] = {}
        for path in files:
            if not path.is_file():
                raise UserError(f"knowledge names {path}, which is not a file. Correct the path.")
            source = UserFile.read(path)
            for name, model in _user_models(source).items():
                if name in self.models:
                    raise UserError(f"{path}: there is already a model {name}. Change `name`.")
                self.models[name], self.sources[name] = model, source

    def spec(self, base: str, settings: ModelSettings, side: Side) -> ModelSpec:
        if base not in self.models:
            raise UserError(f"There is no model '{base}'. {suggestion(base, self.models)}")
        return ModelSpec(base, settings, side, self.sources.get(base))


@cache
def _user_models(source: UserFile) -> dict[str, Model]:
    path = source.path
    with source.explained():
        theories = [c() for c in source.classes() if issubclass(c, Knowledge) and "name" in vars(c)]
        for theory in theories:
            check_knowledge(theory)
    if not theories:
        raise UserError(f"{path} defines no subclass of Knowledge with a `name`. Add one.")
    if len({theory.name for theory in theories}) < len(theories):
        raise UserError(f"{path}: two classes have the same `name`. Change one.")
    models = [make(theory, path.name) for theory in theories for make in (calibrated, skinn)]
    return {model.name: model for model in models}
