"""A Kalman filter for the implied-volatility surface."""
