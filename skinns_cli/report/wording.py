"""Captions, and the sentences that let a table's note stand alone in another paper."""

import json
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any

import pandas as pd

from skinns_cli.evaluation.results import BaseResults, Results
from skinns_cli.evaluation.sample import HEDGING_METRICS
from skinns_cli.report.lookup import Row
from skinns_cli.report.table import STAR_RULE, stars

SIDES = {
    "call": "calls",
    "put": "puts",
    "both": "calls and puts",
    "otm": "out-of-the-money options",
}
DEFINITIONS = {
    "rmse": "RMSE is a test month's root mean squared pricing error, in basis points (bp) of spot.",
    "rmse_points": "RMSE in points is the same error in index points.",
    "rmse_volatility": "IV RMSE is a test month's root mean squared error in Black-Scholes "
    "implied volatility, in percentage points, for call deltas from 0.02 to 0.98.",
    "hedge_error": "HE is the mean over days of the absolute mean delta-hedging error, in index "
    "points, so errors cancel across options.",
    "mshe": "MSHE is the mean squared delta-hedging error, with spot scaled to 100.",
}
HORIZON = "Horizons 1 and 2 are the first and the second month after training."
CONVERGED = (
    " The paper recipe stops after a set number of steps; converged estimates minimise the same "
    "objective fully."
)
SMALL_SAMPLE = 30
MOST_NAMED = 4


def caption(results: Results, months: pd.Series | None = None) -> str:
    """Such as 'S&P 500 calls, test months April 2003 to December 2010, solved recipe'."""
    if months is None:
        scored = results.losses[["window", "horizon"]].merge(results.windows)
        months = scored["test1_start"].where(scored["horizon"] == 1, scored["test2_start"])
    ends = months.agg(["min", "max"]) if len(months) else []
    return sample(results, f"test months {period(ends, '%B %Y') or 'none'}")


def sample(results: BaseResults, dates: str) -> str:
    """The options, the `dates` and the recipe."""
    style = "American " if results.panel["exercise"] == "american" else ""
    options = f"{underlying(results)} {style}{SIDES[results.panel['side']]}"
    if results.panel["forward"] == "parity":
        options += " at forwards from the same day's put-call parity"
    return ", ".join(filter(None, [options, dates, recipe(results)]))


def underlying(results: BaseResults) -> str:
    """The name that the user gave, or the one in the data, or else that of the data's folder."""
    panel = results.panel
    if name := results.evaluation.underlying:
        return name
    if results.simulated:
        return "Simulated index"
    folders = [PurePath(source).parent.name for source in panel["sources"]]
    return panel["underlying"] or next(filter(None, folders), "Index")


def recipe(results: BaseResults) -> str:
    """The networks' recipe. Where they differ, each recipe's models are named, unless many."""
    trained = results.models[results.models["recipe"] != ""].groupby("recipe")["model"].agg(list)
    if len(trained) < 2:
        return "".join(f"{name} recipe" for name in trained.index)
    usual, *others = sorted(trained.index, key=lambda name: -len(trained[name]))
    named = [f"{name} recipe for {', '.join(trained[name])}" for name in (usual, *others)]
    if len(trained[usual]) > MOST_NAMED:
        return f"{usual} recipe ({'; '.join(named[1:])})"
    return "; ".join(named)


def definitions(results: BaseResults, *metrics: str) -> str:
    sentences = [DEFINITIONS[metric] for metric in metrics]
    if set(metrics) & set(HEDGING_METRICS):
        days = results.panel["holding_days"]
        sentences.append(f"A hedge is held for {counted(days, 'trading day')}.")
    return " ".join([*sentences, HORIZON])


def starred(results: BaseResults) -> str:
    """The column of a test's p-value that its stars follow."""
    return "p_value" if results.evaluation.stars == "paper" else "p_two_sided"


def stars_of(results: BaseResults, test: Row, p_value: str = "") -> str:
    """The stars of a test or a coefficient, by the column `p_value`. A short sample earns none."""
    is_enough = test["windows"] >= results.fewest_windows
    return stars(test[p_value or starred(results)]) if is_enough else ""


def star_rule(results: BaseResults, two_sided: bool = False) -> str:
    rule = f"{STAR_RULE} on at least {results.fewest_windows} windows"
    if results.evaluation.stars == "paper" and not two_sided:
        return f"{rule}, one-sided in the direction of the data; two-sided ones are double."
    return f"{rule}, two-sided."


def variation(setting: str, choice: str) -> str:
    """A sweep's run in words, such as 'Train months: 12' for schedule.train_months=12."""
    if not setting:
        return "As configured"
    try:
        value = json.loads(choice)
    except ValueError:
        value = choice
    name = setting.removeprefix("schedule.").replace(".", " ").replace("_", " ")
    name = name.removeprefix("data ")
    return f"{name[0].upper()}{name[1:]}: {in_words(setting, value)}"


def in_words(key: str, value: Any) -> str:
    if isinstance(value, dict):
        parts = [f"{name.replace('_', ' ')} {in_words(name, v)}" for name, v in value.items()]
        return ", ".join(parts) or "default"
    if isinstance(value, list):
        empty = "all" if key.endswith("weekdays") else "none"
        return " and ".join(in_words(key, part) for part in value) or empty
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "unset"}[value]
    return SIDES.get(str(value).lower(), str(value)) if key.endswith("side") else str(value)


def span(values: Iterable[float]) -> str:
    """The range of some counts as text: '317', or '315 to 317'."""
    numbers = sorted({int(value) for value in values}) or [0]
    return f"{numbers[0]}" if len(numbers) == 1 else f"{numbers[0]} to {numbers[-1]}"


def period(ends: Iterable[pd.Timestamp], pattern: str = "%Y-%m-%d") -> str:
    """'2019-04-25 to 2019-07-15', or one date if both ends read the same."""
    return " to ".join(dict.fromkeys(end.strftime(pattern) for end in ends))


def joined(words: Sequence[str]) -> str:
    """'A, B and C'."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def listed(names: Sequence[str], among: int) -> str:
    """Some models' names, or if there are many, '9 of the 23 models'."""
    return f"{len(names)} of the {among} models" if len(names) > MOST_NAMED else joined(names)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def absent(results: BaseResults, names: Sequence[str]) -> str:
    """A sentence for a note, naming those of the paper's models that the study lacks."""
    lacking = [name for name in names if name not in set(results.models["model"])]
    return f" Not in this study: {', '.join(lacking)}." if lacking else ""


def failures(results: BaseResults, names: Sequence[str]) -> str:
    """A sentence for a note, counting the failed fits of these models."""
    fits = results.fits
    failed = fits.loc[(fits["status"] == "failed") & fits["model"].isin(names), "model"]
    counts = [f"{name} {count}" for name, count in failed.value_counts(sort=False).items()]
    return f" Failed fits: {', '.join(counts)}." if counts else ""
