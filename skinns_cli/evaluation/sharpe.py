"""Annualised Sharpe ratios of a network's seeds, and the test of their difference.

`returns` is always [seeds, days]. The ratio is the seeds' average mean over their average
deviation, with no risk-free rate, as in the paper's Table 17.
"""

import numpy as np
from scipy.special import ndtr
from statsmodels.stats.sandwich_covariance import S_hac_simple

from skinns_cli.evaluation.settings import FEWEST_DAYS
from skinns_cli.evaluation.significance import bartlett_lags
from skinns_cli.market.curves import SESSIONS_A_YEAR


def annualised(returns: np.ndarray) -> dict[str, float]:
    if returns.shape[1] < 2:
        return dict.fromkeys(("mean", "sd", "sharpe"), np.nan)
    mean = SESSIONS_A_YEAR * returns.mean()
    sd = SESSIONS_A_YEAR**0.5 * returns.std(axis=1, ddof=1).mean()
    return {"mean": mean, "sd": sd, "sharpe": mean / sd if sd > 0 else np.nan}


def sharpe_difference(returns: np.ndarray, rival: np.ndarray | None) -> dict[str, float]:
    """The ratio less the rival's, or less zero, with its standard error. The p-value is two-sided.

    The delta method with a Newey-West variance (Ledoit and Wolf's, with a Bartlett kernel)
    allows for fat tails, for dependence through time, and for days that all seeds share.
    """
    difference, influence = annualised(returns)["sharpe"], _influence(returns)
    if rival is not None:
        difference -= annualised(rival)["sharpe"]
        influence -= _influence(rival)
    days = len(influence)
    lags = bartlett_lags(days, None)
    error = (SESSIONS_A_YEAR * S_hac_simple(influence, lags).item()) ** 0.5 / days
    statistic = difference / error if error > 0 and days >= FEWEST_DAYS else np.nan
    return {
        "difference": difference,
        "std_error": error,
        "statistic": statistic,
        "p_value": 2 * ndtr(-abs(statistic)),
        "lags": lags,
    }


def _influence(returns: np.ndarray) -> np.ndarray:
    """The influence function [days]: each day's first-order effect on the daily ratio."""
    centred = returns - returns.mean(axis=1, keepdims=True)
    sd = returns.std(axis=1, keepdims=True)
    sd[sd == 0] = np.nan
    on_sd = ((centred**2 - sd**2) / (2 * sd)).mean(axis=0)
    return (centred.mean(axis=0) - returns.mean() / sd.mean() * on_sd) / sd.mean()
