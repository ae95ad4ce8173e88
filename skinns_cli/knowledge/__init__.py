"""Structured knowledge: one g(x; phi) a file."""
