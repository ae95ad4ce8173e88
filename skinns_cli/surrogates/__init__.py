"""Networks that are trained once, on simulated prices, and shared by all experiments."""
