"""A user's variants of models, in words."""

import json
from collections.abc import Iterable

from skinns_cli.evaluation.results import BaseResults
from skinns_cli.report.lookup import Row
from skinns_cli.report.wording import variation

FILTERS = "training.filters."
LIMITS = {
    "preset": "the literature's liquidity",
    "min_days": "more than {} days to expiry",
    "max_days": "fewer than {} days to expiry",
    "min_bid": "a bid of at least {}",
    "min_price": "a mid of at least {}",
    "max_relative_spread": "a spread of at most {} times the mid",
    "min_volume": "a volume of at least {}",
    "min_open_interest": "an open interest of at least {}",
    "min_moneyness": "a strike of at least {} times spot",
    "max_moneyness": "a strike of at most {} times spot",
    "within_bounds": "a mid within the no-arbitrage bounds",
}


def in_words(model: Row) -> str:
    """How a variant differs from its base, such as 'SKINN+HSV with training lambda: 10'."""
    changes = json.loads(model["changes"] or "{}")
    others = [variation(*change) for change in changes.items() if not change[0].startswith(FILTERS)]
    words = model["base"]
    if others:
        words += f" with {' and '.join(text[0].lower() + text[1:] for text in others)}"
    if len(others) < len(changes):
        words += f", fitted on {fitted_on(model['fitted_on'])}"
    return words


def described(results: BaseResults, names: Iterable[str]) -> str:
    """Sentences for a note, which describe the variants among these models."""
    models = results.models[results.models["model"].isin(names) & (results.models["changes"] != "")]
    return "".join(f" {one['model']} is {in_words(one)}." for one in models.to_dict("records"))


def fitted_on(filters: str) -> str:
    """A model's training quotes in words, from its `fitted_on`."""
    limits = [
        LIMITS[key.removeprefix(FILTERS)].format(value)
        for key, value in json.loads(filters or "{}").items()
        if value != "false"
    ]
    return f"only the quotes with {' and '.join(limits)}" if limits else "all quotes"
