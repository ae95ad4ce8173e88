"""The registry's models together with those made from the user's knowledge files."""

import inspect
import runpy
import traceback
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.common.files import file_hash
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.checks import check_knowledge
from skinns_cli.models.base import Model, Side
from skinns_cli.models.registry import REGISTRY, calibrated, skinn
from skinns_cli.models.settings import ModelSettings
from skinns_cli.surrogates.cache import load_surrogate

_MODULE = "skinns_user_knowledge"


@dataclass(frozen=True)
class Source:
    """A user's file, as it was when the study was planned."""

    path: Path
    hash: str


@dataclass(frozen=True)
class Recipe:
    """Enough for another process to build the same model."""

    base: str
    settings: ModelSettings
    side: Side
    source: Source | None = None

    def declared(self) -> Model:
        """The model without its pre-trained weights, which may not exist yet."""
        models = _user_models(self.source) if self.source else REGISTRY
        return replace(models[self.base], settings=self.settings, side=self.side)

    def build(self, device: str = "cpu") -> Model:
        model = self.declared()
        weights = {
            name: load_surrogate(name, self.settings.surrogates) for name in model.surrogates
        }
        return replace(model, weights=weights, device=device)


class Catalogue:
    def __init__(self, files: tuple[Path, ...]) -> None:
        self.models = dict(REGISTRY)
        self.sources: dict[str, Source] = {}
        for path in files:
            if not path.is_file():
                raise UserError(f"knowledge names {path}, which is not a file. Correct the path.")
            source = Source(path, file_hash(path))
            for name, model in _user_models(source).items():
                if name in self.models:
                    raise UserError(f"{path}: there is already a model {name}. Change `name`.")
                self.models[name], self.sources[name] = model, source

    def recipe(self, base: str, settings: ModelSettings, side: Side) -> Recipe:
        if base not in self.models:
            raise UserError(f"There is no model '{base}'. {suggestion(base, self.models)}")
        return Recipe(base, settings, side, self.sources.get(base))


@cache
def _user_models(source: Source) -> dict[str, Model]:
    path = source.path
    if not path.is_file() or file_hash(path) != source.hash:
        raise UserError(f"{path} has changed since these fits were planned. Run `skinns roll`.")
    try:
        defined = runpy.run_path(str(path), run_name=_MODULE).values()
        classes = [c for c in defined if inspect.isclass(c) and c.__module__ == _MODULE]
        theories = [c() for c in classes if issubclass(c, Knowledge) and "name" in vars(c)]
        for theory in theories:
            check_knowledge(theory)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f", line {frames[-1].lineno}" if frames else ""
        raise UserError(f"{path}{line}: {type(error).__name__}: {error}") from error
    if not theories:
        raise UserError(f"{path} defines no subclass of Knowledge with a `name`. Add one.")
    if len({theory.name for theory in theories}) < len(theories):
        raise UserError(f"{path}: two classes have the same `name`. Change one.")
    models = [make(theory, path.name) for theory in theories for make in (calibrated, skinn)]
    return {model.name: model for model in models}
