"""Pure tensor formulas."""

from skinns_cli.pricing.heston import heston_call

__all__ = ["heston_call"]
