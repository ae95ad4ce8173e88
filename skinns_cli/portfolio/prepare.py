"""What comes before fitting: the prices, the windows and the networks."""

from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.common.ownership import rewriting
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.progress import Progress
from skinns_cli.portfolio.folder import DataSummary, PortfolioNetwork, PortfolioPlan
from skinns_cli.portfolio.prices import Prices
from skinns_cli.portfolio.reading import read_prices
from skinns_cli.portfolio.screening import screened
from skinns_cli.portfolio.settings import PortfolioSettings
from skinns_cli.portfolio.simulation import simulate_prices
from skinns_cli.portfolio.windows import PortfolioWindow, rolling_windows

_VERSION = 1  # of the fits; raise it when the same settings would give other numbers


def prepare(
    settings: PortfolioSettings,
    root: Path,
    stored: PortfolioPlan | None,
    overwrite: bool,
    progress: Progress,
) -> PortfolioPlan:
    source = settings.data.source
    if isinstance(source, Path):
        prices, notes = read_prices(source, settings.data)
        # Prices that an earlier skinns fitted unscreened stay so until the user asks.
        if overwrite or not stored or stored.data.hash != prices.hash:
            prices, set_aside = screened(prices, source)
            notes += set_aside
    else:
        prices, notes = simulate_prices(settings.simulation), []
    windows, skipped = rolling_windows(prices, settings)
    notes += _omissions(prices, windows, skipped)
    data = DataSummary(
        hash=prices.hash,
        simulated=not isinstance(source, Path),
        stocks=len(prices.tickers),
        first_date=str(prices.dates[0]),
        last_date=str(prices.dates[-1]),
        notes=notes,
    )
    plan = PortfolioPlan(
        data=data, windows=[w.number for w in windows], series=_networks(settings, prices)
    )
    replaces = stored and stored.data.hash != prices.hash
    if replaces and (root / "fits").exists() and not overwrite:
        raise UserError(
            f"{root} holds fits to other prices than those of {source}. Choose another "
            "--output, or add --overwrite to replace its results."
        )
    with rewriting(root / "panel") as fresh:
        prices.table().to_parquet(fresh / plan.prices(root).name, index=False)
    kind = "simulated stocks" if data.simulated else "stocks"
    span = f"{data.first_date} to {data.last_date}"
    progress.say("\n".join([f"{data.stocks} {kind}, {span}: {len(windows)} windows.", *notes]))
    return plan


def _networks(settings: PortfolioSettings, prices: Prices) -> list[PortfolioNetwork]:
    """Keys hold only what a fit depends on, so more seeds or a new tilt leave the rest valid."""
    shared = (_VERSION, prices.hash, settings.window, settings.training)
    return [
        PortfolioNetwork(eta, layers, seed, fingerprint(shared, layers, seed, eta, knowledge))
        for layers in settings.layers
        for eta, knowledge in [(None, None), *((eta, settings.knowledge) for eta in settings.eta)]
        for seed in range(settings.seeds)
    ]


def _omissions(prices: Prices, windows: list[PortfolioWindow], skipped: list[str]) -> list[str]:
    notes = []
    if prices.gaps:
        notes.append(f"Stock-days with a price missing, on which none is bought: {prices.gaps:,}.")
    sizes = [len(window.stocks) for window in windows]
    if min(sizes) < len(prices.tickers):
        notes.append(
            f"Stocks with enough of the training days to enter a window: from {min(sizes)} to "
            f"{max(sizes)}."
        )
    if skipped:
        notes.append(f"Months not tested, for lack of days or stocks: {', '.join(skipped)}.")
    return notes
