"""A simulated index option market, written as OptionMetrics files."""

from skinns_cli.market.simulation.writer import MARKER, cached_market, simulate

__all__ = ["MARKER", "cached_market", "simulate"]
