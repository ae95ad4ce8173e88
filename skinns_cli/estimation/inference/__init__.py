"""Standard errors, intervals and Wald tests for the structural parameters phi."""
