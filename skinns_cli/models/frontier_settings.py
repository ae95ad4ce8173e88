"""The settings of the models that know the state of the market."""

from skinns_cli.common.settings import Settings, choice


class FrontierSettings(Settings):
    knowledge_weight: float = choice(
        10.0, "Weight of the knowledge loss in SKINN+Daily and SKINN+Hedge.", ge=0, alias="lambda"
    )
    latest_knowledge_weight: float = choice(
        0.1,
        "The same in SKINN+Latest, whose target is far less noisy.",
        ge=0,
        alias="latest_lambda",
    )
    reversion: float = choice(
        0.15, "The share of its gap to the window's mean that SKINN+Latest closes.", ge=0, le=1
    )
    drift: float = choice(
        -0.02,
        "The change in log volatility that SKINN+Latest expects besides. In most months it falls.",
        ge=-1,
        le=1,
    )
