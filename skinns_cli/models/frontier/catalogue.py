"""The frontier models and their baselines, by information set."""

from skinns_cli.models.base import Model
from skinns_cli.models.frontier.baselines import (
    HestonDaily,
    HestonLatest,
    HullWhite,
    ImpliedDelta,
    PriorSurface,
)
from skinns_cli.models.frontier.daily import Daily
from skinns_cli.models.frontier.hedge import Hedge
from skinns_cli.models.frontier.latest import Latest

FRONTIER: list[Model] = [
    Latest(name="SKINN+Latest", summary="learned smile at the last training days' volatility"),
    HestonLatest(name="HSV-Latest", summary="Heston, calibrated on the last three training days"),
    PriorSurface(name="PriorSurface", summary="yesterday's fitted implied-volatility surface"),
    HestonDaily(name="HSV-Daily", summary="Heston with v0 refitted on yesterday's quotes"),
    Daily(
        name="NN+Daily",
        summary="yesterday's surface, corrected by a plain network",
        family="baseline",
        structured=False,
    ),
    Daily(name="SKINN+Daily", summary="yesterday's surface, corrected for today's return"),
    ImpliedDelta(name="BS-Implied", summary="delta at the option's own implied volatility"),
    ImpliedDelta(name="BS-0.9", summary="that delta times 0.9", share=0.9),
    HullWhite(name="HullWhite", summary="Hull and White's minimum-variance delta"),
    Hedge(name="SKINN+Hedge", summary="network informed by the minimum-variance delta"),
]
