"""The composite objective, the training loop, calibration and inference."""
