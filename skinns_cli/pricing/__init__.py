"""Pure tensor formulas."""
