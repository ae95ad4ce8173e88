"""QuantLib's finest engines for one option on a spot of 100, as an oracle."""

import QuantLib as ql

TODAY = ql.Date(2, 1, 2020)


def option(
    strike, days, rate, dividend_yield, volatility, is_put, cash=(), american=True, size=300
):
    """`cash` holds the days to each ex-date and its amount. `size` is that of the grid, if any."""
    ql.Settings.instance().evaluationDate = TODAY
    count = ql.Actual365Fixed()
    curves = (ql.FlatForward(TODAY, float(level), count) for level in (dividend_yield, rate))
    process = ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(100.0)),
        *map(ql.YieldTermStructureHandle, curves),
        ql.BlackVolTermStructureHandle(
            ql.BlackConstantVol(TODAY, ql.NullCalendar(), float(volatility), count)
        ),
    )
    expiry = TODAY + int(days)
    priced = ql.VanillaOption(
        ql.PlainVanillaPayoff(ql.Option.Put if is_put else ql.Option.Call, float(strike)),
        ql.AmericanExercise(TODAY, expiry) if american else ql.EuropeanExercise(expiry),
    )
    if len(cash) or (american and max(rate, dividend_yield) < 0):
        paid = ql.DividendVector([TODAY + int(day) for day, _ in cash], [float(a) for _, a in cash])
        engine = ql.FdBlackScholesVanillaEngine(process, paid, 4 * size, size)
    elif american:
        engine = ql.QdFpAmericanEngine(process, ql.QdFpAmericanEngine.highPrecisionScheme())
    else:
        engine = ql.AnalyticEuropeanEngine(process)
    priced.setPricingEngine(engine)
    return priced


def both_prices(*terms, **options):
    """The European and the American."""
    return [option(*terms, american=american, **options).NPV() for american in (False, True)]
