"""What a window of each frontier SKINN costs, with scoring, against one of SKINN+HSV."""

from itertools import product

from benchmarks.ratio import Ratio
from benchmarks.studies import full_market, scratch, skinns, usual_market
from skinns_cli.study.results.collect import collect

_RIVAL = "SKINN+HSV"
_MODELS = {
    "paper": ("SKINN+Latest", "SKINN+Daily", "SKINN+Hedge"),
    "solved": ("SKINN+Path",),
}
_MOST_TIMES_THE_RIVAL = 3


def measure(*recipes: str) -> list[Ratio]:
    """Each model is set against the rival under its own recipe; name one to run only that."""
    ratios = []
    sizes = (("usual", usual_market()), ("full", full_market()))
    for recipe, (size, market) in product(recipes or _MODELS, sizes):
        output = scratch(f"frontier-{recipe}-{size}")
        study = ("--config", "frontier.yaml", "--data", market, "--output", output, "--jobs", 1)
        # A command each, so that none finds the daily surfaces that another worked out.
        for model in (_RIVAL, *_MODELS[recipe]):
            skinns("roll", *study, "--set", f"training.recipe={recipe}", "--models", model)
        results = collect(output)
        seconds = results.fits.groupby("model").seconds.mean()
        for model in _MODELS[recipe]:
            work, cost = f"{model} at the {size} size", seconds[model] / seconds[_RIVAL]
            note = f"{cost:.2f} times the cost, over {len(results.windows)} windows"
            target = 1 / _MOST_TIMES_THE_RIVAL
            ratios.append(Ratio(work, _RIVAL, seconds[_RIVAL], seconds[model], target, note))
    return ratios
