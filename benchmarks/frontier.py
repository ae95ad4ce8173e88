"""What a window of each frontier SKINN costs, with scoring, against one of SKINN+HSV."""

from benchmarks.ratio import Ratio
from benchmarks.studies import full_market, scratch, skinns, usual_market
from skinns_cli.study.results import collect

_RIVAL = "SKINN+HSV"
_MODELS = ("SKINN+Latest", "SKINN+Daily", "SKINN+Hedge")
_MOST_TIMES_THE_RIVAL = 3


def measure() -> list[Ratio]:
    ratios = []
    for size, market in (("usual", usual_market()), ("full", full_market())):
        output = scratch(f"frontier-{size}")
        study = ("--config", "frontier.yaml", "--data", market, "--output", output, "--jobs", 1)
        # A command each, so that none finds the daily surfaces that another worked out.
        for model in (_RIVAL, *_MODELS):
            skinns("roll", *study, "--models", model)
        results = collect(output)
        seconds = results.fits.groupby("model").seconds.mean()
        for model in _MODELS:
            work, cost = f"{model} at the {size} size", seconds[model] / seconds[_RIVAL]
            note = f"{cost:.2f} times the cost, over {len(results.windows)} windows"
            target = 1 / _MOST_TIMES_THE_RIVAL
            ratios.append(Ratio(work, _RIVAL, seconds[_RIVAL], seconds[model], target, note))
    return ratios
