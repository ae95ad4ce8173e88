"""QuantLib's Heston model on a spot of one: the oracle of the tests and the benchmarks' rival."""

import numpy as np
import QuantLib as ql

TODAY = ql.Date(2, 1, 2020)
NAMES = ("v0", "kappa", "theta", "sigma", "rho")  # in QuantLib's order


def flat_curve(rate: float) -> ql.YieldTermStructureHandle:
    return ql.YieldTermStructureHandle(ql.FlatForward(TODAY, rate, ql.Actual365Fixed()))


def heston_model(
    phi: dict[str, float], rate: float = 0, dividend_yield: float = 0
) -> ql.HestonModel:
    ql.Settings.instance().evaluationDate = TODAY
    spot = ql.QuoteHandle(ql.SimpleQuote(1))
    curves = flat_curve(rate), flat_curve(dividend_yield)
    return ql.HestonModel(ql.HestonProcess(*curves, spot, *(phi[name] for name in NAMES)))


def adaptive_engine(model: ql.HestonModel) -> ql.PricingEngine:
    return ql.AnalyticHestonEngine(model, 1e-11, 2_000_000)


def call_options(strikes: np.ndarray, days: np.ndarray) -> list[ql.VanillaOption]:
    return [
        ql.VanillaOption(
            ql.PlainVanillaPayoff(ql.Option.Call, float(strike)),
            ql.EuropeanExercise(TODAY + int(day)),
        )
        for strike, day in zip(strikes, days, strict=True)
    ]


def prices(options: list[ql.VanillaOption], engine: ql.PricingEngine) -> np.ndarray:
    for option in options:
        option.setPricingEngine(engine)
    return np.array([option.NPV() for option in options])
