"""`skinns surface`: a daily study that hides nothing, with a panel for each underlying."""
