"""The option study for scripts and notebooks: studies and fits as Python objects."""
