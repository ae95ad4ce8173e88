"""The model interface and the registry."""
