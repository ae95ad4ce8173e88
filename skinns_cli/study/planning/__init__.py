"""From settings to the panels, the keyed models and the batches to fit."""
