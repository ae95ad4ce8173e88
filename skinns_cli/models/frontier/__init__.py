"""Models that know the state of the market, and the baselines that a practitioner would use."""
