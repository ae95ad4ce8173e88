"""The frontier models and their baselines, by information set."""

from skinns_cli.knowledge.path import PathVolatility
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
from skinns_cli.models.frontier.path import Garch, Path, PathSkinn
from skinns_cli.models.guidance import agree_with_knowledge
from skinns_cli.models.neural import Neural

FRONTIER: list[Model] = [
    Latest(name="SKINN+Latest", summary="learned smile at the last training days' volatility"),
    HestonLatest(name="HSV-Latest", summary="Heston, calibrated on the last three training days"),
    Path(name="Path", summary="path-dependent volatility, calibrated by least squares"),
    Garch(name="GARCH", summary="Heston-Nandi, with the variance filtered from returns"),
    Neural(
        name="NN+Path",
        summary="plain network that sees the index's trend and realised volatility",
        family="baseline",
        features=PathVolatility.features,
        is_always_solved=True,
        cost=1,
    ),
    PathSkinn(
        name="SKINN+Path",
        summary="network informed by path-dependent volatility",
        family="frontier",
        is_skinn=True,
        guidance=agree_with_knowledge,
        knowledge=PathVolatility(),
        is_always_solved=True,
        cost=3,
    ),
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
