"""The paper's headline claims, each with its published figure, ours and a verdict by rule."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.sample import WHOLE_SAMPLE, LossMatrix
from skinns_cli.evaluation.settings import EvaluationSettings

HOLDS, PARTLY, FAILS, NOT_TESTED = "holds", "partly", "fails", "not tested"
NOT_BEYOND_VIX = "not beyond VIX"
CLAIMED_GAIN = 0.10
NEARLY_ALL, MOST, SOME = 0.75, 0.5, 0.25
SHARE_RULE = "Holds if at least 3/4 of them do, partly if at least 1/4."


@dataclass(frozen=True)
class Finding:
    """This study's figure for a claim, its verdict, and the `measure` that the rule judged."""

    ours: str
    verdict: str = NOT_TESTED
    measure: float = float("nan")


def _verdict(holds: bool, partly: bool) -> str:
    return HOLDS if holds else PARTLY if partly else FAILS


def _by_share(passed: pd.Series, ours: str) -> Finding:
    share = float(passed.mean())
    return Finding(ours, _verdict(share >= NEARLY_ALL, share >= SOME), share)


def _count(passed: pd.Series) -> str:
    return f"{passed.sum()} of {len(passed)}"


@dataclass(frozen=True)
class Scorecard:
    """Each method judges one of the paper's claims from a study's results."""

    models: pd.DataFrame
    matrices: Sequence[LossMatrix]
    comparisons: pd.DataFrame
    regressions: pd.DataFrame
    converged_regressions: pd.DataFrame
    steps: pd.DataFrame
    settings: EvaluationSettings

    def _needs(self, what: str) -> Finding:
        return Finding(f"Needs {what}, on at least {self.settings.verdict_windows} windows.")

    def _errors(self, horizon: int) -> pd.DataFrame:
        return next(m.values for m in self.matrices if (m.metric, m.horizon) == ("rmse", horizon))

    def _gains(self, horizon: int) -> tuple[str, pd.Series]:
        """The better leading network, and each SKINN's gain on the windows it shares with it."""
        values = self._errors(horizon)
        values = values.loc[:, values.count() >= self.settings.verdict_windows]
        networks = values.filter(items=paper.LEADING_NETWORKS).dropna()
        if networks.empty:
            return "", pd.Series(dtype=float)
        network = networks.mean().idxmin()
        pairs = {
            name: values[[name, network]].dropna() for name in values.filter(paper.MAIN_SKINNS)
        }
        gains = {
            name: 1 - pair[name].mean() / pair[network].mean()
            for name, pair in pairs.items()
            if len(pair) >= self.settings.verdict_windows
        }
        return network, pd.Series(gains, dtype=float)

    def lower_errors(self) -> Finding:
        found = {horizon: self._gains(horizon) for horizon in (2, 1)}
        if found[2][1].empty:
            return self._needs("NN or NN+Bnd and a SKINN")
        ours = " ".join(
            f"Horizon {horizon}: median {abs(gains.median()):.1%} "
            f"{'below' if gains.median() >= 0 else 'above'} {network} "
            f"(gains from {gains.min():.1%} to {gains.max():.1%})."
            for horizon, (network, gains) in found.items()
            if len(gains)
        )
        median = float(found[2][1].median())
        # A gain that chance could explain is no support, however it is signed.
        tests = self.wins("rmse", [2], [found[2][0]], paper.MAIN_SKINNS)
        is_gain = median > 0 and tests.measure >= SOME
        if median > 0 and not is_gain:
            ours += " Under a quarter of the gains at horizon 2 are significant."
        return Finding(ours, _verdict(is_gain and median >= CLAIMED_GAIN, is_gain), median)

    def wins(
        self, metric: str, horizons: Sequence[int], rows: Sequence[str], columns: Sequence[str]
    ) -> Finding:
        tests = self.comparisons.dropna(subset="statistic")
        tests = tests[
            (tests["test"] == "dm")
            & (tests["metric"] == metric)
            & tests["horizon"].isin(horizons)
            & tests["row"].isin(rows)
            & tests["column"].isin(columns)
            & (tests["windows"] >= self.settings.verdict_windows)
        ]
        if tests.empty:
            skinn = columns[0] if len(columns) == 1 else "a SKINN"
            return self._needs(f"{skinn} and one of {', '.join(rows)}")
        significant = tests["p_value"] < self.settings.significance
        better = tests["statistic"] < 0
        adjusted = better & (tests["p_holm"] < self.settings.significance)
        return _by_share(
            significant & better,
            f"{_count(significant & better)} tests ({adjusted.sum()} after Holm's adjustment); "
            f"{(significant & ~better).sum()} the other way. Statistics from "
            f"{tests['statistic'].min():.2f} to {tests['statistic'].max():.2f}.",
        )

    def _slopes(
        self, equation: int, models: Sequence[str], converged: bool = False
    ) -> pd.DataFrame:
        rows = self.converged_regressions if converged else self.regressions
        rows = rows[
            (rows["equation"] == equation)
            & (rows["term"] == "slope")
            & (rows["group"] == WHOLE_SAMPLE)
            & rows["model"].isin(models)
            & (rows["windows"] >= self.settings.verdict_windows)
        ]
        # Newey-West errors can collapse when one crisis month drives a fit, so both must agree.
        passed = rows[["p_value", "p_value_newey_west"]] < self.settings.significance
        return rows.assign(robust=passed.all(axis=1), ordinary=passed["p_value"])

    def gains_with_vix(self) -> Finding:
        slopes = self._slopes(80, paper.MAIN_SKINNS)
        slopes = slopes[slopes["horizon"] == 2]
        if slopes.empty:
            return self._needs(f"VIX, {self.settings.baseline} and a SKINN")
        values, baseline = self._errors(2), self.settings.baseline
        # A loss that narrows as VIX rises has a negative slope too, but there is no gain to grow.
        gains = slopes["model"].map(values.rsub(values[baseline], axis=0).mean() > 0)
        coefficient = slopes["coefficient"]
        falls = slopes["robust"] & (coefficient < 0)
        ordinary = slopes["ordinary"] & (coefficient < 0) & gains
        ours = (
            f"{_count(falls & gains)} slopes ({ordinary.sum()} by ordinary errors alone), "
            f"from {coefficient.min():.4f} to {coefficient.max():.4f}."
        )
        if worse := (falls & ~gains).sum():
            ours += f" {worse} more are negative, for SKINNs that are worse than {baseline}."
        return _by_share(falls & gains, ours)

    def steadier(self) -> Finding:
        steps = self.steps[self.steps["model"].isin(["SKINN+HSV", "SKINN+HSVJ"])]
        recipes = self.models.set_index("model")["recipe"]
        passed, sentences, unchecked = [], [], []
        for model, rows in steps.groupby("model"):
            by_method = rows.groupby("method")[["step", "scaled_step"]]
            medians = by_method.median()[by_method.size() + 1 >= self.settings.verdict_windows]
            if "learned" not in medians.index:
                continue
            calibrated = medians.loc["calibrated"]
            for method, label in {"learned": model, "converged": "Converged"}.items():
                if method in medians.index:
                    own = medians.loc[method]
                    passed += list(own < calibrated)
                    sentences.append(
                        f"{label}: {own['step']:.3g} against {calibrated['step']:.3g}; scaled, "
                        f"{own['scaled_step']:.2f} against {calibrated['scaled_step']:.2f}."
                    )
            if recipes[model] == "paper" and "converged" not in medians.index:
                unchecked.append(model)
        if not passed:
            return self._needs("SKINN+HSV and HSV, or SKINN+HSVJ and HSVJ")
        if unchecked:
            sentences.append(f"No converged estimates are stored for {' and '.join(unchecked)}.")
        verdict = _verdict(all(passed) and not unchecked, any(passed))
        return Finding(" ".join(sentences), verdict, sum(passed) / len(passed))

    def predict_vix(self) -> Finding:
        slopes = self._slopes(81, paper.PARAMETRIC)
        alone, controlled = slopes[~slopes["controlled"]], slopes[slopes["controlled"]]
        if alone.empty:
            return self._needs("VIX and a SKINN with parametric knowledge")
        share = float(alone["robust"].mean())
        ours = (
            f"{_count(alone['robust'])} parameters ({alone['ordinary'].sum()} by ordinary "
            f"errors alone); {controlled['robust'].sum()} once current VIX is controlled for. "
            f"Best adjusted R² {alone['adjusted_r2'].max():.1%}."
        )
        converged = self._slopes(81, paper.PARAMETRIC, converged=True).query("not controlled")
        if len(converged):
            ours += f" Converged: {_count(converged['robust'])} parameters."
        verdict = _verdict(share > MOST, share >= SOME)
        if verdict != FAILS and controlled["robust"].sum() < SOME * len(alone):
            verdict = NOT_BEYOND_VIX
        return Finding(ours, verdict, share)


def scorecard(study: Scorecard) -> pd.DataFrame:
    level = f"{100 * study.settings.significance:g}%"
    wins = f"Counts one-sided fixed-b Diebold-Mariano tests that favour the SKINN at {level}. "
    wins += SHARE_RULE
    networks, skinns = paper.LEADING_NETWORKS, paper.MAIN_SKINNS
    claims = [
        (
            "SKINNs price better than the leading networks",
            "RMSE roughly 10-15% lower.",
            study.lower_errors(),
            "Takes the median over SKINNs of the fall in mean RMSE from the better of NN and "
            "NN+Bnd, at horizon 2. Holds at 10% or more, partly above zero; either needs at least "
            f"1/4 of the gains to be significant at {level}.",
        ),
        (
            "The gain is significant at horizon 2",
            "16 of 16 tests against NN and NN+Bnd at 5%; statistics from -4.02 to -2.28 (Table 3).",
            study.wins("rmse", [2], networks, skinns),
            wins,
        ),
        (
            "SKINNs hedge better than the networks",
            "32 of 32 tests against NN and NN+Bnd at 5%; statistics from -5.12 to -2.25 "
            "(Tables 4 and 5).",
            study.wins("hedge_error", [1, 2], networks, skinns),
            wins,
        ),
        (
            "The gain grows with VIX",
            "8 of 8 slopes negative at 1%, from -0.1369 to -0.0868 (Table 9).",
            study.gains_with_vix(),
            f"Counts slopes of equation 80 at horizon 2 that are negative at {level}, two-sided, "
            "by ordinary and Newey-West errors, for SKINNs whose mean RMSE is below "
            f"{study.settings.baseline}'s. {SHARE_RULE}",
        ),
        (
            "SKINN+HSV beats transfer learning",
            "5 of 5 tests at 1% (Table 7).",
            study.wins("rmse", [2], paper.TRANSFER, [paper.TRANSFER_RIVAL]),
            wins,
        ),
        (
            "Learned parameters are steadier than calibrated ones",
            "Smaller changes between windows for HSV and HSVJ (Figure 13; no number given).",
            study.steadier(),
            "Compares median changes between windows, as an l2 norm and scaled by each "
            "parameter's own spread. Holds if all are smaller, partly if any is. Under the paper "
            "recipe it holds only if the converged estimates' changes are smaller too.",
        ),
        (
            "Learned parameters predict VIX",
            "13 of 21 parameters at 5%; best adjusted R² 49.1% (Table 14).",
            study.predict_vix(),
            f"Counts slopes of equation 81 that are significant at {level}, two-sided, by "
            "ordinary and Newey-West errors. Holds if more than half are, partly if at least 1/4. "
            "Not beyond VIX if under 1/4 stay so once current VIX is controlled for.",
        ),
    ]
    return pd.DataFrame(
        {"claim": claim, "published": published, **asdict(finding), "rule": rule}
        for claim, published, finding, rule in claims
    )
