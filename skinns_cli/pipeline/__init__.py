"""Running either study, from its config to its report."""
