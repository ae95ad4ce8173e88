"""Every model, by the paper's name."""

from collections.abc import Iterable

from skinns_cli.knowledge.ad_hoc import AdHocBlackScholes
from skinns_cli.knowledge.autoencoder import AE_BSM, AE_MIX
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.bates import Bates
from skinns_cli.knowledge.black_scholes import BlackScholes
from skinns_cli.knowledge.heston import Heston
from skinns_cli.knowledge.heston_jumps import HestonJumps
from skinns_cli.knowledge.martingale import Martingale
from skinns_cli.knowledge.sabr import Sabr
from skinns_cli.knowledge.ssvi import Ssvi
from skinns_cli.knowledge.surrogate import HESTON_SURROGATE, NON_AFFINE_SURROGATE
from skinns_cli.models import penalties
from skinns_cli.models.base import Model
from skinns_cli.models.frontier.catalogue import FRONTIER
from skinns_cli.models.guidance import agree_with_knowledge
from skinns_cli.models.neural import Neural
from skinns_cli.models.pretrained import WithAutoencoder, WithSurrogate, agree_with_autoencoder
from skinns_cli.models.structural import Calibrated
from skinns_cli.models.surfaces import Surface, Svi
from skinns_cli.models.transfer import UNTUNED, transfer


def calibrated(knowledge: Knowledge, title: str, cost: float = 3) -> Model:
    summary = f"{title}, calibrated by least squares"
    return Calibrated(name=knowledge.name, summary=summary, knowledge=knowledge, cost=cost)


def skinn(knowledge: Knowledge, title: str, cost: float = 3, kind: type[Neural] = Neural) -> Model:
    return kind(
        name=f"SKINN+{knowledge.name}",
        summary=f"network informed by {title}",
        family="skinn",
        is_skinn=True,
        guidance=agree_with_autoencoder if kind is WithAutoencoder else agree_with_knowledge,
        knowledge=knowledge,
        cost=cost,
    )


def corrected(knowledge: Knowledge, title: str, cost: float = 3) -> Model:
    summary = f"one day's surface: {title} times a smooth correction"
    name = "Surface" if type(knowledge) is Ssvi else f"Surface+{knowledge.name}"
    return Surface(name=name, summary=summary, knowledge=knowledge, cost=cost)


def by_name(models: Iterable[Model]) -> dict[str, Model]:
    return {model.name: model for model in models}


_MODELS = [
    calibrated(BlackScholes(), "Black-Scholes", cost=0.5),
    calibrated(AdHocBlackScholes(), "ad hoc Black-Scholes", cost=0.7),
    calibrated(Heston(), "Heston"),
    calibrated(HestonJumps(), "Heston with jumps", cost=5),
    Neural(name="NN", summary="plain network", family="benchmark"),
    Neural(
        name="NN+Bnd",
        summary="network with boundary conditions",
        family="benchmark",
        guidance=penalties.boundary,
        cost=1.2,
    ),
    Neural(
        name="NN+Shape",
        summary="network with no-arbitrage shape penalties",
        family="benchmark",
        guidance=penalties.shape,
        activation="silu",
        cost=2.5,
    ),
    Neural(
        name="PINN+BSM",
        summary="network with the Black-Scholes equation and a learned volatility",
        family="benchmark",
        guidance=penalties.black_scholes_equation,
        knowledge=BlackScholes(),
        activation="silu",
        cost=2.5,
    ),
    UNTUNED,
    transfer(1, frozen_layers=0, epochs=6),
    transfer(2, frozen_layers=4, epochs=6),
    transfer(3, frozen_layers=4, epochs=100),
    transfer(4, frozen_layers=4, epochs=500),
    skinn(BlackScholes(), "Black-Scholes", cost=1.8),
    skinn(AdHocBlackScholes(), "ad hoc Black-Scholes", cost=2),
    skinn(Heston(), "Heston"),
    skinn(HestonJumps(), "Heston with jumps", cost=3.5),
    skinn(Sabr(), "dynamic SABR", cost=2.5),
    skinn(HESTON_SURROGATE, "a surrogate of Heston", cost=5, kind=WithSurrogate),
    skinn(NON_AFFINE_SURROGATE, "a surrogate of non-affine volatility", cost=5, kind=WithSurrogate),
    skinn(Martingale(), "risk-neutral probabilities", cost=2),
    skinn(AE_BSM, "an autoencoder of Black-Scholes surfaces", cost=2, kind=WithAutoencoder),
    skinn(AE_MIX, "an autoencoder of mixed surfaces", cost=2, kind=WithAutoencoder),
    calibrated(Bates(), "Heston with lognormal jumps", cost=5),
    calibrated(Ssvi(), "surface SVI", cost=1),
    skinn(Bates(), "Heston with lognormal jumps", cost=3.5),
    skinn(Ssvi(), "surface SVI", cost=2),
    corrected(Ssvi(), "surface SVI", cost=0.3),
    corrected(BlackScholes(), "Black-Scholes", cost=0.8),
    corrected(AdHocBlackScholes(), "ad hoc Black-Scholes", cost=1),
    corrected(Heston(), "Heston"),
    corrected(HestonJumps(), "Heston with jumps", cost=5),
    corrected(Bates(), "Heston with lognormal jumps", cost=5),
    Svi(name="SVI", summary="one day's surface: raw SVI for each expiry", cost=1),
    *FRONTIER,
]
REGISTRY = by_name(_MODELS)
