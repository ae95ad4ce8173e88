"""A daily study's results, looked up by case and model, and what they say about theory."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from skinns_cli.evaluation.daily import MAIN_METRIC
from skinns_cli.evaluation.parameters import FITTED_ALIKE, calibrated_counterparts
from skinns_cli.evaluation.results import DailyResults
from skinns_cli.evaluation.sample import WHOLE_SAMPLE
from skinns_cli.report import wording
from skinns_cli.report.lookup import Row, keyed

HELPS, HURTS, SAME, UNTESTED = "helps", "hurts", "no clear difference", "not tested"
# Each hold-out's label, and the words for it in a sentence.
_HOLDOUTS = {
    "strikes": ("Every second strike", "between strikes"),
    "wings": ("The wings", "in the wings"),
    "long": ("Long maturities", "at long maturities"),
    "short": ("Short maturities", "at short maturities"),
    "few": ("All but {quotes} quotes", "given {quotes} quotes"),
    "none": ("{days} ahead", "{days} ahead"),
}
_FEATURED = 4


@dataclass(frozen=True)
class Case:
    name: str
    holdout: str
    few_quotes: int
    horizon: int
    variation: str

    @property
    def label(self) -> str:
        return self._in_words(_HOLDOUTS[self.holdout][0])

    @property
    def phrase(self) -> str:
        return self._in_words(_HOLDOUTS[self.holdout][1])

    def _in_words(self, pattern: str) -> str:
        words = pattern.format(quotes=self.few_quotes, days=wording.counted(self.horizon, "day"))
        return f"{words} ({self.variation})" if self.variation else words


@dataclass(frozen=True)
class Trio:
    """A plain network, a calibrated theory and their SKINN. The study may lack the theory."""

    network: str
    theory: str
    combination: str
    knowledge: str

    @property
    def names(self) -> list[str]:
        return [name for name in (self.network, self.theory, self.combination) if name]


class Findings:
    def __init__(self, results: DailyResults) -> None:
        self.results = results
        self.cases = [
            Case(
                case.case,
                case.holdout,
                case.few_quotes,
                case.horizon,
                case.setting and wording.variation(case.setting, case.choice).lower(),
            )
            for case in results.cases.itertuples()
        ]
        self.models = list(results.models["model"])
        self._level = keyed(results.levels, "case", "era", "metric", "model")
        self._change = keyed(results.comparisons, "case", "era", "metric", "column", "row")

    @property
    def plain_cases(self) -> list[Case]:
        """Those under the config's own settings."""
        return [case for case in self.cases if not case.variation]

    def level(
        self, case: Case, model: str, era: str = WHOLE_SAMPLE, metric: str = MAIN_METRIC
    ) -> Row:
        return self._level(case.name, era, metric, model)

    def change(
        self, case: Case, model: str, rival: str, era: str = WHOLE_SAMPLE, metric: str = MAIN_METRIC
    ) -> Row:
        """The model's mean error over the rival's, less one, with its interval and test."""
        return self._change(case.name, era, metric, model, rival)

    def effect(self, change: Row) -> str:
        """What it does to use the model of a `change` in place of its rival."""
        settings = self.results.evaluation
        if not change or change["windows"] < settings.verdict_days:
            return UNTESTED
        if change["p_two_sided"] < settings.significance:
            return HELPS if change["change"] < 0 else HURTS
        return SAME

    def ranked(self, case: Case, era: str = WHOLE_SAMPLE, metric: str = MAIN_METRIC) -> list[str]:
        """The models that share the case's days, the best first."""
        ranks = pd.Series({m: self.level(case, m, era, metric).get("rank") for m in self.models})
        return list(ranks.dropna().sort_values(kind="stable").index)

    def leaders(self, case: Case, era: str = WHOLE_SAMPLE, metric: str = MAIN_METRIC) -> list[str]:
        """The best model, and then those that a test cannot tell from it."""
        ranked = self.ranked(case, era, metric)
        changes = {name: self.change(case, ranked[0], name, era, metric) for name in ranked[1:]}
        return ranked[:1] + [name for name in changes if self.effect(changes[name]) == SAME]

    @cached_property
    def trios(self) -> list[Trio]:
        """Each SKINN with a network that was fitted alike, in the order of the config."""
        models, baseline = self.results.models, self.results.evaluation.baseline
        plain = models[(models["recipe"] != "") & (models["knowledge"] == "")]
        plain = plain.sort_values("model", key=lambda name: name != baseline, kind="stable")
        pairs = models[models["family"] == "skinn"].merge(
            plain.drop_duplicates(FITTED_ALIKE), on=FITTED_ALIKE, suffixes=("", "_network")
        )
        theories = calibrated_counterparts(models)
        trios = [
            Trio(pair.model_network, theories.get(pair.model, ""), pair.model, pair.knowledge)
            for pair in pairs.itertuples()
        ]
        return sorted(trios, key=lambda trio: not trio.theory)

    @cached_property
    def featured(self) -> list[str]:
        """The few models to draw: the first trio, and then the best of the others."""
        levels = self.results.levels.query("era == @WHOLE_SAMPLE and metric == @MAIN_METRIC")
        same_day = levels[levels["horizon"] == levels["horizon"].min()]
        best_first = same_day.groupby("model")["rank"].mean().sort_values(kind="stable").index
        wanted = [*(self.trios[0].names if self.trios else []), *best_first]
        scored = set(levels["model"])
        return [name for name in dict.fromkeys(wanted) if name in scored][:_FEATURED]
