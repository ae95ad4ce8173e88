"""From stored losses to tests and regressions."""
