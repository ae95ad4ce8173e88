"""Heston prices and calibration on August-October 2008, against QuantLib and PyFENG.

Each rival is given its fastest setting that meets the accuracy asked of us, and its options are
built before the clock starts. Strikes are passed over the forward, which spares it the curves.
We price with the rule that scoring uses, and like the rivals give no deltas.
"""

import os
import tempfile
import time
from collections import ChainMap
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pyfeng
import QuantLib as ql
import torch

from benchmarks.quantlib_heston import (
    NAMES,
    adaptive_engine,
    call_options,
    flat_curve,
    heston_model,
    prices,
)
from benchmarks.ratio import Ratio
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.knowledge.heston import Heston
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.settings import DataSettings
from skinns_cli.models.calibrate import calibrate
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import CHAIN, fourier_call
from skinns_cli.pricing.heston import heston_call, heston_log_characteristic

TOLERANCE = 1e-6  # of spot, at the worst quote
START = {parameter.name: parameter.start for parameter in Heston.parameters}

Pricing = Callable[[], np.ndarray]
Engine = Callable[[ql.HestonModel], ql.PricingEngine]
Ladder = Iterable[tuple[str, Pricing]]  # one method, from its cheapest setting upwards


class Chain:
    """A window of calls, in our terms and in the rivals'."""

    def __init__(self, quotes: Quotes) -> None:
        columns = quotes.strike / quotes.spot, quotes.maturity, quotes.rate, quotes.dividend_yield
        self.quotes = quotes
        self.contracts = Contracts(*map(torch.tensor, columns))
        self.strikes = self.contracts.log_moneyness().exp().numpy()
        self.days = (quotes.maturity * DAYS_A_YEAR).round()
        self.scale = self.contracts.discounted_spot().numpy()

    def rmse(self, phi: dict[str, float]) -> float:
        errors = heston_call(*self.contracts, **phi).numpy() - self.quotes.mid / self.quotes.spot
        return float(np.sqrt(np.mean(errors**2)))


def measure() -> list[Ratio]:
    data = os.environ.get("SKINNS_TEST_DATA")
    settings = DataSettings(source=Path(data) / "spx-2003-2010" if data else "simulated")
    with tempfile.TemporaryDirectory() as folder:
        ingest(settings, Path(folder) / "panel")
        panel = Panel(Path(folder) / "panel")
        chain = Chain(Quotes.join([panel.month(np.datetime64("2008-08") + i) for i in range(3)]))
    label = f"{len(chain.quotes):,} {'real' if data else 'simulated'} quotes"

    our_seconds, (fitted, _) = timed(
        partial(calibrate, Heston(), chain.quotes, "call", CalibrationSettings(), 0)
    )
    phi = dict(zip(START, fitted.tolist(), strict=True))
    model, options = heston_model(phi), call_options(chain.strikes, chain.days)
    truth = chain.scale * prices(options, adaptive_engine(model))
    tensors = dict(zip(START, fitted, strict=True))
    seconds, ours = timed(
        partial(fourier_call, heston_log_characteristic, chain.contracts, tensors, CHAIN), 20
    )
    engines = quantlib_engines()
    quantlib_ladders = [
        [(name, partial(prices, options, engine(model))) for name, engine in method.items()]
        for method in engines
    ]
    ratios = []
    for ladders, target in (
        (quantlib_ladders, 20),
        (pyfeng_ladders(phi, chain), 5),
    ):
        rival_seconds, rival, error = fastest(ladders, chain.scale, truth)
        note = (
            f"worst error over spot: ours {abs(ours.numpy() - truth).max():.0e}, rival {error:.0e}"
        )
        ratios.append(Ratio(f"Heston prices, {label}", rival, rival_seconds, seconds, target, note))

    fastest_engine = ChainMap(*engines)[ratios[0].rival]
    rival_seconds, rival_phi = quantlib_calibration(chain, fastest_engine)
    our_rmse, rival_rmse = 1e4 * chain.rmse(phi), 1e4 * chain.rmse(rival_phi)
    note = f"RMSE in basis points: ours {our_rmse:.2f}, rival {rival_rmse:.2f}"
    rival = "QuantLib Levenberg-Marquardt on its fastest engine, one start"
    return [
        *ratios,
        Ratio(f"Heston calibration, {label}", rival, rival_seconds, our_seconds, 20, note),
    ]


def timed(work: Callable, repeats: int = 3) -> tuple:
    """The least processor time, and the result."""
    best = np.inf
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        best = min(best, time.process_time() - start)
    return best, result


def fastest(
    ladders: list[Ladder], scale: np.ndarray, truth: np.ndarray
) -> tuple[float, str, float]:
    """The seconds, name and error of the fastest setting within the tolerance."""
    found = []
    for ladder in ladders:
        for name, pricing in ladder:
            seconds, values = timed(pricing, 1)
            error = abs(scale * values - truth).max()
            if error <= TOLERANCE:
                found.append((timed(pricing)[0], name, error))
            if error <= TOLERANCE or (found and seconds > min(found)[0]):
                break
    return min(found)


def quantlib_engines() -> list[dict[str, Engine]]:
    """For each method, its engines by name, from the cheapest upwards."""

    def analytic(formula: str, rule: str, size: int, model: ql.HestonModel) -> ql.PricingEngine:
        integration = getattr(ql.FourierIntegration, rule)(size)
        return ql.AnalyticHestonEngine(
            model, getattr(ql.AnalyticHestonEngine, formula), integration
        )

    return [
        {"QuantLib ExponentialFitting": ql.ExponentialFittingHestonEngine},
        *(
            {
                f"QuantLib {formula}, {rule}({size})": partial(analytic, formula, rule, size)
                for size in (8, 12, 16, 24, 32, 48, 64, 96, 128, 192)
            }
            for rule in ("gaussLegendre", "gaussLaguerre")
            for formula in ("AngledContour", "OptimalCV", "Gatheral")
        ),
        {
            f"QuantLib COS({n})": partial(ql.COSHestonEngine, L=16, N=n)
            for n in (128, 256, 512, 1024)
        },
    ]


def pyfeng_ladders(phi: dict[str, float], chain: Chain) -> list[Ladder]:
    groups = [(day / DAYS_A_YEAR, np.flatnonzero(chain.days == day)) for day in set(chain.days)]

    def pricing(method: type, **resolution: float) -> np.ndarray:
        # A new model each time, since PyFENG remembers its transforms.
        model = method(
            phi["v0"], vov=phi["sigma"], mr=phi["kappa"], theta=phi["theta"], rho=phi["rho"]
        )
        vars(model).update(resolution)
        values = np.empty(len(chain.days))
        for maturity, rows in groups:
            values[rows] = model.price(chain.strikes[rows], 1.0, maturity)
        return values

    def cos(width: float) -> Ladder:
        for terms in (128, 192, 256, 384, 512, 768, 1024, 2048):
            yield (
                f"PyFENG COS({terms}, L={width})",
                partial(pricing, pyfeng.HestonCos, n_cos=terms, L=width),
            )

    def fft(limit: float) -> Ladder:
        for points in (2**11, 2**12, 2**13, 2**14):
            yield (
                f"PyFENG FFT({points}, {limit})",
                partial(pricing, pyfeng.HestonFft, n_x=points, x_lim=limit),
            )

    return [fft(800), fft(400), cos(6), cos(10), cos(16)]


def quantlib_calibration(chain: Chain, make_engine: Engine) -> tuple[float, dict[str, float]]:
    """QuantLib's seconds and parameters, from our start and on our loss."""
    model, curve = heston_model(START), flat_curve(0)
    engine = make_engine(model)
    # A helper takes a volatility, so quotes beyond the no-arbitrage bounds go in at the bound.
    calls = torch.tensor(chain.quotes.mid / chain.quotes.spot)
    volatilities = implied_volatility(chain.contracts, calls).nan_to_num(1e-4).tolist()
    helpers = []
    for day, strike, volatility in zip(chain.days, chain.strikes, volatilities, strict=True):
        terms = ql.Period(int(day), ql.Days), ql.NullCalendar(), 1.0, strike
        quote = ql.QuoteHandle(ql.SimpleQuote(volatility))
        helpers.append(
            ql.HestonModelHelper(*terms, quote, curve, curve, ql.BlackCalibrationHelper.PriceError)
        )
        helpers[-1].setPricingEngine(engine)
    stop = ql.EndCriteria(500, 50, 1e-5, 1e-5, 1e-5)
    seconds, _ = timed(partial(model.calibrate, helpers, ql.LevenbergMarquardt(), stop), 1)
    return seconds, {name: getattr(model, name)() for name in NAMES}
