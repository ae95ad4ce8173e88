"""The report of a daily study."""
