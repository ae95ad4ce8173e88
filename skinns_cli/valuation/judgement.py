"""What is wrong with a fit, in the words that the command, `print(fit)` and `price` all use."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Days
from skinns_cli.market.summary import DOUBTED
from skinns_cli.models.base import Fit, Model
from skinns_cli.models.extent import training_days
from skinns_cli.valuation.accuracy import Accuracy

_PARAMETERS_NAMED = 8
# An error is far too large if it is both this many times the noise and this share of volatility.
_NOISES, _VOLATILITY_SHARE = 3, 0.03
_BELOW_SHARE = 0.05
_USUAL_RATES = (-0.02, 0.1)
_LOST_SHARE = 0.2  # free sources' stale quotes often come to a tenth
# A frozen fit is good for as many days as it was fitted on, within these limits.
_SHORTEST_LIFE, _LONGEST_LIFE = 7, 92
_FOLLOWERS_LIFE = 366


class Losses(NamedTuple):
    """Of the training days' quotes."""

    by_reason: Mapping[str, int]  # those that could not be right
    read: int


def faults(model: Model, fit: Fit, accuracy: Accuracy | None, lost: Losses) -> Iterator[str]:
    if has_converged(model, fit) is False:
        yield "The fit stopped before it converged."
    if bounded := _on_a_bound(fit):
        yield (
            f"On a bound: {bounded}. The theory cannot reach these quotes, or they do not "
            "determine it."
        )
    if accuracy and accuracy.typical_error > max(
        _NOISES * accuracy.noise, _VOLATILITY_SHARE * accuracy.volatility
    ):
        first, last = training_days(fit)
        remedy = "Try a more flexible model" if first == last else "For that day, fit it alone"
        yield (
            f"The fit misses the quotes of {last} by typically {100 * accuracy.typical_error:.2f} "
            f"volatility points, and their own noise is {100 * accuracy.noise:.2f}. {remedy}."
        )
    if accuracy and accuracy.below_bound > _BELOW_SHARE:
        yield (
            f"{accuracy.below_bound:.0%} of the last day's quotes cost less than their lower "
            "bound, so no model can fit them. Check the spot, the rate and the dividends."
        )
    if accuracy and not _USUAL_RATES[0] <= accuracy.rate <= _USUAL_RATES[1]:
        yield (
            f"The last day's rate, as given or as the quotes imply it, is {accuracy.rate:.1%} a "
            "year. If that is not this market's, set data.rates to its rate, as a decimal."
        )
    if (total := sum(lost.by_reason.values())) > _LOST_SHARE * lost.read:
        count, reason = max((count, reason) for reason, count in lost.by_reason.items())
        yield (
            f"{total:,} of {lost.read:,} quotes were left out, {count:,} of them for "
            f"{DOUBTED.get(reason, reason)}. Check that the prices and spot are of one time."
        )


def has_converged(model: Model, fit: Fit) -> bool | None:
    """None if nothing was minimised, or if the recipe takes a fixed number of steps."""
    if fit.convergence is None or not fit.convergence.iterations or "steps" in model.network:
        return None
    return bool(fit.convergence.converged)


def staleness(model: Model, fit: Fit, dates: Days) -> tuple[np.ndarray, str]:
    """Which dates are too far from the fit's training days, and the fault if any is."""
    first, last = training_days(fit)
    life = np.clip((last - first).astype(int), _SHORTEST_LIFE, _LONGEST_LIFE)
    life = life if model.needs.information == "training" else _FOLLOWERS_LIFE
    is_late, is_early = dates > last + life, dates < first - life
    is_stale = is_late | is_early
    if not is_stale.any():
        return is_stale, ""
    if is_late.any():
        gap = f"is up to {(dates[is_late].max() - last).astype(int):,} days old"
    else:
        gap = f"is from up to {(first - dates[is_early].min()).astype(int):,} days later"
    return is_stale, (
        f"The fit, whose last quotes are of {last}, {gap} for {is_stale.sum():,} of "
        f"{len(dates):,} contracts. Fit the model to quotes of their own dates."
    )


def _on_a_bound(fit: Fit) -> str:
    columns = (fit.parameters.get(name, ()) for name in ("parameter", "value", "at_bound"))
    named = [f"{name} = {value:.4g}" for name, value, is_on in zip(*columns, strict=False) if is_on]
    more = len(named) - _PARAMETERS_NAMED
    return ", ".join(named[:_PARAMETERS_NAMED]) + f" and {more:,} more" * (more > 0)
