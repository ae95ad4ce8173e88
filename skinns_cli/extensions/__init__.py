"""Users' own theories, rivals and files of predictions, as models."""
