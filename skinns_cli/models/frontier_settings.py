"""The settings of the models that know the state of the market."""

from skinns_cli.common.settings import Settings, choice


class FrontierSettings(Settings):
    knowledge_weight: float = choice(
        4.0,
        "Weight of the knowledge loss in SKINN+Latest, +Daily and +Hedge.",
        ge=0,
        alias="lambda",
    )
    reversion: float = choice(
        0.15,
        "The share of the way back to the window's mean that SKINN+Latest expects volatility to go.",
        ge=0,
        le=1,
    )
    drift: float = choice(
        -0.02,
        "The change in log volatility that SKINN+Latest expects besides. In most months it falls.",
        ge=-1,
        le=1,
    )
