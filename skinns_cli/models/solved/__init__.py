"""The solved recipe: equation 13 minimised by Levenberg-Marquardt, on a network of volatility."""
