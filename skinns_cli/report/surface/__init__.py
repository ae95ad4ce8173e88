"""The page of `skinns surface`."""
