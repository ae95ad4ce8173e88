"""The page's headline results: the best model, its margin, and the significance of that."""

from dataclasses import dataclass

import pandas as pd

from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import WHOLE_SAMPLE
from skinns_cli.report import lineup, wording
from skinns_cli.report.lineup import UNITS
from skinns_cli.report.lookup import Row

QUESTIONS = {
    ("rmse", 2): "Pricing, horizon 2",
    ("rmse", 1): "Pricing, horizon 1",
    ("rmse_volatility", 2): "Implied volatility, horizon 2",
    ("rmse_volatility", 1): "Implied volatility, horizon 1",
    ("mshe", 2): "Hedging, horizon 2",
    ("mshe", 1): "Hedging, horizon 1",
}
MOST_NAMED = 4
MOST_BARS = 6


@dataclass(frozen=True)
class Answer:
    """`bars` are the leading rows of the levels, with the best model first."""

    question: str
    unit: lineup.MetricFormat
    margins: list[str]
    confidence: str
    bars: list[Row]
    headline: str


def answers(results: Results) -> dict[str, list[Answer]]:
    """For each information set, under its heading, the answers that its models allow."""
    levels = results.levels[results.levels["era"] == WHOLE_SAMPLE].dropna(subset="rank")
    found = {}
    for heading, names in lineup.information_sets(results).items():
        rankings = levels[levels["model"].isin(names)].sort_values("rank", kind="stable")
        rankings = dict(iter(rankings.groupby(["metric", "horizon"])))
        found[heading] = [_answer(results, rankings[key]) for key in QUESTIONS if key in rankings]
    return {heading: some for heading, some in found.items() if some}


def _answer(results: Results, ranking: pd.DataFrame) -> Answer:
    ranked = ranking.to_dict("records")
    best, baseline = ranked[0], results.evaluation.baseline
    metric, horizon = best["metric"], best["horizon"]
    rivals = ranked[1:2] + [one for one in ranked[2:] if one["model"] == baseline]
    shown = ranked[: MOST_BARS - 1] + [o for o in ranked[MOST_BARS - 1 :] if o["model"] == baseline]
    shown = ranked[:MOST_BARS] if len(shown) < MOST_BARS else shown
    margins = [_margin(results, best, rival) for rival in rivals]
    verb = "hedges" if metric == "mshe" else "prices"
    if rivals:
        headline = f"{best['model']} {verb} best at horizon {horizon}: error {margins[-1]}"
    else:
        headline = f"{best['model']} has no rival in this study, so nothing is compared."
    confidence = _confidence(results, ranking)
    question = QUESTIONS[metric, horizon]
    return Answer(question, UNITS[metric], margins, confidence, shown, headline)


def _margin(results: Results, best: Row, rival: Row) -> str:
    if rival["mean"] == best["mean"]:
        return f"level with {rival['model']}."
    margin = f"{1 - best['mean'] / rival['mean']:.1%} below {rival['model']}"
    tests = results.comparisons
    test = tests[
        (tests["test"] == "dm")
        & (tests["metric"] == best["metric"])
        & (tests["horizon"] == best["horizon"])
        & (tests["row"] == rival["model"])
        & (tests["column"] == best["model"])
    ].iloc[0]
    p_value = test["p_two_sided"]
    if pd.isna(p_value) or test["windows"] < results.evaluation.verdict_windows:
        return f"{margin}."
    evidence = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    evidence = evidence.replace(" ", "\N{NO-BREAK SPACE}")
    if test["favours"] == "row":
        return f"{margin} on average, but worse in squared error ({evidence})."
    sure = "significant" if p_value < results.evaluation.significance else "not significant"
    return f"{margin}, {sure} ({evidence})."


def _confidence(results: Results, ranking: pd.DataFrame) -> str:
    settings, best = results.evaluation, ranking.iloc[0]
    if len(ranking) == 1:
        return "No other model to compare with."
    if pd.isna(best["confidence_p"]):
        return (
            f"Too few windows to say how surely: {best['windows']} "
            f"of the {settings.verdict_windows} needed."
        )
    members = list(ranking.loc[ranking["in_confidence_set"], "model"])
    if members == [best["model"]]:
        holds = "this model alone"
    elif len(members) <= MOST_NAMED:
        holds = ", ".join(members)
    else:
        holds = f"{len(members)} of the {len(ranking)} models"
    doubt = ", too few to rely on" if best["windows"] < wording.SMALL_SAMPLE else ""
    sample = f"{best['windows']} windows{doubt}"
    return f"The {settings.confidence:.0%} confidence set holds {holds} ({sample})."
