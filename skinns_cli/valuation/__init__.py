"""Pricing a user's contracts with a fitted model: Greeks, densities and flags."""
