"""Argument parsing, progress and messages."""
