"""The premium for early exercise, in NumPy, since ingest does not import torch."""
