"""The settings that a model, or a named variant of one, can have."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, StringConstraints

from skinns_cli.common.settings import Settings, choice, comma_separated, paper
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.inference.settings import InferenceSettings
from skinns_cli.estimation.recipes import RecipeName, RecipeSettings
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.market.filter_settings import TrainingFilters
from skinns_cli.models.frontier_settings import FrontierSettings
from skinns_cli.surrogates.settings import SurrogateSettings

# What every model that trains a network with Adam depends on.
ADAM_SETTINGS = tuple(
    f"training.{name}" for name in TrainingSettings.model_fields if name != "phi_learning_rate"
)

_LowerCase = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
_S = TypeVar("_S", bound=Settings)
_ONE_DAY = {"loss": "vega", "collocation": "standard"}


class SolvedSettings(Settings):
    ridge: float = choice(
        1.0, "Solved recipe: the pull on the weights, as a multiple of the quotes' noise.", gt=0
    )
    max_quotes: int = choice(
        8000, "Solved recipe: a window with more is fitted on this many, evenly spaced.", ge=100
    )
    cell_maturities: int = choice(
        8, "Solved recipe: the intervals of maturity that quotes are pooled in.", ge=2, le=64
    )
    cell_strikes: int = choice(14, "Solved recipe: the cells in each of them.", ge=2, le=64)
    arbitrage_free: bool = choice(
        True, "Solved recipe: constrain each SKINN's surface to be free of static arbitrage."
    )


class PaperSettings(Settings):
    scaling: Literal["fixed", "window"] = choice(
        "fixed", "Inputs and target scaled by constants, or standardised on each window."
    )
    rate_weights: Literal["zero", "random"] = choice(
        "zero", "How the weights on the rate start. A window is too short to unlearn random ones."
    )
    target: Literal["C/S", "C/K"] = choice("C/S", "The price over spot, or over strike.")


class OptionTraining(PaperSettings, SolvedSettings, RecipeSettings):
    """Both recipes' settings share the `training` section, with those that apply under either."""

    own_keys: ClassVar[Mapping[RecipeName, tuple[str, ...]]] = {
        "solved": (*RecipeSettings.own_keys["solved"], *SolvedSettings.model_fields),
        "paper": (*RecipeSettings.own_keys["paper"], *PaperSettings.model_fields),
    }

    loss: Literal["price", "vega"] = paper(
        "price", "Price errors, or price errors over the quote's vega. Calibration uses it too."
    )
    features: Annotated[tuple[_LowerCase, ...], BeforeValidator(comma_separated)] = choice(
        (),
        "Further daily inputs to the network: `trend`, `realised`, `slow_trend`, `slow_realised`, "
        "`previous_vix`, or columns of `data.features`.",
    )
    filters: TrainingFilters = choice(
        TrainingFilters(), "The keys of `data.filters`, applied to the training rows only."
    )
    knowledge_weight: Annotated[float, Field(ge=0)] | Literal["forward", "variance-ratio"] = choice(
        1.0,
        "Weight of the knowledge loss or penalty, or a rule that chooses it for each window.",
        alias="lambda",
    )
    phi: Literal["learned", "calibrated"] = paper(
        "learned", "Learn phi with the network, or freeze it at its calibrated value."
    )
    collocation: Literal["grid", "data", "standard"] = choice(
        "grid",
        "Collocate on a grid over the quotes' range and beyond, at the quotes, or over a standard "
        "region of deltas and maturities, which is the default for one day.",
    )
    collocation_maturities: int = choice(
        12, "Paper recipe: maturities in a set of points.", ge=2, le=365
    )
    collocation_strikes: int = choice(24, "Strikes for each of them.", ge=2, le=1024)
    collocation_margin: float = choice(
        0.1, "How far the grid goes beyond the quotes, as a share of their range.", ge=0, le=2
    )


class StandardErrorSettings(InferenceSettings):
    cluster_days: int = choice(1, "Consecutive trading days whose errors may be related.", ge=1)


class ModelSettings(Settings):
    training: OptionTraining = OptionTraining()
    calibration: CalibrationSettings = CalibrationSettings()
    surrogates: SurrogateSettings = SurrogateSettings()
    frontier: FrontierSettings = FrontierSettings()
    inference: bool = choice(False, "Add standard errors for the structural parameters.")
    standard_errors: StandardErrorSettings = StandardErrorSettings()

    def for_one_day(self) -> Self:
        """These settings, with what suits a single day's quotes wherever the user set nothing.

        Settings that were dumped and read again count as set, so call this before storing them.
        """
        unset = {k: v for k, v in _ONE_DAY.items() if k not in self.training.model_fields_set}
        return self.model_copy(update={"training": self.training.model_copy(update=unset)})

    @property
    def inference_needs(self) -> tuple[str, ...]:
        """The settings that standard errors depend on, for `Needs.settings`."""
        asked = ("standard_errors", "calibration.max_quotes") if self.inference else ()
        return ("inference", *asked)


def restricted(settings: _S, names: Sequence[str]) -> _S:
    """A copy with only the named sections and dotted fields. Others raise `AttributeError`."""
    copy = settings.model_copy()
    for field, value in settings:
        if field in names:
            continue
        if inner := [name.partition(".")[2] for name in names if name.startswith(f"{field}.")]:
            vars(copy)[field] = restricted(value, inner)
        else:
            del vars(copy)[field]
    return copy
