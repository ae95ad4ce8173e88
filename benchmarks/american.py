"""Taking the premium off a whole American chain, against QuantLib inside a root finder."""

from collections.abc import Callable

import numpy as np
import QuantLib as ql

from benchmarks.ratio import Ratio
from benchmarks.timing import one_core, warm_seconds
from skinns_cli.pricing.american.options import AmericanOptions, CashDividends

SPOT, RATE, YIELD, DIVIDEND = 100.0, 0.045, 0.012, 0.3
EX_DAYS = 40 + 91 * np.arange(9)
RIVAL_QUOTES = {False: 300, True: 24}  # by whether dividends are cash; its time is scaled up
RIVAL_GRID, EXACT_GRID = 100, 400
TODAY = ql.Date(2, 1, 2024)


class QuantLibOption:
    """Built once a quote, so that the root finder only moves the volatility."""

    def __init__(self, strike: float, days: int, is_put: bool, cash: bool, exact: bool) -> None:
        self.volatility, count = ql.SimpleQuote(0.2), ql.Actual365Fixed()
        curves = (ql.FlatForward(TODAY, level, count) for level in (YIELD * (not cash), RATE))
        surface = ql.BlackConstantVol(
            TODAY, ql.NullCalendar(), ql.QuoteHandle(self.volatility), count
        )
        process = ql.BlackScholesMertonProcess(
            ql.QuoteHandle(ql.SimpleQuote(SPOT)),
            *map(ql.YieldTermStructureHandle, curves),
            ql.BlackVolTermStructureHandle(surface),
        )
        payoff = ql.PlainVanillaPayoff(ql.Option.Put if is_put else ql.Option.Call, strike)
        self.american = ql.VanillaOption(payoff, ql.AmericanExercise(TODAY, TODAY + days))
        self.european = ql.VanillaOption(payoff, ql.EuropeanExercise(TODAY + days))
        if cash:
            dates = [TODAY + int(day) for day in EX_DAYS if day < days]
            paid, size = (
                ql.DividendVector(dates, [DIVIDEND] * len(dates)),
                EXACT_GRID if exact else RIVAL_GRID,
            )
            engines = [ql.FdBlackScholesVanillaEngine(process, paid, size, size) for _ in range(2)]
        else:
            scheme = (
                ql.QdFpAmericanEngine.accurateScheme()
                if exact
                else ql.QdFpAmericanEngine.fastScheme()
            )
            engines = [ql.QdFpAmericanEngine(process, scheme), ql.AnalyticEuropeanEngine(process)]
        self.american.setPricingEngine(engines[0])
        self.european.setPricingEngine(engines[1])

    def prices(self, volatility: float) -> tuple[float, float]:
        self.volatility.setValue(volatility)
        return self.american.NPV(), self.european.NPV()

    def european_within(self, quoted: float, guess: float) -> float:
        def miss(volatility: float) -> float:
            self.volatility.setValue(volatility)
            return self.american.NPV() - quoted

        self.volatility.setValue(ql.Brent().solve(miss, 1e-5, guess, 0.005))
        return self.european.NPV()


def measure() -> list[Ratio]:
    ql.Settings.instance().evaluationDate = TODAY
    with one_core():
        return [_chain(*size, cash) for cash in (False, True) for size in ((20, 40), (35, 200))]


def _chain(expiries: int, strikes: int, cash: bool) -> Ratio:
    days = np.geomspace(3, 800, expiries).round().repeat(2 * strikes)
    deviations = np.tile(np.linspace(-3, 1.5, strikes), 2 * expiries)
    strike = SPOT * np.exp(0.2 * deviations * np.sqrt(days / 365))
    volatility, is_put = 0.2 - 0.03 * deviations, np.arange(len(days)) // strikes % 2 == 1

    def ours() -> AmericanOptions:
        one = np.ones(len(days))
        paid = CashDividends(np.outer(one, EX_DAYS / 365), DIVIDEND * (days[:, None] > EX_DAYS))
        terms = (SPOT * one, strike, days / 365, RATE * one, YIELD * one * (not cash), is_put)
        return AmericanOptions(*terms, paid if cash else None)

    def theirs(row: int, exact: bool) -> QuantLibOption:
        return QuantLibOption(strike[row], int(days[row]), bool(is_put[row]), cash, exact)

    quoted = sum(ours().prices(volatility))
    held = np.flatnonzero(quoted > ours().exercise_value + 0.02)
    rows = np.random.default_rng(0).choice(held, RIVAL_QUOTES[cash], replace=False)
    quoted[rows], true = np.transpose([theirs(row, True).prices(volatility[row]) for row in rows])
    guess = ours().volatility_of(quoted)  # the rival gets our start for nothing
    calls: list[Callable[[], np.ndarray]] = [
        lambda: np.array(
            [theirs(row, False).european_within(quoted[row], guess[row]) for row in rows]
        ),
        lambda: (quoted - ours().premium_within(quoted))[rows],
    ]
    errors = [np.abs(call() - true).max() / SPOT for call in calls]
    rival_seconds, our_seconds = warm_seconds(*calls)
    engine = (
        f"FdBlackScholesVanillaEngine, {RIVAL_GRID} by {RIVAL_GRID}"
        if cash
        else "QdFpAmericanEngine, fast scheme"
    )
    return Ratio(
        f"European prices of {len(days):,} American quotes{', with cash dividends' * cash}",
        f"QuantLib's {engine}, in Brent's method",
        rival_seconds * len(held) / len(rows),
        our_seconds,
        10,
        f"largest error over spot on {len(rows)} quotes: rival {errors[0]:.1e}, "
        f"ours {errors[1]:.1e}; the rival's time is scaled up from those",
        errors[1] <= max(errors[0], 1e-4 if cash else 1e-5),
    )
