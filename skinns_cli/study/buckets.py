"""The moneyness and maturity groups in which errors are summed."""

MONEYNESS_EDGES = (0.9, 0.97, 1.03, 1.1)
MONEYNESS_LABELS = ("below 0.90", "0.90-0.97", "0.97-1.03", "1.03-1.10", "above 1.10")
DAY_EDGES = (30.5, 90.5, 180.5)
MATURITY_LABELS = ("to 30 days", "31-90 days", "91-180 days", "over 180 days")
