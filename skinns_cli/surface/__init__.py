"""One day's volatility surface: a theory, and a spline that leaves it as far as the quotes ask."""
