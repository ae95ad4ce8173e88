"""The page's headline results: which model is best, if any is, and by how much."""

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
MOST_BARS = 6


@dataclass(frozen=True)
class Answer:
    """`bars` are the leading rows of the levels, with the best model first."""

    question: str
    unit: lineup.MetricFormat
    margins: list[str]
    confidence: str
    bars: list[Row]
    verdict: str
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
    tests = results.comparisons
    tests = tests[
        (tests["test"] == "dm")
        & (tests["metric"] == metric)
        & (tests["horizon"] == horizon)
        & (tests["column"] == best["model"])
    ].set_index("row")
    margins = [_margin(results, best, rival, tests.loc[rival["model"]]) for rival in rivals]
    verdict, headline = _verdict(results, ranked, tests)
    headline += f" Its error is {margins[-1]}" if margins else ""
    question, confidence = QUESTIONS[metric, horizon], _confidence(results, ranking)
    return Answer(question, UNITS[metric], margins, confidence, shown, verdict, headline)


def _verdict(results: Results, ranked: list[Row], tests: pd.DataFrame) -> tuple[str, str]:
    """In brief and in full. A model is called best only if it significantly beats every rival."""
    settings, best, names = results.evaluation, ranked[0], [one["model"] for one in ranked]
    name = best["model"]
    if len(ranked) == 1:
        return name, f"{name} has no rival in this study, so nothing is compared."
    verb, task = ("hedges", "hedging") if best["metric"] == "mshe" else ("prices", "pricing")
    when, ahead = f"at horizon {best['horizon']}", f"{name} is ahead on average."
    if best["windows"] < settings.verdict_windows:
        return "Too few windows", f"There are too few windows to rank {task} {when}. {ahead}"
    wins = tests[(tests["favours"] == "column") & (tests["p_two_sided"] < settings.significance)]
    level = [other for other in names if other not in wins.index]
    if level == [name]:
        return name, f"{name} {verb} best {when}."
    if level == names:
        tie = f"The models do not differ significantly in {task} {when}."
        return "No clear difference", f"{tie} {ahead}"
    leaders = wording.listed(level, len(names))
    return "No clear best", f"{leaders} lead in {task} {when}, and cannot be told apart. {ahead}"


def _margin(results: Results, best: Row, rival: Row, test: Row) -> str:
    if rival["mean"] == best["mean"]:
        return f"level with {rival['model']}'s."
    margin = f"{1 - best['mean'] / rival['mean']:.1%} below {rival['model']}'s"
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
    alone = members == [best["model"]]
    holds = f"{best['model']} alone" if alone else wording.listed(members, len(ranking))
    doubt = ", too few to rely on" if best["windows"] < wording.SMALL_SAMPLE else ""
    sample = f"{best['windows']} windows{doubt}"
    return f"The {settings.confidence:.0%} confidence set holds {holds} ({sample})."
