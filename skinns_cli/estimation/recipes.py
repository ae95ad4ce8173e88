"""The choice between the two ways to fit a network, and which settings belong to each."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from skinns_cli.common.settings import choice
from skinns_cli.estimation.settings import TrainingSettings

RecipeName = Literal["solved", "paper"]


class RecipeSettings(TrainingSettings):
    """Settings that name no recipe mean `solved`, unless they set a key that only `paper` has."""

    # The keys that only one recipe reads. A subclass adds its own.
    own_keys: ClassVar[Mapping[RecipeName, tuple[str, ...]]] = {
        "solved": ("max_iterations", "tolerance"),
        "paper": (
            *("steps", "learning_rate", "final_rate_share"),
            *("phi_learning_rate", "batch_size", "averaged_share"),
        ),
    }

    recipe: RecipeName = choice(
        "solved", "Minimise the objective by Levenberg-Marquardt, or take the paper's Adam steps."
    )
    max_iterations: int = choice(
        200, "Solved recipe: the most steps in each round.", ge=1, le=100_000
    )
    tolerance: float = choice(
        1e-4,
        "Solved recipe: stop when a step changes the objective by less than this share.",
        gt=0,
        lt=1,
    )

    @classmethod
    def implied_recipe(cls, keys: Mapping[str, Any]) -> str | None:
        """The recipe that `keys` name, or that alone has one of them; else None."""
        if "recipe" in keys:
            return str(keys["recipe"]).lower()
        return next((r for r in ("paper", "solved") if keys.keys() & cls.own_keys[r]), None)

    @classmethod
    def inherited(cls, stored: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """What `changes` inherit from `stored`: all but the keys of a recipe that they leave."""
        if (recipe := cls.implied_recipe(changes)) is None:
            return dict(stored)
        left = {"recipe", *cls._foreign_keys(recipe)}
        return {key: value for key, value in stored.items() if key not in left}

    @classmethod
    def _foreign_keys(cls, recipe: str) -> list[str]:
        return [key for other, keys in cls.own_keys.items() if other != recipe for key in keys]

    @model_validator(mode="before")
    @classmethod
    def _with_recipe(cls, keys: Any) -> Any:
        if isinstance(keys, Mapping) and (recipe := cls.implied_recipe(keys)):
            return {"recipe": recipe, **keys}
        return keys

    @model_validator(mode="after")
    def _ignores_nothing(self) -> Self:
        for key in self._foreign_keys(self.recipe):
            if key in self.model_fields_set:
                other = "paper" if self.recipe == "solved" else "solved"
                raise ValueError(
                    f"The {self.recipe} recipe would ignore `{key}`, which only the {other} recipe "
                    f"has. Remove it, or set `recipe: {other}`"
                )
        return self

    @model_serializer(mode="wrap")
    def _without_foreign_keys(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves out the other recipe's keys, so that what is stored can be read again."""
        # A model that holds only the settings that it needs may have no recipe.
        foreign = self._foreign_keys(self.recipe) if "recipe" in vars(self) else []
        return {key: value for key, value in serialise(self).items() if key not in foreign}
